"""What PBS and Grid Engine nodes are asked to be, and who may join."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..._core.errors import MusterError, did_you_mean
from ..._core.records import dataclass
from ..._host import network
from ..._host.names import check_hostname, short

NODE_ID = "ccnodeid"
# Neither scheduler keeps who drained a node, or keeps it through a restart, so the mark is a resource of the node.
HOLD_MARK = "muster_hold"


def settings_by_node(
    shared: Mapping[str, Any], per_node: Mapping[str, Any], merged: str
) -> Callable[[str], dict[str, Any]]:
    """A node's own settings over the shared ones. The mapping under the key `merged` adds up."""
    own = {}
    for name, given in per_node.items():
        if not isinstance(given, Mapping) or not isinstance(given.get(merged, {}), Mapping):
            raise MusterError(f"per_node of {name} is {given!r}. Give a mapping, with a mapping under {merged}.")
        if unknown := given.keys() - {*shared, "node_id"}:
            key = min(map(str, unknown))
            raise MusterError(
                f"per_node of {name} has the key {key}. Use node_id, {', '.join(shared)}.{did_you_mean(key, shared)}"
            )
        own[short(name)] = given

    def settings(name: str) -> dict[str, Any]:
        given = own.get(short(name), {})
        values = {**(shared[merged] or {}), **given.get(merged, {})}
        node_id = str(given.get("node_id") or values.pop(NODE_ID, None) or "")
        combined = {**shared, **given, merged: {k: v for k, v in values.items() if k != NODE_ID}, "node_id": node_id}
        return {
            key: value
            for key, value in combined.items()
            if value is not None and (value or key not in (merged, "node_id"))
        }

    return settings


def check_distinct(names: Collection[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if first.setdefault(short(name), name) != name:
            raise MusterError(f"{first[short(name)]} and {name} are one node to the scheduler. Name it once.")


@dataclass(frozen=True)
class Admission:
    patterns: tuple[re.Pattern[str], ...] = ()
    check_dns: bool = True
    addresses_of: Callable[[str], list[str]] = network.addresses_of
    name_of: Callable[[str], str | None] = network.name_of

    def refusal(self, name: str) -> str:
        """Why a node of this name may not join, if it may not.

        Ask only before a join: a node that has joined may be busy, whatever its name.
        """
        try:
            check_hostname(name, "its name")
        except MusterError as fault:
            return str(fault)
        if self.patterns and not any(pattern.match(name) for pattern in self.patterns):
            listed = " or ".join(pattern.pattern for pattern in self.patterns)
            return f"its name does not match {listed}. Rename the host, or widen valid_hostnames."
        if not self.check_dns:
            return ""
        addresses = self.addresses_of(name)
        if not addresses:
            return "its name does not resolve here. Add it to DNS or /etc/hosts."
        answer = self.name_of(addresses[0])
        if answer and short(answer) != short(name):
            return f"it resolves to {addresses[0]}, which reverse DNS calls {answer}. Correct DNS or /etc/hosts."
        return ""


def id_refusal(name: str, node_id: str, holders: dict[str, str]) -> str:
    """Why the node may not have this id, if another has it.

    `holders` maps each id to the node that has it, and gains this one, so that one batch cannot use an id twice.
    """
    holder = holders.setdefault(node_id, name) if node_id else name
    return "" if short(holder) == short(name) else f"its node id {node_id} is held by {holder}. Remove that node first."

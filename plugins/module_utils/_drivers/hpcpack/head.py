"""The head node's REST API. Its replies do not say what was done, so callers read the state back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from ..._core.errors import MusterError
from ..._core.records import dataclass
from .transport import Transport, UnreachableError

DEFAULT_TEMPLATE = "Default ComputeNode Template"
_ANY_NODE = ("default", "computenodes")


@dataclass(frozen=True)
class NodeStatus:
    name: str
    state: str  # this and the health in lower case
    health: str
    groups: tuple[str, ...]
    template: str

    def is_in(self, group: str) -> bool:
        return group.lower() in map(str.lower, self.groups)


def parse_statuses(records: Sequence[Any]) -> dict[str, NodeStatus]:
    """The nodes' statuses, by name in lower case."""
    named = (each for each in records if isinstance(each, dict) and isinstance(each.get("Name"), str))
    return {
        each["Name"].lower(): NodeStatus(
            each["Name"],
            str(each.get("NodeState") or "unknown").lower(),
            str(each.get("NodeHealth") or "").lower(),
            tuple(map(str, each["Groups"])) if isinstance(each.get("Groups"), list) else (),
            str(each.get("NodeTemplate") or ""),
        )
        for each in named
    }


class Head:
    def __init__(self, transport: Transport) -> None:
        self._transport, self._heads = transport, list(transport.connection.heads)
        for option, value in (("heads", self._heads), ("client_cert", transport.connection.client_cert)):
            if not value:
                raise MusterError(f"HPC Pack's {option} is not given. Set it, or run this on a node that has joined.")

    def nodes(self) -> dict[str, NodeStatus]:
        return parse_statuses(self._list("nodes/status"))

    def ids(self) -> dict[str, str]:
        return {
            str(each.get("Name")).lower(): str(each.get("Id")) for each in self._list("nodes") if isinstance(each, dict)
        }

    def statuses(self, names: Sequence[str]) -> dict[str, NodeStatus]:
        return parse_statuses(self._list("nodes/status/getExact", {"nodeNames": list(names)}))

    def idle(self, names: Sequence[str]) -> set[str]:
        found = self._list("auto-scale/check-nodes-idle", list(names)) if names else []
        return {str(each.get("NodeName")).lower() for each in found if isinstance(each, dict)}

    def groups(self) -> list[str]:
        return list(map(str, self._list("node-groups")))

    def growth(self) -> dict[str, dict[str, int]]:
        """The cores, nodes and sockets that the queue lacks, by group and rounded up.

        What any node could serve is under `any`.
        """
        found: dict[str, dict[str, int]] = {}
        for group, asked in (self._send("auto-scale/grow-decision", b"") or {}).items():
            own = found.setdefault("any" if group.lower() in _ANY_NODE else group, {})
            for unit in ("Cores", "Nodes", "Sockets"):
                own[unit.lower()] = own.get(unit.lower(), 0) + math.ceil(asked.get(f"{unit}ToGrow") or 0)
        return found

    def make_group(self, name: str, description: str) -> None:
        if name.lower() not in map(str.lower, self.groups()):
            self._send("node-groups", {"name": name, "description": description}, changing=True)

    def add_to_group(self, group: str, names: Sequence[str]) -> None:
        self._send(f"node-groups/{quote(group, safe='')}", list(names), changing=True)

    def assign_template(self, names: Sequence[str], template: str) -> None:
        self._send("nodes/assignTemplate", {"nodeNames": list(names), "templateName": template}, changing=True)

    def order(self, verb: str, names: Sequence[str]) -> None:
        """Has the head bringOnline, takeOffline or remove the nodes."""
        if names:
            self._send(f"nodes/{verb}", list(names), changing=True)

    def _list(self, path: str, body: Any = ...) -> list[Any]:
        """Asks for a list. A reply that is none must not pass for an empty cluster."""
        if not isinstance(found := self._send(path, body), list):
            raise MusterError(f"The head {self._heads[0]} sent no list for {path}. Check that it is HPC Pack's.")
        return found

    def _send(self, path: str, body: Any = ..., changing: bool = False) -> Any:
        """Sends a request to the first head that can be reached, which later requests then use too."""
        while True:
            who, url = f"The head {self._heads[0]}", f"https://{self._heads[0]}/HpcManager/api/{path}"
            try:
                return self._transport.send(who, url, body, repeatable=not changing, changing=changing)
            except UnreachableError:
                if len(self._heads) == 1:
                    raise
                del self._heads[0]

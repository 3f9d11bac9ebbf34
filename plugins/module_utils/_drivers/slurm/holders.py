"""The limits of each association and QOS, with what counts against them now, as slurmctld has them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import field

from ..._core.records import dataclass
from .replies import pairs_in

_AMOUNT = re.compile(r"(?:([^,=]+)=)?([0-9]+|N)(?:\(([0-9.]+)\))?(?:,|$)")
_PER_ONE = re.compile(r"(\S+?)(?:\([0-9]+\))?=\{([^}]*)\}")


@dataclass(frozen=True)
class Amount:
    limit: int | None
    used: float | None  # None for a limit on each job


@dataclass(frozen=True)
class Holder:
    """An association, a QOS, or a QOS's limits for one account or user. Keys are scontrol's, such as GrpTRESMins."""

    shown: dict[str, str] = field(default_factory=dict)
    account: str = ""
    user: str = ""
    qos: str = ""

    @property
    def parent(self) -> str:
        return self.account if self.user else self.shown.get("ParentAccount", "").partition("(")[0]

    def amounts(self, key: str) -> dict[str, Amount]:
        """By resource, or under the empty name. Memory is in megabytes, and time in minutes."""
        return {
            name: Amount(None if limit == "N" else int(limit), float(used) if used else None)
            for name, limit, used in _AMOUNT.findall(self.shown.get(key, ""))
        }


def parse_holders(printed: str) -> Iterator[Holder]:
    """From `scontrol --oneliner show assoc_mgr`."""
    for line in printed.splitlines():
        if line.startswith("ClusterName="):
            shown = pairs_in(line.partition(" Comment=")[0])
            yield Holder(shown, shown.get("Account", ""), shown.get("UserName", "").partition("(")[0])
        elif line.startswith("QOS="):
            rest, _mark, users = line.partition(" User Limits=")
            own, _mark, accounts = rest.partition(" Account Limits=")
            shown = pairs_in(own)
            name = shown["QOS"].partition("(")[0]
            yield Holder(shown, qos=name)
            yield from (Holder(pairs_in(text), account=each, qos=name) for each, text in _PER_ONE.findall(accounts))
            yield from (Holder(pairs_in(text), user=each, qos=name) for each, text in _PER_ONE.findall(users))

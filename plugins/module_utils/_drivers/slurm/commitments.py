"""What slurmctld has promised, and to whom: reservations, each job's allocation, and the minutes used so far."""

from __future__ import annotations

import re

from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._core.records import dataclass
from . import limits
from .replies import listed, pairs_in, seconds_in

ALLOCATION_FIELDS = ("JobID", "AssocID", "TimeUsed", "tres-alloc")
WALL = "wall"

# What a limit belongs to: ("qos", name, ""), or ("account", name, user or "").
Scope = tuple[str, str, str]


@dataclass(frozen=True)
class Reservation:
    name: str
    nodes: tuple[str, ...] = ()
    partition: str = ""
    licenses: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Allocation:
    association: str
    used_seconds: int
    resources: dict[str, int]


def parse_reservations(printed: str) -> list[Reservation]:
    found = []
    for line in printed.splitlines():
        if line.startswith("ReservationName="):
            shown = pairs_in(line.partition(" Comment=")[0])
            found.append(
                Reservation(
                    name=shown["ReservationName"],
                    nodes=tuple(expand(",".join(listed(shown.get("Nodes"))))),
                    partition="".join(listed(shown.get("PartitionName"))),
                    licenses=license_names(",".join(listed(shown.get("Licenses")))),
                    accounts=tuple(name.lstrip("-") for name in listed(shown.get("Accounts"))),
                )
            )
    return found


def license_names(text: str) -> tuple[str, ...]:
    return tuple(re.split(r"[:*=]", item)[0] for item in re.split(r"[,;|]", text) if item)


def parse_allocations(printed: str) -> dict[int, Allocation]:
    found = {}
    for line in printed.split():
        if not (row := re.fullmatch(r"([0-9]+)\|([^|]*)\|([^|]*)\|([^|]*)\|", line)):
            raise MusterError(f"squeue printed something other than a job's allocation: {line[:200]!r}")
        found[int(row[1])] = Allocation(row[2], seconds_in(row[3]) or 0, limits.amounts(row[4]))
    return found


def parse_usage(printed: str) -> dict[Scope, dict[str, float]]:
    """The minutes that count against GrpTRESMins by resource, and against GrpWall under WALL."""
    usage: dict[Scope, dict[str, float]] = {}
    for line in printed.splitlines():
        shown = pairs_in(line.partition(" Comment=")[0])
        if line.startswith("QOS="):
            scope = ("qos", shown["QOS"].partition("(")[0], "")
        elif line.startswith("ClusterName=") and not shown.get("Partition"):
            scope = ("account", shown.get("Account", ""), shown.get("UserName", "").partition("(")[0].lower())
        else:
            continue
        counted = f"{shown.get('GrpTRESMins', '')},{WALL}={shown.get('GrpWall', '')}"
        usage[scope] = {name: float(used) for name, used in re.findall(r"([^,=]+)=\w+\(([0-9]+\.?[0-9]*)\)", counted)}
    return usage

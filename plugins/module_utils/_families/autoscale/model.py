"""What the demand calculation works on, in one shape for every scheduler."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import field
from decimal import Decimal
from fnmatch import fnmatchcase
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple

from ..._core.records import dataclass

# A machine's values are its resources by name, its properties as node.NAME, and what only we read as @NAME.
Values = Mapping[str, Any]
Amounts = tuple[tuple[str, float], ...]

HOSTNAME = "@hostname"
# The same on machines between which a tightly coupled job may run.
FABRIC = "@fabric"
_UNITS = "bkmgtp"
_COMPARISONS = {"==": eq, "!=": ne, ">=": ge, ">": gt, "<=": le, "<": lt}


class Size(float):
    """Bytes, with the unit in which it is shown."""

    unit: str = "b"

    @classmethod
    def of(cls, number: float, unit: str) -> Size:
        return cls.in_bytes(number * cls.scale(unit), unit)

    @classmethod
    def in_bytes(cls, count: float, unit: str) -> Size:
        size = cls(count)
        size.unit = unit
        return size

    @classmethod
    def parse(cls, text: str) -> Size | None:
        match = re.fullmatch(r"\s*([0-9]{1,20}(?:\.[0-9]{1,20})?)\s*([kmgtpKMGTP]?)[bB]?\s*", text)
        return match and cls.in_bytes(float(Decimal(match[1]) * cls.scale(match[2] or "b")), match[2] or "b")

    @staticmethod
    def scale(unit: str) -> int:
        """The bytes in a unit. As in CycleCloud, and unlike Grid Engine, small letters count by 1024."""
        return int((1024 if unit.islower() else 1000) ** _UNITS.index(unit.lower()))

    @property
    def in_own_unit(self) -> float:
        return self / self.scale(self.unit)

    def __str__(self) -> str:
        return f"{self.in_own_unit:.2f}{self.unit}"


class Want(NamedTuple):
    """Something that a machine must have and that no job uses up."""

    name: str
    test: str  # a comparison, or: like (some pattern), any (of a set), within (a set)
    value: Any

    def holds(self, values: Values) -> bool:
        has = values.get(self.name)
        if self.test == "within":
            return frozenset(has or ()) <= frozenset(self.value)
        if has is None:
            return self.test == "==" and self.value in (False, "")
        if self.test == "any":
            return not frozenset(has if isinstance(has, (frozenset, tuple)) else [has]).isdisjoint(self.value)
        if self.test == "like":
            return any(fnmatchcase(str(has).lower(), pattern.lower()) for pattern in self.value)
        return isinstance(has, str) == isinstance(self.value, str) and bool(_COMPARISONS[self.test](has, self.value))

    def fault(self, values: Values) -> str:
        name, has = self.name.lstrip("@"), values.get(self.name)
        if self.test == "within":
            return f"it takes only jobs that ask for {_shown(has)}"
        relation = f"{self.test} " if self.test in _COMPARISONS and self.test != "==" else ""
        return f"the job needs {name} {relation}{_shown(self.value)}, and it has {_shown(has)}"


class Chunk(NamedTuple):
    copies: int
    uses: Amounts
    wants: tuple[Want, ...] = ()


class Shape(NamedTuple):
    """What one job, or one task of an array, needs all at once."""

    chunks: tuple[Chunk, ...]
    scatter: bool = False  # each chunk on a machine of its own
    exclusive: bool = False
    group: str = ""  # a value that all of its machines must have in common

    @property
    def is_plain(self) -> bool:
        """Whether any number of such jobs can be placed as the copies of one chunk."""
        return len(self.chunks) == 1 and self.chunks[0].copies == 1 and not (self.exclusive or self.group)


class Request(NamedTuple):
    job_id: str
    shape: Shape
    tasks: int = 1
    blocked: str = ""  # why the scheduler would not start it even with a free node


@dataclass(frozen=True)
class Limit:
    """A limit on new VMs or on running jobs.

    `room` is what was left before this cycle. Limits with the same `counter` draw on one stock.
    """

    name: str
    counter: str
    room: float
    cost: float = 1


@dataclass(frozen=True, eq=False)
class Offer:
    """One kind of VM that can be asked for."""

    nodearray: str
    machine_type: str
    values: Values
    limits: tuple[Limit, ...] = ()
    placement_group: str = ""
    hostgroups: tuple[str, ...] = ()
    closed: str = ""  # why there is none to be had for now

    @property
    def bucket(self) -> str:
        return f"{self.nodearray}/{self.machine_type}"

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.bucket, *self.hostgroups]))


@dataclass(eq=False)
class Machine:
    """Room for jobs: on a node that is up or booting, on a deallocated VM, or on one that is yet to be made."""

    name: str
    values: Values
    free: dict[str, float]
    empty: bool = True
    dormant: Offer | None = None  # what it costs to start
    job_ids: list[str] = field(default_factory=list)  # the queued jobs that count on it


def amounts(values: Values) -> dict[str, float]:
    """The resources that jobs could use up."""
    return {name: v for name, v in values.items() if isinstance(v, (int, float)) and not name.startswith("node.")}


def as_text(value: Any) -> str:
    """The value as a scheduler takes it, with a size in bytes."""
    if isinstance(value, tuple):
        return ",".join(value)
    if isinstance(value, float) and (value.is_integer() or isinstance(value, Size)):
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _shown(value: Any) -> str:
    if isinstance(value, (tuple, frozenset)):
        return " or ".join(sorted(map(str, value))) or "none"
    return "none" if value in (None, "") else str(value)

"""Machines that are alike in all but their free room, kept so that the tightest fit is found without a scan."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import count
from operator import ge

from .model import Machine

Vector = tuple[float, ...]


class Pool:
    """Machines by their free room.

    A vector's last place is the resource with the most different values, such as memory. It orders each row.
    """

    def __init__(self, least: Vector) -> None:
        self._least = least
        self._rows: dict[Vector, list[tuple[float, int, Machine]]] = {}
        self._serials = count()

    def __bool__(self) -> bool:
        return bool(self._rows)

    def put(self, machine: Machine, free: Vector) -> None:
        """Adds a machine, unless it has too little room for any job."""
        if all(map(ge, free, self._least)):
            insort(self._rows.setdefault(free[:-1], []), (free[-1], next(self._serials), machine))

    def take(self, need: Vector, only: Sequence[Machine] | None = None) -> Machine | None:
        """Takes out the machine that fits most tightly, so that a job's further chunks do not meet it again.

        `only` is for a job that names its hosts.
        """
        last = need[-1]
        fitting = [key for key, row in self._rows.items() if row[-1][0] >= last and all(map(ge, key, need))]
        for key in sorted(fitting) if only is not None or not fitting else [min(fitting)]:
            row = self._rows[key]
            for at in range(bisect_left(row, (last,)), len(row)):
                if only is None or row[at][2] in only:
                    machine = row.pop(at)[2]
                    if not row:
                        del self._rows[key]
                    return machine
        return None

"""What is left of limits that several kinds of VM, or several jobs, draw on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from .model import Limit


class Budget:
    def __init__(self) -> None:
        self._used: defaultdict[str, float] = defaultdict(float)

    def room(self, limits: Iterable[Limit], wanted: int) -> tuple[int, Limit | None]:
        """How many of `wanted` fit, and the limit that binds if not all do."""
        binding = None
        for limit in limits:
            if limit.cost > 0 and (left := max((limit.room - self._used[limit.counter]) // limit.cost, 0)) < wanted:
                wanted, binding = int(left), limit
        return wanted, binding

    def charge(self, limits: Iterable[Limit], count: int = 1) -> None:
        for counter, cost in {limit.counter: limit.cost for limit in limits}.items():
            self._used[counter] += cost * count

    def grant(self, limits: Iterable[Limit], wanted: int = 1) -> tuple[int, Limit | None]:
        listed = list(limits)
        granted, binding = self.room(listed, wanted)
        self.charge(listed, granted)
        return granted, binding

"""Queued jobs, present machines and offers go in. Which machines are needed, and which must be made, comes out.

Jobs of one shape are placed together, the largest shapes first, each on the machine that it fits most tightly.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import field
from operator import ge, sub
from typing import Any

from ..._core.records import dataclass
from .budget import Budget
from .model import HOSTNAME, Chunk, Limit, Machine, Offer, Request, Shape, Values, Want, amounts
from .pool import Pool, Vector

_ANYWHERE = object()


@dataclass
class Demand:
    """Where the queued jobs would go. A machine is needed if it has `job_ids`."""

    new: list[Machine] = field(default_factory=list)
    unplaced: dict[str, int] = field(default_factory=dict)  # tasks, by job
    binding: dict[Shape, dict[Offer, Limit]] = field(default_factory=dict)


def calculate(requests: Sequence[Request], machines: Sequence[Machine], offers: Sequence[Offer]) -> Demand:
    """Places the requests on the machines, and on new ones.

    Fills in each machine's `job_ids` and `free`. `offers` are in the order of preference.
    """
    by_shape: dict[Shape, list[Request]] = {}
    for request in requests:
        if not request.blocked:
            by_shape.setdefault(request.shape, []).append(request)
    packer = _Packer(list(by_shape), machines, offers)
    for shape in sorted(by_shape, key=packer.weight, reverse=True):
        packer.place(shape, by_shape[shape])
    return packer.finish()


def misfit(chunk: Chunk, values: Values) -> str:
    """Why even an empty machine with these values cannot hold the chunk."""
    for want in chunk.wants:
        if not want.holds(values):
            return want.fault(values)
    has = amounts(values)
    for name, amount in chunk.uses:
        if has.get(name, 0) < amount:
            return f"the job needs {amount:.15g} of {name} on one node, and it has {has.get(name, 0):.15g}"
    return ""


@dataclass
class _Held:
    """A machine that is out of its pool while one job is being placed."""

    machine: Machine
    before: Vector
    free: Vector
    started: bool
    chunks: int = 0


class _Packer:
    def __init__(self, shapes: Sequence[Shape], machines: Sequence[Machine], offers: Sequence[Offer]) -> None:
        chunks = [chunk for shape in shapes for chunk in shape.chunks]
        seen: dict[str, set[float]] = {}
        for chunk in chunks:
            for name, amount in chunk.uses:
                seen.setdefault(name, set()).add(amount)
        self._names = sorted(seen, key=lambda name: (len(seen[name]), name)) or [""]
        self._needs = {chunk.uses: self._vector(dict(chunk.uses), False) for chunk in chunks}
        self._least = tuple(map(min, zip(*self._needs.values())))
        told_apart = {want.name for wants in {chunk.wants for chunk in chunks} for want in wants}
        self._traits = sorted((told_apart | {shape.group for shape in shapes}) - {HOSTNAME, ""})

        self._demand, self._budget = Demand(), Budget()
        self._offers = [(offer, self._vector(amounts(offer.values), True)) for offer in offers]
        self._machines, self._free = machines, {each: self._vector(each.free, each.empty) for each in machines}
        self._largest = tuple(map(max, zip(*self._free.values(), *(size for offer, size in self._offers))))
        self._pools: dict[tuple[Any, ...], tuple[Values, Pool]] = {}
        self._sources: dict[Any, tuple[list[Pool], list[tuple[Offer, Pool]], list[tuple[Offer, Vector]]]] = {}
        self._started: set[Machine] = set()
        self._deallocated: dict[tuple[Any, ...], tuple[Values, Offer, Pool]] = {}
        for values in (*(each.values for each in machines), *(offer.values for offer in offers)):
            self._pools.setdefault(self._kind(values), (values, Pool(self._least)))
        for machine in machines:
            self._put_in_pool(machine)

    def weight(self, shape: Shape) -> tuple[Any, ...]:
        """The order in which shapes are placed.

        Jobs that can run in few places go first, and then those that take the largest share of a machine.
        """
        shares = [need / most for need, most in zip(self._needs[shape.chunks[0].uses], self._largest) if most]
        pinned = any(want.name == HOSTNAME for chunk in shape.chunks for want in chunk.wants)
        return pinned, bool(shape.group), shape.exclusive, max(shares, default=0), sum(shares)

    def place(self, shape: Shape, requests: Sequence[Request]) -> None:
        total = sum(request.tasks for request in requests)
        waiting = [[request.job_id, request.tasks] for request in reversed(requests)]
        if shape.is_plain:
            held: list[_Held] = []
            self._fill(shape, shape.chunks[0]._replace(copies=total), _ANYWHERE, held, may_start=True)
            for each in held:
                self._keep(each, _next_jobs(waiting, each.chunks), closed=False)
        else:
            while waiting and (held := self._place_whole(shape)):
                job_ids = _next_jobs(waiting, 1)
                for each in held:
                    self._keep(each, job_ids, closed=shape.exclusive)
        self._demand.unplaced.update(waiting)  # type: ignore[arg-type]

    def finish(self) -> Demand:
        for machine, free in self._free.items():
            machine.free.update((name, left) for name, left in zip(self._names, free[1:]) if name in machine.free)
        return self._demand

    def _place_whole(self, shape: Shape) -> list[_Held]:
        """Places all of one job, or none of it. A group that has room already is preferred to one that must grow."""
        places = [_ANYWHERE]
        if shape.group:
            places = list(filter(None, dict.fromkeys(values.get(shape.group) for values, pool in self._pools.values())))
        for may_start in (False, True) if shape.group else (True,):
            for place in places:
                held: list[_Held] = []
                if all(self._fill(shape, chunk, place, held, may_start) for chunk in shape.chunks):
                    return held
                for each in held:
                    self._give_back(each)
        return []

    def _fill(self, shape: Shape, chunk: Chunk, place: Any, held: list[_Held], may_start: bool) -> bool:
        need, left = self._needs[chunk.uses], chunk.copies
        own = [] if shape.scatter else [h for h in held if all(want.holds(h.machine.values) for want in chunk.wants)]
        candidates = self._candidates(shape, chunk, place, (float(shape.exclusive), *need[1:]), may_start)
        while left:
            if own:
                each = own.pop()
            elif found := next(candidates, None):
                held.append(each := found)
            else:
                return False
            most = 1 if shape.scatter and not shape.is_plain else left
            fit = int(min([most, *(has // used for has, used in zip(each.free, need) if used and has < used * most)]))
            if fit > 0:
                each.free = (0, *map(sub, each.free[1:], (amount * fit for amount in need[1:])))
                each.chunks, left = each.chunks + fit, left - fit
        return True

    def _candidates(self, shape: Shape, chunk: Chunk, place: Any, need: Vector, may_start: bool) -> Iterator[_Held]:
        """The machines for a chunk: those that are up or booting, then deallocated ones, then new ones."""
        pools, deallocated, offers = self._sources_for(chunk.wants, shape.group, place)
        named = [want for want in chunk.wants if want.name == HOSTNAME]
        only = [each for each in self._machines if all(want.holds(each.values) for want in named)] if named else None
        for pool in filter(None, pools):
            while machine := pool.take(need, only):
                yield _Held(machine, self._free[machine], self._free[machine], started=False)
        for offer, pool in deallocated if may_start else ():
            while pool and self._affordable(shape, offer) and (machine := pool.take(need, only)):
                self._budget.charge(offer.limits)
                yield _Held(machine, self._free[machine], self._free[machine], started=True)
        for offer, size in offers if may_start and not named else ():
            while all(map(ge, size, need)) and self._affordable(shape, offer):
                self._budget.charge(offer.limits)
                yield _Held(Machine("", offer.values, amounts(offer.values), dormant=offer), size, size, started=True)

    def _affordable(self, shape: Shape, offer: Offer) -> bool:
        if offer.closed:
            return False
        if binding := self._budget.room(offer.limits, 1)[1]:
            self._demand.binding.setdefault(shape, {})[offer] = binding
        return not binding

    def _sources_for(
        self, wants: tuple[Want, ...], group: str, place: Any
    ) -> tuple[list[Pool], list[tuple[Offer, Pool]], list[tuple[Offer, Vector]]]:
        def suits(values: Values) -> bool:
            there = place is _ANYWHERE or values.get(group) == place
            return there and all(want.holds(values) for want in wants if want.name != HOSTNAME)

        if (wants, group, place) not in self._sources:
            self._sources[wants, group, place] = (
                [pool for values, pool in self._pools.values() if suits(values)],
                [(offer, pool) for values, offer, pool in self._deallocated.values() if suits(values)],
                [(offer, size) for offer, size in self._offers if suits(offer.values)],
            )
        return self._sources[wants, group, place]

    def _keep(self, held: _Held, job_ids: Sequence[str], closed: bool) -> None:
        machine = held.machine
        if machine not in self._free:
            self._demand.new.append(machine)
        machine.job_ids += job_ids
        self._free[machine] = held.free
        self._started.add(machine)
        if not closed:
            self._put_in_pool(machine)

    def _give_back(self, held: _Held) -> None:
        if held.started and held.machine.dormant:
            self._budget.charge(held.machine.dormant.limits, -1)
        if held.machine in self._free:
            self._put_in_pool(held.machine)

    def _put_in_pool(self, machine: Machine) -> None:
        kind, offer = self._kind(machine.values), machine.dormant
        if offer and machine not in self._started:
            pool = self._deallocated.setdefault((kind, offer.limits), (machine.values, offer, Pool(self._least)))[2]
        else:
            pool = self._pools[kind][1]
        pool.put(machine, self._free[machine])

    def _kind(self, values: Values) -> tuple[Any, ...]:
        return tuple(map(values.get, self._traits))

    def _vector(self, by_name: dict[str, float], empty: bool) -> Vector:
        """The amounts in a fixed order.

        The first place is 1 if nothing else runs there, which an exclusive job needs.
        """
        return (float(empty), *(by_name.get(name, 0) for name in self._names))


def _next_jobs(waiting: list[list[Any]], tasks: int) -> list[str]:
    """Takes that many tasks off the end of `waiting`, and gives their jobs."""
    job_ids = []
    while tasks:
        job_ids.append(waiting[-1][0])
        taken = min(tasks, waiting[-1][1])
        tasks, waiting[-1][1] = tasks - taken, waiting[-1][1] - taken
        if not waiting[-1][1]:
            waiting.pop()
    return job_ids

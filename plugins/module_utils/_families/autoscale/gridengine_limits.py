"""Grid Engine's limits on what may run: licences, parallel environments, access lists and quota sets."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from ..._drivers.gridengine.client import GridEngine
from ..._drivers.gridengine.complexes import ComplexTable, understood
from ..._drivers.gridengine.replies import Job, assignments, parse_objects
from ..gridengine.access import Usersets
from .gridengine_layout import Layout
from .gridengine_quotas import Cap, Quotas
from .model import Limit


def usage(job: Job, table: ComplexTable) -> tuple[dict[str, float], dict[str, float]]:
    """What the job uses for each slot, and once. A consumable that it does not ask for counts with its default."""
    found: dict[str, dict[str, float]] = {"YES": {"slots": 1}, "JOB": {}}
    for name, each in table.consumables.items():
        amount = understood(job.requests.get(name, each.default), each.type)
        if name != "slots" and isinstance(amount, (int, float)) and amount > 0:
            found["YES" if each.consumable == "YES" else "JOB"][name] = amount
    return found["YES"], found["JOB"]


class RunLimits:
    def __init__(self, engine: GridEngine, table: ComplexTable, layout: Layout) -> None:
        self._table, self._environments, jobs = table, layout.environments, layout.cell.jobs
        self.global_values = assignments(
            parse_objects(engine.show("-se", "global"), "hostname")["global"]["complex_values"]
        )
        self._jobs_per_user = int((re.findall(r"^maxujobs\s+([0-9]+)", engine.show("-ssconf"), re.M) or [0])[0])
        self.usersets = Usersets(engine)
        self._at_once = engine.task_concurrency({job.id for job in jobs if job.tasks > 1 or "." in job.id})
        self._quotas = Quotas(engine.quota_sets(), layout, self.usersets.has)
        self._used: defaultdict[str, float] = defaultdict(float)
        for job in jobs:
            self._charge_quotas(job)

    def of(self, job: Job, environment: str) -> Iterator[Limit]:
        """The limits that count the job the same, wherever it runs."""
        caps = [Cap(f"the global {name}={text}", name, text) for name, text in self.global_values.items()]
        if environment in self._environments:
            slots = self._environments[environment]["slots"]
            caps.append(Cap(f"the {slots} slots of the parallel environment {environment}", "slots", slots))
        for cap in caps:
            if (most := self._amount(cap)) is not None:
                yield Limit(cap.name, cap.name, most, self._cost(job, cap.resource))
        if self._jobs_per_user:
            yield Limit(f"maxujobs={self._jobs_per_user} for {job.user}", f"user {job.user}", self._jobs_per_user)
        if most := self._at_once.get(number := job.id.partition(".")[0]):
            yield Limit(f"its own -tc {most}", f"array {number}", most)

    def quota_limits(self, job: Job, environment: str, routes: Collection[str]) -> Iterator[Limit]:
        """The job's quotas, less what running jobs use.

        Where a job has the choice of several caps, their room adds up.
        """
        for caps in self._quotas.binding(job.user, job.project, environment, self._quotas.locations(routes)):
            amounts = {cap.name: most for cap in caps if (most := self._amount(cap)) is not None}
            if len(amounts) == len(caps):
                name, room = " and ".join(amounts), sum(max(most - self._used[key], 0) for key, most in amounts.items())
                yield Limit(name, name, room, self._cost(job, caps[0].resource))

    def _charge_quotas(self, job: Job) -> None:
        """Counts a running job against its quotas. A parallel job counts as evenly spread."""
        locations = [self._quotas.location(queue, host) for queue in job.running_in for host in job.hosts]
        for location in locations:
            for _set, cap in self._quotas.caps(job.user, job.project, job.parallel_environment, location):
                self._used[cap.name] += self._cost(job, cap.resource) / len(locations)

    def _amount(self, cap: Cap) -> float | None:
        most = (each := self._table.find(cap.resource)) and understood(cap.most, each.type)
        return most if isinstance(most, (int, float)) else None

    def _cost(self, job: Job, resource: str) -> float:
        name = each.name if (each := self._table.find(resource)) else resource
        per_slot, once = usage(job, self._table)
        return per_slot.get(name, 0) * job.slots + once.get(name, 0)

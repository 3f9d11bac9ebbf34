"""The playbook backup, for every scheduler of the inventory. All its parts have one name."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.calls import reference
from ..._engine.outcome import Change, Outcome
from ..._engine.running.job import Job
from ..._engine.running.run import Run
from ..._engine.running.steps import Once, Step
from ..._engine.schedulers import AnyScheduler, heads_of, schedulers_of
from ..._host.names import check_path
from . import head


@dataclass(frozen=True)
class Saved:
    """Noted for each scheduler."""

    name: str  # empty in check mode


def schedulers_with(job: str, run: Run) -> dict[AnyScheduler, str]:
    """Those of the inventory that have a Care or a job of their own by this name, each with its head."""
    found = {each: host for each, host in heads_of(run.inventory).items() if each.care or job in each.jobs()}
    if not found:
        groups = [each.head_group for each in schedulers_of(run.inventory) if each.head_group]
        raise MusterError(f"{job} needs a scheduler's head, and none of {', '.join(groups)} has a host.")
    return found


def place_of(run: Run, family: AnyScheduler, host: str, on: str = "") -> head.Place:
    """`host` is the head, and `on` the host that is called if that is another."""
    inventory, variable = run.inventory, f"{family.name}_backup_folder"
    given = inventory.variables("care", host)
    check_path(given[variable], given.where(variable))
    location = dict(family.location(inventory.variables_of(on or host)))
    return head.Place(reference(type(family)), location, family.node_name(given.variables), given[variable])


class Backup(Job):
    def describe(self) -> None:
        for family, host in self._with_care().items():
            place_of(self.run, family, host)
            self._keep(family, host)
        for job in self._own_jobs():
            job.describe()

    def plan(self) -> list[Once]:
        return [step for job in self._own_jobs() for step in job.plan()]

    def steps(self) -> list[Step]:
        steps = [step for job in self._own_jobs() for step in job.steps()]
        for family, host in self._with_care().items():
            title = f"Back up the configuration and the queue of {family.title}"
            steps.append(Once(title, partial(self._save, family, host), host, waits_for="the archive"))
        return steps

    def results(self) -> dict[str, Any]:
        names = self._names()
        return {} if None in names else {"backup": names[0]}

    def _own_jobs(self) -> list[Job]:
        families = schedulers_with("backup", self.run)
        return [family.jobs()["backup"](self.run, self.asked) for family in families if not family.care]

    def _with_care(self) -> dict[AnyScheduler, str]:
        return {family: host for family, host in schedulers_with("backup", self.run).items() if family.care}

    def _names(self) -> list[str | None]:
        """Each scheduler's, or None until its part is whole."""
        notes = [self.run.find(Saved, family.name) for family in self._with_care()]
        return [
            *(job.results().get("backup") for job in self._own_jobs()),
            *(each.name if each else None for each in notes),
        ]

    def _keep(self, family: AnyScheduler, host: str) -> int:
        given, variable = self.run.inventory.variables("care", host), f"{family.name}_backup_keep"
        keep: int = given[variable]
        if keep < 1:
            raise MusterError(f"{given.where(variable)} is {keep}. Give 1 or more.")
        return keep

    def _save(self, family: AnyScheduler, host: str, run: Run) -> None:
        place = place_of(run, family, host)
        name = run.on(host).using(place).call(head.save, self._names()[0] or "", self._keep(family, host))
        run.note(Saved(name), family.name)
        run.record(host, Outcome([Change(f"back up to {place.folder}/{name}:", family.title)]))

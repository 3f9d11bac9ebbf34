"""The playbook site, and each family's role: makes the hosts what the inventory says."""

from __future__ import annotations

import difflib
from typing import Any

from ..._core.errors import MusterError
from ..._core.hostlist import fold
from .. import visit
from ..family import AnyFamily
from ..gate import Consent, check_run
from ..running.converging import keep_looks, latest_look, share_of
from ..running.departures import leaving_step, roster_step
from ..running.job import Job
from ..running.run import Run
from ..running.steps import Once, Step
from ..running.summary import failed_hosts
from ..standing import Standing


class Site(Job):
    def describe(self) -> None:
        known, own = self.run.inventory.families, self.asked.families
        self.run.describe(family for family in known if not own or family.name in own)
        names = [family.name for family in self.run.families]
        all_names = [family.name for family in known]
        for tag in (tag for tag in (*self.asked.tags, *self.asked.skipped_tags) if tag not in all_names):
            # Any other tag may be for the caller's own tasks.
            if meant := _slip_for(tag, names):
                raise MusterError(f"No family is called {tag}, so that tag would be ignored. Did you mean {meant}?")
        for tag in (tag for tag in self.asked.tags if tag not in names):
            self.run.advise(f"The tag {tag} names nothing that this inventory has. Use one of: {', '.join(names)}.")

    def before_probe(self) -> list[Once]:
        return [step for family in self.run.families for step in family.before_probe(self.run)]

    def probe(self, host: str) -> None:
        families = [family for family in self.run.families if self.run.has(family, host)]
        if not families:
            return
        caller = self.run.on(host)
        probed = caller.call(visit.probe, [share_of(self.run, family, host) for family in families])
        self.run.note(probed.standing, host)
        keep_looks(self.run, host, dict(zip(families, probed.looks)), caller.clock_offset)
        self.run.warn(*(warning for look in probed.looks for warning in look.warnings))

    def plan(self) -> list[Once]:
        asking = [step for each in self.run.families if self._is_chosen(each) for step in each.after_probe(self.run)]
        return [*asking, Once("Refuse what would do harm", check_standings)]

    def steps(self) -> list[Step]:
        chosen = [family for family in self.run.families if self._is_chosen(family)]
        steps = [step for family in chosen for step in family.steps(self.run)]
        if len(chosen) == len(self.run.families):
            # A node unmounts /home before its export goes, and a node that is pruned is gone only near the end.
            steps = [leaving_step(), *steps, roster_step()]
        else:
            steps.append(Once("Name what the tags left out", self._report_the_rest))
        return steps

    def results(self) -> dict[str, Any]:
        return {"failed_hosts": failed_hosts(self.run)}

    def _is_chosen(self, family: AnyFamily) -> bool:
        return family.name not in self.asked.skipped_tags and family.name in (self.asked.tags or [family.name])

    def _report_the_rest(self, run: Run) -> None:
        for family in (family for family in run.families if not self._is_chosen(family)):
            looks = {host: latest_look(run, family, host) for host in run.hosts(family)}
            run.fail({host: look.fault for host, look in looks.items() if look.fault})
            if due := [host for host, look in looks.items() if look.due]:
                run.advise(f"Run it with --tags {family.name} too: {fold(due)} needs changes that it covers.")


def _slip_for(tag: str, names: list[str]) -> str:
    """The name that this tag looks like a slip for. A longer one such as slurm_site is the caller's own."""
    alike = [name for name in names if abs(len(name) - len(tag)) <= 1]
    return next(iter(difflib.get_close_matches(tag.lower(), alike, n=1, cutoff=0.75)), "")


def check_standings(run: Run) -> None:
    standings = {host: standing for host in run.alive if (standing := run.find(Standing, host))}
    check_run(standings, {family.name: family.head_standing(run) for family in run.families}, run.recall_or(Consent()))

"""The playbook restore, for one scheduler of the inventory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.care import JobsHere
from ..._engine.gate import Consent, check_run
from ..._engine.jobs.site import Site
from ..._engine.outcome import Change, Outcome
from ..._engine.running import converging
from ..._engine.running.caller import Caller
from ..._engine.running.job import Asked, Job
from ..._engine.running.run import Run
from ..._engine.running.steps import EachHost, Once, Step, on_one_host
from ..._engine.schedulers import AnyScheduler
from ..._engine.standing import HeadStanding, Standing
from ..._host.names import short
from . import head
from .head import Head, Nodes, Request
from .names import checked_name
from .playbook_backup import place_of, schedulers_with


@dataclass(frozen=True)
class Chosen:
    family: str


@dataclass(frozen=True)
class Checked:
    backup: str


@dataclass(frozen=True)
class JobsSince:
    """Those on a node once the restored scheduler runs."""

    here: JobsHere


class Restore(Job):
    """Hands the run to the job of the scheduler that is meant."""

    def describe(self) -> None:
        names = [family.name for family in schedulers_with("restore", self.run)]
        given = self.run.inventory.variables("care", self.run.began[0])["scheduler"]
        name = given or (names[0] if len(names) == 1 else "")
        if name not in names:
            fault = f"scheduler is {given!r}" if given else "The inventory has several schedulers"
            raise MusterError(f"{fault}. Set scheduler to the one to restore: {', '.join(names)}.")
        self.run.note(Chosen(name))
        self._job.describe()

    def before_probe(self) -> Sequence[Once]:
        return self._job.before_probe()

    def probe(self, host: str) -> None:
        self._job.probe(host)

    def plan(self) -> Sequence[Once]:
        return self._job.plan()

    def steps(self) -> Sequence[Step]:
        return self._job.steps()

    @cached_property
    def _job(self) -> Job:
        name = self.run.recall(Chosen).family
        family, host = next(each for each in schedulers_with("restore", self.run).items() if each[0].name == name)
        if family.care:
            return RestoreFiles(self.run, self.asked, family, host)
        return family.jobs()["restore"](self.run, self.asked)


class RestoreFiles(Job):
    """For a scheduler that has a Care."""

    def __init__(self, run: Run, asked: Asked, family: AnyScheduler, head_host: str) -> None:
        super().__init__(run, asked)
        self.family, self.head = family, head_host

    def describe(self) -> None:
        run, inventory = self.run, self.run.inventory
        given = inventory.variables("care", run.began[0])
        run.note(Request(checked_name(given["backup"]), given["force"], given["end_newer_jobs"]))
        place_of(run, self.family, self.head)
        self._need_head("A restore needs it.")
        members = (host for group in self.family.groups for host in inventory.group(group))
        inventory.in_run = {host for host in members if host in inventory.in_run}
        run.describe(each for each in inventory.families if each.name in ("hostname", self.family.name))

    def probe(self, host: str) -> None:
        if self.run.has(self.family, host):
            Site(self.run, self.asked).probe(host)
            self.run.note(self._on(host).call(head.jobs_here), host)

    def plan(self) -> list[Once]:
        return [Once("Verify the backup, and refuse what would lose something", self._check, self.head)]

    def steps(self) -> list[Step]:
        if self.run.dry_run:
            return [Once("Say what would be restored", self._preview)]
        title, install = self.family.title, self.family.stage_order[0]
        names = [step for each in self.run.families if each is not self.family for step in each.steps(self.run)]
        return [
            *names,
            on_one_host(install.title, self._install, self.head, waits_for=install.waits_for),
            Once(f"Note the queue as it is, and stop {title}", self._begin, self.head, waits_for="it to stop"),
            Once("Restore the configuration and the queue", self._unpack, self.head, waits_for="tar"),
            Once(f"Start {title} with its scheduler paused", self._start, self.head, waits_for="it to answer"),
            EachHost("Ask the nodes which jobs they still have", self._ask_node, self._is_node),
            Once("Settle each job, and let the scheduler go on", self._settle, self.head, waits_for=title),
        ]

    def _on(self, host: str) -> Caller[Head]:
        return self.run.on(host).using(place_of(self.run, self.family, self.head, on=host))

    def _need_head(self, otherwise: str) -> None:
        if not self.run.is_alive(self.head):
            raise MusterError(f"{self.head} has failed, or is not in this run. {otherwise}")

    def _is_node(self, run: Run, host: str) -> bool:
        return run.has(self.family, host) and run.host(self.family, host).is_node

    def _nodes(self) -> Nodes:
        run = self.run
        # Grid Engine counts its master among the execution hosts, though it may have no slots.
        hosts = {**run.nodes(self.family), place_of(run, self.family, self.head).head_name: self.head}
        found = {short(node): run.find(JobsHere, host) for node, host in hosts.items()}
        asked = {node: here for node, here in found.items() if here}
        return Nodes(asked, sorted(found.keys() - asked.keys()), self.head in run.inventory.group("autoscale"))

    def _check(self, run: Run) -> None:
        self._need_head("Nothing is changed.")
        self._refuse_strangers()
        run.note(Checked(self._on(self.head).call(head.check, run.recall(Request), self._nodes())))

    def _refuse_strangers(self) -> None:
        """As site.yml would, except that a lost head and an unfinished restore are what this is for."""
        standings = {}
        for host in self.run.hosts(self.family):
            standing = self.run.recall(Standing, host)
            allegiances = {name: replace(each, lacks="") for name, each in standing.allegiances.items()}
            standings[host] = replace(standing, allegiances=allegiances, unfinished=[])
        check_run(standings, {self.family.name: HeadStanding(self.head)}, Consent(may_remove=True))

    def _preview(self, run: Run) -> None:
        change = Change(f"restore from {run.recall(Checked).backup}:", "the configuration and the queue")
        run.record(self.head, Outcome([change]))

    def _install(self, run: Run) -> None:
        """A fault in a later stage, such as a lost cell, is for the restore to mend."""
        converging.look_again(run, self.family, self.head)
        stage, look = self.family.stage_order[0], converging.latest_look(run, self.family, self.head)
        # The facts come with the first stage.
        if stage.name in look.due or (look.fault and look.facts is None):
            converging.apply_stage(run, self.family, stage, self.head, converging.share_of(run, self.family, self.head))

    def _begin(self, run: Run) -> None:
        self._need_head("Nothing is restored. Repair it, and run restore again.")
        name, request = run.recall(Checked).backup, run.recall(Request)
        run.record(self.head, self._on(self.head).call(head.begin, name, request, self._nodes()))

    def _unpack(self, run: Run) -> None:
        run.record(self.head, self._on(self.head).call(head.unpack))

    def _start(self, run: Run) -> None:
        self._on(self.head).call(head.start, converging.share_of(run, self.family, self.head))
        run.record(self.head, Outcome([Change("start", self.family.title)]))

    def _ask_node(self, run: Run, host: str) -> None:
        run.note(JobsSince(self._on(host).call(head.jobs_here)), host)

    def _settle(self, run: Run) -> None:
        found = {short(node): run.find(JobsSince, host) for node, host in run.nodes(self.family).items()}
        on_nodes = {node: since.here for node, since in found.items() if since}
        run.record(self.head, self._on(self.head).call(head.settle, on_nodes))
        run.advise("Run site.yml, for the rest of the head and for what the inventory has gained since the backup.")

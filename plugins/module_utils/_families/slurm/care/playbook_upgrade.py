"""The playbook upgrade. The heads move together, then one more host, and then the others."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from ...._core.errors import MusterError, some_of
from ...._drivers.slurm.installation import release_of
from ...._engine.outcome import Change, Outcome
from ...._engine.running.caller import UnreachableError
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, Once, Step, on_one_host
from ..family import FAMILY
from . import upgrade
from .playbook import ClusterJob, given
from .playbook_backup import Backup, Saved
from .upgrade import Packages
from .upgrade_path import checked_target, upstream

_AGAIN = "Running jobs go on meanwhile. Correct the fault, and run upgrade again."
_INSTALLING, _STARTING = "the package manager", "Slurm's daemons to answer"


@dataclass(frozen=True)
class Request:
    to: str
    reinstall: bool
    wait_timeout: int


@dataclass(frozen=True)
class Plan:
    heads: list[str]  # the controllers and the database host, or none if they have all moved
    controllers: list[str]  # those whose slurmctld is stopped
    database: str  # if it is due
    # The database host also has a slurmctld or a slurmd, and neither may be newer than a slurmctld that runs.
    controllers_stop_first: bool
    backs_up: bool
    first: str  # the host that tries the new version before the others
    has_others: bool


@dataclass(frozen=True)
class Upgraded:
    hosts: list[str]


class Upgrade(ClusterJob):
    def describe(self) -> None:
        super().describe()
        variables = given(self.run)
        # -e upgrade_to=24.11 is text, and the same in YAML is a number.
        to = str(variables.variables.get("upgrade_to") or "").strip()
        if not to:
            raise MusterError("upgrade_to is not set. Name the release, as in -e upgrade_to=24.11.")
        checked_target(to)
        self.run.note(Request(to, variables["reinstall"], variables["wait_timeout"]))

    def probe(self, host: str) -> None:
        if self.run.has(FAMILY, host):
            request = self.run.recall(Request)
            self.run.note(self.on(host).call(upgrade.survey, self.member(host), request.to, request.reinstall), host)
            # The task is then shown as ok, and not as skipped.
            self.run.warn()

    def plan(self) -> list[Once]:
        return [Once("Plan the order", self._plan, self.cluster.primary)]

    def steps(self) -> list[Step]:
        plan, primary = self.run.recall(Plan), self.cluster.primary
        if self.run.dry_run:
            return [Once("Say what would be upgraded", self._preview)]
        steps: list[Step] = [EachHost("Download the packages", self._download, self._moves, _INSTALLING)]
        if plan.backs_up:
            steps += Backup(self.run, self.asked).steps()
            steps.append(Once("Note the backup for a later try", self._note_backup, primary))
        if plan.heads:
            steps += self._between_holds(plan.heads, self._head_steps(plan))
        if plan.first:
            trial = [
                on_one_host(
                    f"Install on {plan.first}",
                    partial(self._install, host=plan.first),
                    plan.first,
                    waits_for=_INSTALLING,
                ),
                on_one_host(
                    f"Start the daemons on {plan.first}",
                    partial(self._start, host=plan.first),
                    plan.first,
                    waits_for=_STARTING,
                ),
            ]
            steps += self._between_holds([plan.first], [*trial])
        if plan.has_others:
            rest: list[Step] = [
                EachHost("Install on the other hosts", self._install, self._is_other, _INSTALLING),
                EachHost("Start their daemons", self._start, self._is_other, _STARTING),
            ]
            steps += self._between_holds(None, rest)
        return [*steps, Once("Note that it is done", self._end, primary, waits_for="the nodes to answer slurmctld")]

    def results(self) -> dict[str, Any]:
        upgraded = self.run.find(Upgraded)
        return {"upgraded_hosts": upgraded.hosts} if upgraded else {}

    def _between_holds(self, hosts: list[str] | None, steps: list[Step]) -> list[Step]:
        """The hosts take no new job during these steps. None stands for all that follow the first."""
        primary, named = self.cluster.primary, "the other hosts" if hosts is None else ", ".join(hosts)
        hold, release = partial(self._hold, hosts), partial(self._release, hosts)
        return [
            Once(f"Keep new jobs off {named}", hold, primary),
            *steps,
            Once(f"Let jobs on {named} again", release, primary, waits_for="the nodes to answer slurmctld"),
        ]

    def _head_steps(self, plan: Plan) -> list[Step]:
        primary, database = self.cluster.primary, plan.database
        steps: list[Step] = []
        if plan.controllers_stop_first:
            steps += self.stopping_steps(plan.controllers)
        if database:
            install = partial(self._install, host=database)
            steps += [
                on_one_host("Install on the database host", install, database, waits_for=_INSTALLING),
                on_one_host("Let slurmdbd convert its database", self._convert, database),
            ]
        steps.append(Once("Go on only with slurmdbd", self._need_heads))
        steps += self.stopping_steps(plan.controllers)
        moving = set(plan.controllers) - {database}
        return [
            *steps,
            EachHost("Install on the controllers", self._install, lambda run, host: host in moving, _INSTALLING),
            Once("Go on only with every controller", self._need_heads),
            on_one_host(
                "Start the primary controller", partial(self._start, host=primary), primary, waits_for=_STARTING
            ),
            EachHost(
                "Start the other heads' daemons",
                self._start,
                lambda run, host: host in plan.heads and host != primary,
                _STARTING,
            ),
        ]

    def _plan(self, run: Run) -> None:
        to, database = run.recall(Request).to, self.cluster.database
        seen = {host: run.recall(Packages, host) for host in self.hosts}
        versions = {node: seen[host].version for host in seen if (node := self.node_of(host))}
        heads_move = any(seen[host].moves for host in (*self.controllers, database) if host in seen)
        begun = self.on_primary().call(upgrade.begin, to, versions, heads_move)
        due = [host for host in seen if seen[host].due]
        heads = list(dict.fromkeys(filter(None, [*begun.controllers, database])))
        if set(heads) & set(due) or not begun.version or release_of(begun.version) != release_of(to):
            self.need(heads, "Nothing is changed. Controllers and the database host go first, and together.")
        else:
            heads = []
        # A compute node is the better trial.
        others = sorted((host for host in due if host not in heads), key=lambda host: not self.node_of(host))
        shares_host = database in due and self.member(database).has("primary", "backup", "compute")
        plan = Plan(
            heads,
            controllers=begun.controllers if shares_host or set(begun.controllers) & set(due) else [],
            database=database if database in due else "",
            controllers_stop_first=shares_host,
            backs_up=not begun.backup and any(seen[host].moves for host in heads),
            first=others[0] if others else "",
            has_others=len(others) > 1,
        )
        run.note(plan)

    def _preview(self, run: Run) -> None:
        for host in self.hosts:
            packages = run.recall(Packages, host)
            if packages.moves:
                run.record(host, Outcome([Change("install", f"Slurm {upstream(packages.chosen)}")]))
            elif packages.due:
                run.record(host, Outcome([Change("restart", "Slurm's daemons")]))

    def _moves(self, run: Run, host: str) -> bool:
        packages = run.find(Packages, host)
        return packages is not None and packages.moves

    def _is_other(self, run: Run, host: str) -> bool:
        plan, packages = run.recall(Plan), run.find(Packages, host)
        return packages is not None and packages.due and host not in (*plan.heads, plan.first)

    def _download(self, run: Run, host: str) -> None:
        self.on(host).call(upgrade.download, self.member(host), run.recall(Packages, host).chosen)
        run.record(host, Outcome([Change("download", "Slurm's packages")]))

    def _note_backup(self, run: Run) -> None:
        versions = sorted({run.recall(Packages, host).version for host in self.hosts})
        self.on_primary().call(upgrade.note_backup, run.recall(Request).to, run.recall(Saved).name, versions)

    def _need_heads(self, run: Run) -> None:
        self.need(run.recall(Plan).heads, _AGAIN)

    def _confirmed(self, hosts: list[str] | None) -> list[str]:
        """Those that are still in the run. Stops the run if a host that had to go before them is not."""
        run, plan = self.run, self.run.recall(Plan)
        if hosts is None:
            self.need([*plan.heads, plan.first], _AGAIN)
            return [host for host in self.hosts if self._is_other(run, host)]
        self._need_heads(run)
        return list(filter(run.is_alive, hosts))

    def _hold(self, hosts: list[str] | None, run: Run) -> None:
        self.on_primary().call(upgrade.hold, self.nodes_of(self._confirmed(hosts)))

    def _release(self, hosts: list[str] | None, run: Run) -> None:
        self._resume(self._confirmed(hosts))

    def _resume(self, hosts: list[str]) -> None:
        host_of = {node: host for host in hosts if (node := self.node_of(host))}
        resumed = self.on_primary().call(upgrade.release, list(host_of))
        for node in resumed.nodes:
            self.run.record(host_of[node], Outcome([Change("resume", "the node")]))
        if resumed.failed_nodes:
            raise MusterError(some_of(resumed.failed_nodes.values(), separator=" "))

    def _install(self, run: Run, host: str) -> None:
        run.record(host, self.on(host).call(upgrade.install, self.member(host), run.recall(Packages, host)))

    def _convert(self, run: Run) -> None:
        host = self.cluster.database
        for _poll in run.clock.polls(run.recall(Request).wait_timeout, longest_pause=10):
            try:
                if self.on(host).call(upgrade.convert):
                    run.record(host, Outcome([Change("start", "slurmdbd")]))
                    return
                run.link.say(f"slurmdbd on {host} is still converting its database.")
            except UnreachableError as error:
                run.link.say(f"{host} cannot be reached, and is tried again: {error.words}")
        raise MusterError(f"slurmdbd on {host} still converts after wait_timeout. Leave it, and run upgrade again.")

    def _start(self, run: Run, host: str) -> None:
        run.record(host, self.on(host).call(upgrade.start, self.member(host)))

    def _end(self, run: Run) -> None:
        """Nodes that an earlier run left held are released too."""
        self._resume(self.hosts)
        run.record(self.cluster.primary, self.on_primary().call(upgrade.end))
        plan, others = run.recall(Plan), [host for host in self.hosts if self._is_other(run, host)]
        moved = list(filter(run.is_alive, [*plan.heads, plan.first, *others]))
        run.note(Upgraded(moved))
        if moved:
            run.advise("Run site.yml, for the units and settings of the new version.")
        if plan.heads and run.inventory.group("autoscale"):
            run.advise("Make the autoscaler's image anew. Until then, its VMs start with the old version.")

"""The playbook upgrade. The heads move together, then one more host, and then each of the others by itself."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...._core.errors import MusterError, some_of
from ...._core.hostlist import fold
from ...._core.records import dataclass
from ...._drivers.slurm.installation import release_of
from ...._engine.apart import apart
from ...._engine.outcome import Change, Outcome
from ...._engine.running.caller import UnreachableError
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, Once, Step, on_one_host
from ..family import FAMILY
from ..package_moves import Move
from ..timeouts import MESSAGE, SLURMD
from . import upgrade
from .playbook import ClusterJob, given
from .playbook_backup import Backup, Saved
from .upgrade import Packages
from .upgrade_path import checked_target
from .upgrade_trial import Trial
from .waiting_jobs import WaitingJobs
from .way_back_keeping import Keeping

_AGAIN = "Running jobs go on meanwhile. Correct the fault, and run upgrade again."
_INSTALLING, _STARTING = "the package manager", "Slurm's daemons to answer"
_NODES = "the nodes to answer slurmctld"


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
    earlier_backup: str
    slurmctld_runs: bool
    first: str  # the host that tries the new version before the others

    @property
    def raised(self) -> list[str]:
        """The timeouts, while the heads move."""
        return [SLURMD, MESSAGE] if self.controllers else [SLURMD]


@dataclass(frozen=True)
class Obstacle:
    """Of a host: the jobs that its install would fail."""

    text: str


@dataclass(frozen=True)
class Upgraded:
    hosts: list[str]
    left: list[str]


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
        plan, primary, waiting = self.run.recall(Plan), self.cluster.primary, WaitingJobs(self)
        asking: list[Step] = [
            EachHost("See which jobs an install would fail", self._ask, self._is_asked),
            Once("Refuse to fail a job on a head", self._check_heads),
        ]
        trial = Trial(self, self._move_of).steps()
        if self.run.dry_run:
            return [*asking, *trial, Once("Say what would be upgraded", self._preview)]
        steps: list[Step] = []
        if plan.heads or plan.first:
            steps += [*asking, EachHost("Download the packages", self._download, self._move_of, _INSTALLING), *trial]
            steps += Backup(self.run, self.asked).steps() if plan.backs_up else []
            steps.append(Once("Note the beginning for a later try", self._note_beginning, primary))
            steps += Keeping(self).steps(self._move_of, self._backup_name)
        if plan.heads:
            steps += self._head_steps(plan)
        if plan.first:
            move_first = partial(self._move, host=plan.first)
            steps += [
                *waiting.steps([SLURMD]),
                on_one_host(f"Upgrade {plan.first}", move_first, plan.first, waits_for=_INSTALLING),
                Once(f"Go on only with {plan.first}", lambda run: self.need([plan.first], _AGAIN)),
                EachHost("Upgrade the other hosts", self._move, self._is_other, _INSTALLING),
            ]
        return [
            *steps,
            Once("Let jobs on the nodes that an earlier try left drained", self._resume_all, primary, waits_for=_NODES),
            *waiting.put_back_steps(),
            Once("Note that it is done", self._end, primary),
        ]

    def results(self) -> dict[str, Any]:
        upgraded = self.run.find(Upgraded)
        return {"upgraded_hosts": upgraded.hosts, "hosts_left_for_later": upgraded.left} if upgraded else {}

    def _head_steps(self, plan: Plan) -> list[Step]:
        primary, database = self.cluster.primary, plan.database
        steps: list[Step] = [
            EachHost("Keep new jobs off the heads", self._reserve, self._is_head_with_jobs),
            Once("Go on only if no job has come to depend on a head", self._check_reserved, primary),
            *WaitingJobs(self).steps(plan.raised, undo=self._resume_heads),
            Once("Go on only with every head", self._need_heads),
        ]
        stopping = Keeping(self).around_stop(self.stopping_steps(plan.controllers))
        if plan.controllers_stop_first:
            steps += [*stopping, Once("Go on only with slurmctld stopped", self._need_heads)]
        if database:
            install = partial(self._install, host=database)
            steps += [
                on_one_host("Install on the database host", install, database, waits_for=_INSTALLING),
                on_one_host("Let slurmdbd convert its database", self._convert, database),
                Once("Go on only with slurmdbd", self._need_heads),
            ]
        if not plan.controllers_stop_first:
            steps += [*stopping, Once("Go on only with slurmctld stopped", self._need_heads)]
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
            Once("Let jobs on the heads again", self._resume_heads, primary, waits_for=_NODES),
        ]

    def _plan(self, run: Run) -> None:
        to, database = run.recall(Request).to, self.cluster.database
        seen = {host: run.recall(Packages, host) for host in self.hosts}
        versions = {node: seen[host].move.version for host in seen if (node := self.node_of(host))}
        heads_move = any(seen[host].move.moves for host in (*self.controllers, database) if host in seen)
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
        begins = bool(heads) and all(_is_untouched(seen[host].move) for host in heads)
        plan = Plan(
            heads,
            controllers=begun.controllers if shares_host or set(begun.controllers) & set(due) else [],
            database=database if database in due else "",
            controllers_stop_first=shares_host,
            # The backup of a try that moved nothing may be weeks old by now.
            backs_up=heads_move and (not begun.backup or (begins and begun.runs)),
            earlier_backup=begun.backup,
            slurmctld_runs=begun.runs,
            first=others[0] if others else "",
        )
        if due:
            WaitingJobs(self).check(plan.raised)
        Keeping(self).plan(to, begins)
        run.note(plan)

    def _move_of(self, run: Run, host: str) -> Move | None:
        packages = run.find(Packages, host)
        return packages.move if packages and packages.move.moves else None

    def _is_other(self, run: Run, host: str) -> bool:
        plan, packages = run.recall(Plan), run.find(Packages, host)
        return packages is not None and packages.due and host not in (*plan.heads, plan.first)

    def _is_head_with_jobs(self, run: Run, host: str) -> bool:
        """Any head may have an srun or salloc. While slurmctld is stopped nobody can say, and no job starts."""
        plan = run.recall(Plan)
        return plan.slurmctld_runs and host in plan.heads and run.recall(Packages, host).due

    def _is_asked(self, run: Run, host: str) -> bool:
        """In a real run, each of the other hosts looks when its turn comes."""
        if run.dry_run and run.recall(Plan).slurmctld_runs:
            return self._move_of(run, host) is not None
        return self._is_head_with_jobs(run, host)

    def _ask(self, run: Run, host: str) -> None:
        run.note(Obstacle(self.on(host).call(upgrade.obstacle, self.member(host))), host)

    def _reserve(self, run: Run, host: str) -> None:
        run.note(Obstacle(self.on(host).call(upgrade.reserve, self.member(host))), host)

    def _obstacle_on(self, host: str) -> str:
        return self.run.recall_or(Obstacle(""), host).text

    def _check_heads(self, run: Run) -> None:
        if found := [f"{host}: {text}" for host in run.recall(Plan).heads if (text := self._obstacle_on(host))]:
            raise MusterError(
                f"Refused: the heads cannot be left for later, and the install would fail a job on {'; '.join(found)}. "
                "No daemon has stopped. Run upgrade again when that job has ended."
            )
        self._need_heads(run)

    def _check_reserved(self, run: Run) -> None:
        heads = run.recall(Plan).heads
        if any(map(self._obstacle_on, heads)):
            self._resume(heads)
        self._check_heads(run)

    def _preview(self, run: Run) -> None:
        for host in self.hosts:
            packages = run.recall(Packages, host)
            if self._obstacle_on(host):
                self._leave(run, host)
            elif packages.move.moves:
                run.record(host, Outcome([Change("install", f"Slurm {packages.move.to}")]))
            elif packages.due:
                run.record(host, Outcome([Change("restart", "Slurm's daemons")]))

    def _download(self, run: Run, host: str) -> None:
        self.on(host).call(upgrade.download, run.recall(Packages, host).move)
        run.record(host, Outcome([Change("download", "Slurm's packages")]))

    def _backup_name(self, run: Run) -> str:
        saved = run.find(Saved)
        return saved.name if saved else run.recall(Plan).earlier_backup

    def _note_beginning(self, run: Run) -> None:
        self._need_heads(run)
        versions = sorted({run.recall(Packages, host).move.version for host in self.hosts})
        self.on_primary().call(upgrade.note_beginning, run.recall(Request).to, self._backup_name(run), versions)

    def _need_heads(self, run: Run) -> None:
        self.need(run.recall(Plan).heads, _AGAIN)

    def _resume_heads(self, run: Run) -> None:
        self._need_heads(run)
        self._resume(run.recall(Plan).heads)

    def _resume_all(self, run: Run) -> None:
        self._resume(self.hosts)

    def _resume(self, hosts: list[str]) -> None:
        host_of = {node: host for host in hosts if (node := self.node_of(host))}
        if not host_of:
            return
        resumed = self.on_primary().call(upgrade.release, list(host_of))
        for node in resumed.nodes:
            self.run.record(host_of[node], Outcome([Change("resume", "the node")]))
        if resumed.failed_nodes:
            raise MusterError(some_of(resumed.failed_nodes.values(), separator=" "))

    def _install(self, run: Run, host: str) -> None:
        move = run.recall(Packages, host).move
        run.record(host, apart(self.on(host)).call(upgrade.install, self.member(host), move))

    def _move(self, run: Run, host: str) -> None:
        moved = apart(self.on(host)).call(upgrade.move_host, self.member(host), run.recall(Packages, host).move)
        run.record(host, moved.outcome)
        run.note(Obstacle(moved.obstacle), host)
        if moved.obstacle:
            self._leave(run, host)

    def _leave(self, run: Run, host: str) -> None:
        version, why = run.recall(Packages, host).move.version, self._obstacle_on(host)
        run.advise(f"{{hosts}} is left for later on Slurm {version}, since {why}. Run upgrade again after that.", host)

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
        run.record(self.cluster.primary, self.on_primary().call(upgrade.end))
        plan, others = run.recall(Plan), [host for host in self.hosts if self._is_other(run, host)]
        due = list(filter(run.is_alive, [*plan.heads, plan.first, *others]))
        moved = [host for host in due if not self._obstacle_on(host)]
        run.note(Upgraded(moved, list(filter(self._obstacle_on, due))))
        if plan.heads and self.left_out:
            run.advise(f"Run upgrade for {fold(self.left_out)} too, which this run left out.")
        if moved:
            run.advise("Run site.yml, for the units and settings of the new version.")
        if plan.heads and run.inventory.group("autoscale"):
            run.advise("Make the autoscaler's image anew. Until then, its VMs start with the old version.")


def _is_untouched(move: Move) -> bool:
    """The host gets other packages than it has, and has none of them yet."""
    return move.moves and not any(move.old.get(name) == version for name, version in move.new.items())

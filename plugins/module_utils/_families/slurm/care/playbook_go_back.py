"""The playbooks go_back and accept_upgrade: the two ends of the way back from an upgrade."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ...._core.errors import MusterError, some_of
from ...._core.hostlist import fold
from ...._core.records import dataclass
from ...._engine.apart import apart
from ...._engine.outcome import Change, Outcome
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, Once, Step
from ..family import FAMILY
from . import (
    restore_checks,
    restore_database,
    restore_queue,
    upgrade,
    way_back,
    way_back_database,
    way_back_head,
    way_back_host,
)
from .playbook import ClusterJob, given
from .playbook_restore import database_of
from .restore_database import History
from .waiting_jobs import WaitingJobs
from .way_back_head import Standing
from .way_back_host import JobsHere, Seen

_AGAIN = "Running jobs go on meanwhile, and no queued job starts. Correct the fault, and run go_back again."
_INSTALLING, _STARTING = "the package manager", "Slurm's daemons to answer"


@dataclass(frozen=True)
class Request:
    end_newer_jobs: bool


@dataclass(frozen=True)
class Plan:
    version: str
    # Otherwise slurmctld runs on: no package has moved, or only hosts that were left out have yet to go back.
    stops_cluster: bool
    queue_due: bool = False
    database_due: bool = False


@dataclass(frozen=True)
class Ending:
    jobs: list[int]


@dataclass(frozen=True)
class Holds:
    anything: bool


class GoBack(ClusterJob):
    def describe(self) -> None:
        super().describe()
        self.run.note(Request(given(self.run)["end_newer_jobs"]))

    def before_probe(self) -> list[Once]:
        return [Once("Find the way back", self._find, self.cluster.primary, waits_for="the backup's checksum")]

    def probe(self, host: str) -> None:
        run = self.run
        if run.has(FAMILY, host):
            run.note(self.on(host).call(way_back_host.look, self.member(host), run.recall(Standing).way), host)
            if host == self.cluster.database and self._is_database_due():
                self.on(host).call(way_back_host.check_database, *database_of(self))
            # The task is then shown as ok, and not as skipped.
            run.warn()

    def plan(self) -> list[Once]:
        return [Once("Refuse what would lose a job", self._plan, self.cluster.primary)]

    def steps(self) -> list[Step]:
        plan, primary = self.run.recall(Plan), self.cluster.primary
        if self.run.dry_run:
            return [Once("Say what would go back", self._preview)]
        steps: list[Step]
        if plan.stops_cluster:
            steps = [*self._stopping_steps(plan), *self._replacing_steps(plan), *self._starting_steps()]
        elif self.run.recall(Standing).way:
            steps = [
                WaitingJobs(self).copies_step([]),
                EachHost("Start the daemons that the upgrade stopped", self._start, self._is_member, _STARTING),
                Once("Give the upgrade up", self._give_up, primary),
            ]
        else:
            steps = [EachHost("Take back the hosts that were left out", self._catch_up, self._moves, _INSTALLING)]
        return [
            *steps,
            EachHost("Delete what was kept for the way back", self._free, self._has_kept),
            Once("Say what is left to do", self._advise),
        ]

    def _stopping_steps(self, plan: Plan) -> list[Step]:
        primary, database = self.cluster.primary, self.cluster.database
        steps: list[Step] = [
            Once("Close the partitions", self._close, primary),
            EachHost("Ask the hosts for their jobs once more", self._claim, self._is_member),
            Once("Note the queue as it is", self._commit, primary, waits_for="the newer jobs to end"),
            *self.stopping_steps(self.controllers),
            Once("Go on only with every controller stopped", self._need_heads),
        ]
        if plan.queue_due:
            steps.append(Once("Keep the newer state aside", self._set_state_aside, primary, waits_for="the archive"))
        if plan.database_due:
            steps.append(
                Once("Keep the newer database aside", self._set_database_aside, database, waits_for="the dump")
            )
        return steps

    def _replacing_steps(self, plan: Plan) -> list[Step]:
        primary, database = self.cluster.primary, self.cluster.database
        steps: list[Step] = [
            EachHost("Put the old packages and files back", self._go_back, self._is_member, _INSTALLING),
            Once("Go on only with every head", self._need_heads),
        ]
        if plan.queue_due:
            steps.append(Once("Put the old state back", self._put_state_back, primary, waits_for="tar"))
        if plan.queue_due and database and not self.run.recall(Standing).database_has_answered:
            steps += [
                Once("Ask the database which jobs have ended", self._ask_database, database, waits_for="MariaDB"),
                Once("Note the database's answer for a later try", self._note_history, primary),
            ]
        if plan.database_due:
            steps += [
                Once("Put the old database back", self._put_database_back, database, waits_for="the dump"),
                Once("Note that the database is back", self._note_database_is_back, primary),
            ]
        return steps

    def _starting_steps(self) -> list[Step]:
        primary, database = self.cluster.primary, self.cluster.database
        steps: list[Step] = (
            [Once("Start slurmdbd", self._start_slurmdbd, database, waits_for=_STARTING)] if database else []
        )
        steps += [
            EachHost("Ask the nodes which jobs they still run", self._ask_node, self._is_node),
            Once("Take the jobs that have ended out of the queue", self._start_paused, primary, waits_for="slurmctld"),
            WaitingJobs(self).copies_step([]),
            EachHost("Start the other daemons", self._start, self._is_member, _STARTING),
            Once("Wait for the nodes", self._await_nodes, primary, waits_for="the nodes to answer slurmctld"),
        ]
        if database:
            steps.append(Once("Give the jobs that have ended their own records", self._put_history_back, database))
        return [*steps, Once("Let jobs start again", self._finish, primary, waits_for="slurmctld")]

    def _find(self, run: Run) -> None:
        run.note(self.on_primary().call(way_back_head.look))

    def _plan(self, run: Run) -> None:
        standing = run.recall(Standing)
        if not standing.way:
            self._plan_for_hosts_left_out(standing)
            return
        self.need([*self.controllers, self.cluster.database], "Nothing is changed. The way back needs every head.")
        seen = {host: run.recall(Seen, host) for host in self.hosts}
        # A removed node has no daemon, and may stay as it is.
        if lacking := [
            host
            for host, each in seen.items()
            if standing.way.is_behind(each.version) and not each.moves and (each.has_daemons or not self.node_of(host))
        ]:
            raise MusterError(
                f"Refused: {fold(lacking)} has a newer Slurm, and has not kept {standing.way.version}. Nothing is "
                "changed. Install that version there by hand. Or remove the host, and add it anew afterwards."
            )
        stops = standing.is_begun or not standing.answers or any(each.moves for each in seen.values())
        if stops:
            self._refuse_to_end_jobs(_all_jobs(each.running for each in seen.values()))
        run.note(Plan(standing.way.version, stops, standing.going.queue_due, self._is_database_due()))

    def _plan_for_hosts_left_out(self, standing: Standing) -> None:
        run = self.run
        if standing.is_begun or not any(self._has_kept(run, host) for host in self.hosts):
            raise MusterError(
                f"There is no way back from Slurm {standing.version}. Either no upgrade has kept one, or it has been "
                "taken, accepted or has expired."
                + (" To open the partitions again, run the playbook accept_upgrade." if standing.is_begun else "")
            )
        newer = _all_jobs(run.recall(Seen, host).running for host in self.hosts if self._moves(run, host)).newer
        if newer and not run.recall(Request).end_newer_jobs:
            raise MusterError(
                f"Refused: job {some_of(map(str, newer))} still runs under the newer Slurm on a host that was left "
                "out. Nothing is changed. Run again when it has ended. Or set end_newer_jobs: true."
            )
        run.note(Plan(standing.version, stops_cluster=False))

    def _refuse_to_end_jobs(self, here: JobsHere) -> None:
        run, allowed = self.run, self.run.recall(Request).end_newer_jobs
        if not allowed:
            self._need_all_nodes()
        lost = self.on_primary().call(way_back_head.check, here, self.nodes_of(self.hosts), allowed)
        if lost and run.dry_run:
            run.record(self.cluster.primary, Outcome([Change("end", f"job {some_of(lost, 50)}")]))
        elif lost:
            run.warn(f"The way back ends job {some_of(lost, 50)}, since end_newer_jobs is true.")

    def _need_all_nodes(self) -> None:
        if unseen := set(self.run.inventory.group("slurm_compute")) - set(self.hosts):
            raise MusterError(
                f"Refused: this run does not reach {fold(unseen)}, where the older slurmctld would end every job. "
                "Include it. Or set end_newer_jobs: true, and run go_back again when it can be reached."
            )

    def _is_database_due(self) -> bool:
        standing, seen = self.run.recall(Standing), self.run.find(Seen, self.cluster.database)
        if standing.going.is_committed:
            return standing.going.database_due
        return bool(self.cluster.database and standing.way and seen and standing.way.is_behind(seen.version))

    def _preview(self, run: Run) -> None:
        plan = run.recall(Plan)
        for host in self.hosts:
            if self._moves(run, host):
                run.record(host, Outcome([Change("install", f"Slurm {plan.version}")]))
            if self._has_kept(run, host):
                run.record(host, Outcome([Change("delete", "what was kept for the way back")]))
        if plan.queue_due:
            run.record(self.cluster.primary, Outcome([Change("put back", "the state and the configuration")]))
        if plan.database_due:
            run.record(self.cluster.database, Outcome([Change("put back", "the database")]))

    def _is_member(self, run: Run, host: str) -> bool:
        return run.has(FAMILY, host)

    def _is_node(self, run: Run, host: str) -> bool:
        return run.has(FAMILY, host) and bool(self.node_of(host))

    def _has_kept(self, run: Run, host: str) -> bool:
        """Once the cluster has gone back, a host's own record counts only if it leads to the controller's version."""
        standing, seen = run.recall(Standing), run.find(Seen, host)
        return bool(seen and seen.way and (standing.way or seen.way.version == standing.version))

    def _moves(self, run: Run, host: str) -> bool:
        return self._has_kept(run, host) and run.recall(Seen, host).moves

    def _need_heads(self, run: Run) -> None:
        self.need([*self.controllers, self.cluster.database], _AGAIN)

    def _close(self, run: Run) -> None:
        self.on_primary().call(way_back_head.close, run.recall(Standing).replaced)

    def _claim(self, run: Run, host: str) -> None:
        run.note(self.on(host).call(way_back_host.claim, self.member(host)), host)
        run.warn()

    def _commit(self, run: Run) -> None:
        plan, allowed = run.recall(Plan), run.recall(Request).end_newer_jobs
        try:
            self.need([*self.controllers, self.cluster.database], "The way back needs every head.")
            if not allowed:
                self._need_all_nodes()
        except MusterError:
            self.on_primary().call(way_back_head.withdraw)
            raise
        here = self._jobs_on(self.hosts)
        ending = self.on_primary().call(way_back_head.commit, here, plan.queue_due, plan.database_due, allowed)
        run.note(Ending(ending))
        if ending:
            run.record(self.cluster.primary, Outcome([Change("end", f"job {some_of(map(str, ending), 50)}")]))

    def _set_state_aside(self, run: Run) -> None:
        self.on_primary().call(way_back_head.set_state_aside, self._jobs_on(self.hosts).jobs)
        where = f"{self.backup_folder(self.cluster.primary)}/{run.recall(Standing).replaced}"
        run.record(self.cluster.primary, Outcome([Change(f"back up to {where}:", "the newer state")]))

    def _set_database_aside(self, run: Run) -> None:
        host, replaced = self.cluster.database, run.recall(Standing).replaced
        run.record(host, self.on(host).call(way_back_database.set_aside, replaced, *database_of(self)))

    def _go_back(self, run: Run, host: str) -> None:
        ending = sorted(set(run.recall(Ending).jobs) & set(run.recall(JobsHere, host).jobs))
        spool, has_kept = run.recall(Standing).spool, self._has_kept(run, host)
        run.record(host, apart(self.on(host)).call(way_back_host.go_back, self.member(host), has_kept, ending, spool))

    def _catch_up(self, run: Run, host: str) -> None:
        run.record(
            host, apart(self.on(host)).call(way_back_host.catch_up, self.member(host), run.recall(Standing).spool)
        )

    def _put_state_back(self, run: Run) -> None:
        primary = self.cluster.primary
        run.on(primary).call(way_back_head.put_state_back, self.cluster.location)
        run.record(primary, Outcome([Change("put back", "the state and the configuration")]))

    def _ask_database(self, run: Run) -> None:
        caller = self.on(self.cluster.database)
        history = caller.call(restore_database.ask, *database_of(self), run.recall(Standing).queue, True)
        run.note(history)
        run.warn(*history.warnings)

    def _note_history(self, run: Run) -> None:
        self.on_primary().call(restore_queue.note_database, run.recall(History).answer)

    def _put_database_back(self, run: Run) -> None:
        host, queue = self.cluster.database, run.recall(Standing).queue
        run.record(host, self.on(host).call(way_back_database.put_back, *database_of(self), queue))

    def _note_database_is_back(self, run: Run) -> None:
        self.on_primary().call(way_back_head.note_database_is_back)

    def _start_slurmdbd(self, run: Run) -> None:
        run.record(self.cluster.database, self.on(self.cluster.database).call(way_back_database.start))

    def _ask_node(self, run: Run, host: str) -> None:
        run.note(replace(run.recall(JobsHere, host), jobs=self.on(host).call(restore_checks.jobs_here)), host)
        run.warn()

    def _start_paused(self, run: Run) -> None:
        # A node that has failed since is taken to have the jobs that it last had.
        on_nodes = self._jobs_on(run.began).jobs
        outcome = self.on_primary().call(way_back_head.start_paused, on_nodes, self.nodes_of(self.hosts))
        run.record(self.cluster.primary, outcome)

    def _start(self, run: Run, host: str) -> None:
        run.record(host, self.on(host).call(way_back_host.start, self.member(host)))

    def _await_nodes(self, run: Run) -> None:
        self._need_heads(run)
        allowed = run.recall(Request).end_newer_jobs
        busy = [host for host in run.began if run.recall_or(JobsHere(), host).jobs]
        self.need([] if allowed else busy, f"slurmctld would end its jobs. {_AGAIN} Or set end_newer_jobs: true.")
        running = [host for host in self.hosts if run.recall(Seen, host).has_daemons]
        self.on_primary().call(way_back_head.await_nodes, self.nodes_of(running), allowed)

    def _put_history_back(self, run: Run) -> None:
        host, queue = self.cluster.database, run.recall(Standing).queue
        run.record(host, self.on(host).call(way_back_database.put_history_back, *database_of(self), queue, True))

    def _finish(self, run: Run) -> None:
        run.record(self.cluster.primary, self.on_primary().call(way_back_head.finish))

    def _give_up(self, run: Run) -> None:
        run.record(self.cluster.primary, self.on_primary().call(upgrade.give_up))

    def _free(self, run: Run, host: str) -> None:
        run.record(host, self.on(host).call(way_back.free))

    def _advise(self, run: Run) -> None:
        if self.left_out and run.recall(Plan).stops_cluster:
            run.advise(f"Run go_back.yml for {fold(self.left_out)} too. A newer Slurm there cannot talk to slurmctld.")
        run.advise(
            f"Take out of the inventory what Slurm {run.recall(Plan).version} does not know. Then run site.yml, "
            "for the changes that were made since the upgrade."
        )

    def _jobs_on(self, hosts: Iterable[str]) -> JobsHere:
        return _all_jobs(self.run.recall_or(JobsHere(), host) for host in hosts)


class AcceptUpgrade(ClusterJob):
    def probe(self, host: str) -> None:
        if self.run.has(FAMILY, host):
            self.run.note(Holds(self.on(host).call(way_back.holds_anything)), host)
            self.run.warn()

    def plan(self) -> list[Once]:
        return [Once("Check that the way back is not in use", self._check, self.cluster.primary)]

    def steps(self) -> list[Step]:
        # The primary controller's record goes first, since a host that lacks its own cannot follow.
        return [
            Once("Close the way back", self._close, self.cluster.primary),
            EachHost("Delete what the other hosts have kept for it", self._free, self._holds),
        ]

    def _check(self, run: Run) -> None:
        self.need([self.cluster.primary], "Nothing is changed. The way back is closed there first.")
        self.on_primary().call(way_back_head.check_may_accept)

    def _close(self, run: Run) -> None:
        if not run.dry_run:
            self.on_primary().call(way_back_head.withdraw)
        if run.recall(Holds, self.cluster.primary).anything:
            self._free(run, self.cluster.primary)

    def _holds(self, run: Run, host: str) -> bool:
        return host != self.cluster.primary and run.recall_or(Holds(False), host).anything

    def _free(self, run: Run, host: str) -> None:
        foreseen = Outcome([Change("delete", "what was kept for the way back")])
        run.record(host, foreseen if run.dry_run else self.on(host).call(way_back.free))


def _all_jobs(by_host: Iterable[JobsHere]) -> JobsHere:
    listed = list(by_host)
    return JobsHere(
        sorted({job for each in listed for job in each.jobs}), sorted({job for each in listed for job in each.newer})
    )

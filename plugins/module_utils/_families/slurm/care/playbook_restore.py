"""The playbook restore: puts back the parts of a backup that the cluster has lost, or with `force`, all of them."""

from __future__ import annotations

from collections.abc import Iterable

from ...._core.errors import MusterError
from ...._core.hostlist import fold
from ...._core.records import dataclass
from ...._engine.outcome import Change, Outcome
from ...._engine.running import converging
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, Once, Step, on_one_host
from ...care.names import checked_name
from ..database import DEFAULT_NAME, database_settings
from ..family import FAMILY
from . import restore_checks, restore_database, restore_keys, restore_queue, restore_state
from .job_table import SavedQueue
from .playbook import ClusterJob, given
from .restore_checks import ChosenBackup, DatabaseCheck, HostBefore
from .restore_database import History
from .restore_state import Restored


@dataclass(frozen=True)
class Request:
    backup: str
    force: bool
    end_newer_jobs: bool


@dataclass(frozen=True)
class Plan:
    queue_due: bool
    home_due: bool
    database_due: bool
    # A host that has keys which the head has lost, and their names.
    key_holder: str
    key_names: list[str]


@dataclass(frozen=True)
class JobsSince:
    """Those on a node once no controller runs."""

    jobs: list[int]


class Restore(ClusterJob):
    families = ("hostname", "certificates", FAMILY.name)

    def describe(self) -> None:
        super().describe()
        variables = given(self.run)
        name = checked_name(variables["backup"])
        self.need([*self.controllers, self.cluster.database], "A restore needs it.")
        self.run.note(Request(name, variables["force"], variables["end_newer_jobs"]))

    def before_probe(self) -> list[Once]:
        return [Once("Choose and verify the backup", self._choose, self.cluster.primary, waits_for="its checksum")]

    def probe(self, host: str) -> None:
        run = self.run
        if not run.has(FAMILY, host):
            return
        run.note(self.on(host).call(restore_checks.look_at_host), host)
        checked = DatabaseCheck(due=False)
        if host == self.cluster.database:
            folder, chosen = self.backup_folder(host), run.recall(ChosenBackup)
            checked = self.on(host).call(restore_checks.check_database, folder, chosen, *database_of(self))
            run.note(checked)
        run.warn(*checked.warnings)

    def plan(self) -> list[Once]:
        return [Once("Refuse what would lose something", self._plan)]

    def steps(self) -> list[Step]:
        run, plan = self.run, self.run.recall(Plan)
        if run.dry_run:
            return [Once("Say what would be restored", self._preview)]
        steps = self._state_steps(plan)
        for family in run.families:
            if family is not FAMILY:
                steps += family.steps(run)
        steps += [self.building.look_step(), *self.building.preparing_steps()]
        if plan.queue_due:
            steps += self._asking_steps(plan)
        if plan.database_due:
            steps.append(on_one_host("Restore the database", self._load, self.cluster.database, waits_for="the dump"))
        if plan.database_due and plan.queue_due:
            steps.append(self.building.slurmdbd_step())
        steps.append(Once("Go on only with the database and the busy nodes", self._confirm_hosts))
        if plan.queue_due:
            steps += self._queue_steps()
        return [*steps, *self.building.running_steps()]

    def _state_steps(self, plan: Plan) -> list[Step]:
        primary = self.cluster.primary
        steps: list[Step] = []
        if plan.key_holder:
            steps.append(Once("Fetch the keys that the head has lost", self._fetch_keys, plan.key_holder, reveals=True))
        if plan.queue_due:
            steps.append(Once("Note the queue as it is, and stop the primary controller", self._begin, primary))
            steps += self.stopping_steps(self.controllers[1:])
            steps.append(Once("Restore the state and the record", self._restore_state, primary, waits_for="tar"))
        elif plan.home_due:
            steps.append(Once("Restore the record and the keys", self._restore_home, primary))
        return steps

    def _asking_steps(self, plan: Plan) -> list[Step]:
        """Find out what has become of the backup's jobs, now that no controller runs and MariaDB does."""
        database = self.cluster.database
        steps: list[Step] = [self.building.slurmdbd_step()] if database and not plan.database_due else []
        steps.append(EachHost("Ask the nodes which jobs they still run", self._ask_node, self._is_node))
        if database:
            steps += [
                on_one_host(
                    "Ask the database which jobs have ended", self._ask_database, database, waits_for="MariaDB"
                ),
                Once("Note the database's answer for a later try", self._note_history, self.cluster.primary),
            ]
        return steps

    def _queue_steps(self) -> list[Step]:
        primary, database = self.cluster.primary, self.cluster.database
        steps: list[Step] = [
            Once("Take the jobs that have ended out of the queue", self._settle, primary, waits_for="slurmctld")
        ]
        if database:
            title = "Give those jobs their own records again"
            steps.append(on_one_host(title, self._put_history_back, database, self._keeps_history, "MariaDB"))
        return steps

    def _choose(self, run: Run) -> None:
        cluster, request = self.cluster, run.recall(Request)
        folder, uid = self.backup_folder(cluster.primary), cluster.shared.ids.get("slurm_uid")
        check = restore_checks.check_state
        chosen = self.on_primary().call(check, folder, request.backup, cluster.state_folder, uid, request.force)
        run.note(chosen)
        run.warn(*chosen.warnings)

    def _plan(self, run: Run) -> None:
        self.need([self.cluster.primary, self.cluster.database], "Nothing is changed.")
        chosen, database_due = run.recall(ChosenBackup), run.recall_or(DatabaseCheck(due=False)).due
        changes_head = chosen.queue_due or chosen.home_due
        if not (changes_head or database_due):
            force = f"To go back to {chosen.name} and lose all that is newer, set force: true."
            raise MusterError(
                " ".join(
                    ["The cluster has its state and its database, so site.yml repairs it.", force, *chosen.warnings]
                )
            )
        if changes_head and not run.recall(Request).end_newer_jobs:
            self._refuse_to_end_jobs(chosen)
        held = {host: run.recall(HostBefore, host).key_digests for host in self.hosts}
        holder, names = restore_keys.find_holder(held, chosen.lacking_keys)
        run.note(Plan(chosen.queue_due, chosen.home_due, database_due, holder, names))

    def _refuse_to_end_jobs(self, chosen: ChosenBackup) -> None:
        if chosen.queue_due:
            restore_checks.refuse_newer_jobs(list(set(self._jobs_before()) - set(chosen.running)), chosen.name)
        if unseen := set(self.run.inventory.group("slurm_compute")) - set(self.hosts):
            raise MusterError(
                f"Refused: this run does not reach {fold(unseen)}, and slurmctld would kill any job there that is "
                "newer than the backup. Include it. Nothing is changed. Or set end_newer_jobs: true."
            )

    def _preview(self, run: Run) -> None:
        plan = run.recall(Plan)
        if plan.queue_due or plan.home_due:
            self._record(self.cluster.primary, "the state" if plan.queue_due else "the record and the keys")
        if plan.database_due:
            self._record(self.cluster.database, "the database")

    def _fetch_keys(self, run: Run) -> None:
        plan = run.recall(Plan)
        run.returned["secrets"] = self.on(plan.key_holder, unseen=True).call(restore_keys.reveal, plan.key_names)

    def _begin(self, run: Run) -> None:
        chosen = run.recall(ChosenBackup)
        may_run = None if run.recall(Request).end_newer_jobs else chosen.running
        self.on_primary().call(restore_state.begin, chosen.name, chosen.replaced, chosen.force, may_run)
        run.record(self.cluster.primary, Outcome([Change("stop", "slurmctld")]))

    def _restore_state(self, run: Run) -> None:
        self.need(self.controllers, "Its slurmctld may still run. Run restore again.")
        primary, location, name = self.cluster.primary, self.cluster.location, run.recall(ChosenBackup).name
        caller, folder = run.on(primary, self._offered_keys()), self.backup_folder(primary)
        self._keep(caller.call(restore_state.restore_state, location, folder, name, self._jobs_before()), "the state")

    def _restore_home(self, run: Run) -> None:
        primary, location, name = self.cluster.primary, self.cluster.location, run.recall(ChosenBackup).name
        caller, folder = run.on(primary, self._offered_keys()), self.backup_folder(primary)
        self._keep(caller.call(restore_state.restore_home, location, folder, name), "the record and the keys")

    def _offered_keys(self) -> dict[str, str]:
        in_use = {name: self.run.revealed[name] for name in self.run.recall(Plan).key_names}
        return {**in_use, **self.building.supplied_keys()}

    def _keep(self, restored: Restored, what: str) -> None:
        self.run.note(restored)
        if restored.queue:
            self.run.note(restored.queue)
        self.run.warn(*restore_keys.warnings_about(restored.new_keys))
        self._record(self.cluster.primary, what)

    def _is_node(self, run: Run, host: str) -> bool:
        return run.has(FAMILY, host) and run.host(FAMILY, host).own.has("compute")

    def _ask_node(self, run: Run, host: str) -> None:
        run.note(JobsSince(self.on(host).call(restore_checks.jobs_here)), host)

    def _ask_database(self, run: Run) -> None:
        stays, (name, own_server) = not run.recall(Plan).database_due, database_of(self)
        caller = self.on(self.cluster.database)
        history = caller.call(restore_database.ask, name, own_server, run.recall(SavedQueue), stays)
        run.note(history)
        run.warn(*history.warnings)

    def _note_history(self, run: Run) -> None:
        self._confirm_hosts(run)
        self.on_primary().call(restore_queue.note_database, run.recall(History).answer)

    def _load(self, run: Run) -> None:
        host, chosen = self.cluster.database, run.recall(ChosenBackup)
        folder, name = self.backup_folder(host), database_of(self)[0]
        self.on(host).call(restore_database.load, folder, chosen.name, name, chosen.replaced)
        self._record(host, "the database")
        converging.forget_looks_at(run, host)

    def _confirm_hosts(self, run: Run) -> None:
        self.need([self.cluster.database], "slurmctld is not started without its database. Run restore again.")
        if "munge" in run.recall_or(Restored([])).new_keys:
            busy = [host for host in run.began if (before := run.find(HostBefore, host)) and before.jobs]
            self.need(busy, "It has jobs and lacks the new munge key, so slurmctld stays stopped. Run restore again.")

    def _settle(self, run: Run) -> None:
        asked = [host for host in self.hosts if self._is_node(run, host)]
        on_nodes = _all_of(run.recall(JobsSince, host).jobs for host in asked)
        outcome = self.on_primary().call(restore_queue.settle, on_nodes, self.nodes_of(asked), self._keeps_history(run))
        run.record(self.cluster.primary, outcome)

    def _keeps_history(self, run: Run) -> bool:
        return run.recall_or(History()).is_set_aside

    def _put_history_back(self, run: Run) -> None:
        name, own_server = database_of(self)
        self.on(self.cluster.database).call(restore_database.put_history_back, name, own_server, run.recall(SavedQueue))

    def _jobs_before(self) -> list[int]:
        return _all_of(self.run.recall(HostBefore, host).jobs for host in self.hosts)

    def _record(self, host: str, what: str) -> None:
        self.run.record(host, Outcome([Change(f"restore from {self.run.recall(ChosenBackup).name}:", what)]))


def database_of(job: ClusterJob) -> tuple[str, bool]:
    """Its name, and whether Muster runs its server."""
    host = job.run.host(FAMILY, job.cluster.database)
    return database_settings(host.dbd_conf).get("StorageLoc", DEFAULT_NAME), host.own.own_database_server


def _all_of(jobs_by_host: Iterable[list[int]]) -> list[int]:
    return sorted({job for jobs in jobs_by_host for job in jobs})

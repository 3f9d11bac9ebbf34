"""One host's trial. What fails with the new Slurm is tried with the old, so that the sandbox is never what refuses."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import field
from pathlib import Path

from ...._core.errors import MusterError, some_of
from ...._core.records import dataclass
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.replies import Job
from ...._host.packages import Distribution
from ...._host.paths import ids_of
from .. import package_moves
from ..changes import IMPLIED
from ..head import Head
from ..host import SlurmHost
from ..package_moves import Move
from ..shadow.daemons import Shadow, shadow
from ..shadow.files import WITHOUT_EXTRAS, Changes, Files
from ..shadow.sandbox import NoSandboxError
from ..shadow.scratch import scratch_folder
from ..shadow.state import ACCOUNTS_FILE, ACCOUNTS_SAVED_EVERY, State
from ..shadow.verdict import Verdict
from ..shadow.view import Binaries
from ..stages import CACHED_CONF, KEPT_CONF
from .upgrade_trial_plugins import Plugins

_VARIABLES = {
    "slurmctld": "slurm_conf, slurm_partitions or slurm_accounts",
    "slurmdbd": "slurm_dbd_conf",
    "slurmd": "slurm_conf, slurm_cgroup_conf, slurm_gres_conf or slurm_plugstack_conf",
    "srun": "slurm_conf or slurm_plugstack_conf",
}
# A job that one shadow starts, and the other not yet, would look like a difference. Slurm reads the first of each.
_NO_SCHEDULING = "sched_interval=-1,bf_interval=-1"


@dataclass(frozen=True)
class Findings:
    """Sentences that name no host, so that those of many hosts can be said once."""

    refusals: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Seen:
    """What came of one start. Only slurmctld has more than a verdict."""

    verdict: Verdict
    jobs: Sequence[Job] = ()
    qos: frozenset[str] = frozenset()
    rejection: str = ""  # of a plain job


def try_new(head: Head, member: SlurmHost, move: Move) -> Findings:
    runner = head.installation.runner
    with scratch_folder() as folder:
        package_moves.unpack(runner, move, folder)
        # An RPM does not list the system's folders, which then get root's umask. slurmctld runs as SlurmUser.
        runner.output(["chmod", "--recursive", "a+rX", str(folder)])
        listing = ["dpkg-query", "--listfiles"] if Distribution.of_this_host().manager == "apt" else ["rpm", "-ql"]
        # After an install that was cut short, some of them may be gone.
        listed = runner.run([*listing, *move.old]).stdout.splitlines()
        binaries = Binaries(folder, [Path(line) for line in listed if line.startswith("/")])
        return HostTrial(head, member, binaries, move.version, move.to).make()


class HostTrial:
    def __init__(self, head: Head, member: SlurmHost, new: Binaries, version: str, to: str) -> None:
        self.head, self.member, self.new, self.version, self.to = head, member, new, version, to
        self.found = Findings()
        conf_dir = head.installation.conf_dir
        folders = (conf_dir, Path(CACHED_CONF).parent, Path(KEPT_CONF).parent)
        self.files = Files(next((each for each in folders if (each / "slurm.conf").exists()), conf_dir))
        self.changes: dict[str, str | None] = {}
        self.users: set[str] = set()
        self.addresses: set[str] = set()

    def make(self) -> Findings:
        member = self.member
        try:
            if self.files.text("slurm.conf"):
                self._check_plugins()
            elif member.has("primary", "backup", "compute", "login"):
                self.found.untried.append(f"There is no slurm.conf in {self.files.folder}. site.yml puts it there.")
                return self.found
            if member.has("database"):
                files = Files(self.head.installation.conf_dir)
                self._judge("slurmdbd", lambda copy: Seen(copy.start_slurmdbd()), files)
            if member.is_controller:
                self._try_slurmctld()
            if member.has("compute"):
                self._judge("slurmd", lambda copy: Seen(copy.start_slurmd(member.node_name or member.name)))
            if member.has("compute", "login"):
                self._judge("srun", lambda copy: Seen(copy.start_srun()))
        except NoSandboxError as error:
            self.found.untried.append(f"{str(error).rstrip('.')}. A trial needs root, and namespaces.")
        except MusterError as error:
            self.found.untried.append(f"The trial broke off: {str(error).rstrip('.')}.")
        return self.found

    def _check_plugins(self) -> None:
        plugins = Plugins(self.files, self.head.installation.plugin_dir, self.new, self.version == self.to)
        lost = plugins.lost(self.member, self.to)
        self.found.refusals.extend(lost.values())
        # The daemons go on without these, so that one run finds the other faults too.
        self.changes.update({key: None for key in lost if key in ("MpiDefault", *WITHOUT_EXTRAS)})
        if self.member.has("compute", "login") and (types := plugins.lost_mpi_types()):
            self.found.warnings.append(f"Slurm {self.to} lacks these types of srun --mpi: {', '.join(types)}.")

    def _judge(self, program: str, start: Callable[[Shadow], Seen], files: Files | None = None) -> None:
        self._report(program, *self._compare(program, start, files or self.files, {}))

    def _compare(
        self, program: str, start: Callable[[Shadow], Seen], files: Files, own: Changes
    ) -> tuple[Seen, Seen | None]:
        """The new, and the old where it is needed. The new goes first, so a job whose time runs out ends in both."""

        def see(files: Files, binaries: Binaries, changes: Changes) -> Seen:
            changes = {**self.changes, **changes}
            with shadow(self.head, files, binaries, changes=changes, users=self.users, hosts=self.addresses) as copy:
                seen = start(copy)
                if binaries is self.new and (version := copy.version(program)) not in ("", self.to):
                    raise MusterError(f"{program} would still be {version}. Remove the one that is from no package")
                return seen

        def pair(files: Files, changes: Changes) -> tuple[Seen, Seen | None]:
            new = see(files, self.new, changes)
            needs_old = new.verdict.fault or program == "slurmctld"
            return new, see(files, Binaries(), changes) if needs_old else None

        new, old = pair(files, own)
        if not (new.verdict.fault and old and old.verdict.fault) or program == "slurmdbd" or _old_spank(new.verdict):
            return new, old
        # Slurm refuses that file if it has a setting of a plugin which is not loaded.
        plainer = pair(Files(files.folder, {"acct_gather.conf": None}), {**own, **WITHOUT_EXTRAS})
        if not (plainer[0].verdict.fault and plainer[1] and plainer[1].verdict.fault):
            self.found.warnings.append(
                f"{program} was tried without the site's plugins and scripts, which need more than a sandbox has. "
                f"With them, Slurm {self.to} said: {new.verdict.fault}."
            )
        return plainer

    def _report(self, program: str, new: Seen, old: Seen | None) -> None:
        fault, found = new.verdict.fault, self.found
        if plugin := _old_spank(new.verdict):
            found.refusals.append(
                f"plugstack.conf requires {plugin}, which is built for another release than Slurm {self.to}. Make it "
                f"optional in slurm_plugstack_conf, list a build for {self.to} beside it, and run site.yml. Or "
                f"install it from a package whose next version depends on Slurm {self.to}."
            )
        elif fault and old and old.verdict.fault:
            found.untried.append(
                f"In a sandbox, today's {program} does not start either: {old.verdict.fault}. The new one: {fault}."
            )
        elif fault:
            found.refusals.append(
                f"{program} {self.to} does not start. It said: {fault}. "
                f"Correct that in {_VARIABLES[program]}, and run site.yml."
            )
        else:
            found.warnings.extend(f"Slurm {self.to} says: {remark}" for remark in new.verdict.remarks)

    def _try_slurmctld(self) -> None:
        conf, head = self.files.conf, self.head
        folder = Path(conf.get("StateSaveLocation", IMPLIED["StateSaveLocation"]))
        # A backup's client would wait for a primary that an earlier try has stopped.
        is_live = self.member.has("primary") and head.systemd.unit("slurmctld").active
        if is_live:
            self.users = {job.user for job in head.slurm.jobs()}
            self.addresses = {node.address for node in head.slurm.nodes()}
        has_accounts = conf.get("AccountingStorageType").endswith("slurmdbd")
        if has_accounts and not (folder / ACCOUNTS_FILE).exists():
            self._await_save(folder / ACCOUNTS_FILE, None)
        saved = _saved_at(folder / ACCOUNTS_FILE)
        new, old = self._compare_queues(folder)
        if is_live and has_accounts and old and self._has_other_qos(old):
            self._await_save(folder / ACCOUNTS_FILE, saved)
            new, old = self._compare_queues(folder)
        self._report("slurmctld", new, old)
        if old and not new.verdict.fault:
            self._report_jobs(new, old)

    def _report_jobs(self, new: Seen, old: Seen) -> None:
        if old.verdict.fault:
            self.found.warnings.append(f"The queue was not compared. Today's slurmctld said: {old.verdict.fault}.")
            return
        if new.rejection and not old.rejection:
            self.found.refusals.append(
                f"Slurm {self.to} rejects a plain job that today's takes: {new.rejection.rstrip('.')}. Correct "
                "slurm_job_submit_lua or slurm_conf so that both releases take it, and run site.yml."
            )
        if lost := lost_jobs(old.jobs, new.jobs):
            labels = some_of(f"{job.label} ({job.user})" for job in lost)
            self.found.refusals.append(
                f"slurmctld {self.to} would end, requeue or hold job {labels} as it loads the queue, and today's "
                "would not. Let these jobs end, or cancel them."
            )

    def _compare_queues(self, folder: Path) -> tuple[Seen, Seen | None]:
        state = State.read(folder)
        # A site's script often lets root through at once.
        user = min(filter(ids_of, self.users - {"root"}), default="root")

        def start(copy: Shadow) -> Seen:
            verdict = copy.start_slurmctld(state)
            if verdict.fault:
                return Seen(verdict)
            jobs = copy.slurm.jobs()
            # Loading job_submit.lua calls none of its functions.
            reply = copy.run("sbatch", "--hold", "--time=1", "--wrap=true", user=user)
            return Seen(verdict, jobs, self._named_qos(copy.slurm), reply.words if reply.status else "")

        scheduling = f"{_NO_SCHEDULING},{self.files.conf.get('SchedulerParameters')}".rstrip(",")
        # SPANK is judged on the hosts that load it.
        changes = {"SchedulerParameters": scheduling, "PlugStackConfig": "/dev/null"}
        return self._compare("slurmctld", start, self.files, changes)

    def _named_qos(self, slurm: Slurm) -> frozenset[str]:
        """Those that partitions name, and that this slurmctld knows."""
        named = self.files.conf.partition_qos
        known = (name for kind, name, user in slurm.usage() if kind == "qos") if named else ()
        return frozenset(named.intersection(known))

    def _has_other_qos(self, old: Seen) -> bool:
        """Whether one was added or removed since slurmctld saved its copy, so that the shadows judged the past."""
        if old.verdict.fault:
            return "qos" in old.verdict.fault.lower()
        return old.qos != self._named_qos(self.head.slurm)

    def _await_save(self, path: Path, last: int | None) -> None:
        """Only a reconfigure would make slurmctld save it sooner, and a trial changes nothing."""
        seconds = ACCOUNTS_SAVED_EVERY + 60
        if not any(_saved_at(path) not in (last, None) for poll in self.head.clock.polls(seconds)):
            raise MusterError(f"slurmctld has not saved {path} for {seconds} s. See its log")


def lost_jobs(old: Sequence[Job], new: Sequence[Job]) -> list[Job]:
    after = {job.id: job for job in new}

    def is_lost(job: Job) -> bool:
        kept = after.get(job.id)
        return not kept or kept.state != job.state or (_is_stuck(kept) and not _is_stuck(job))

    return [job for job in old if job.state in ("PENDING", "RUNNING", "SUSPENDED") and is_lost(job)]


def _is_stuck(job: Job) -> bool:
    return job.reason.startswith(("JobHeld", "Invalid", "BadConstraints", "DependencyNeverSatisfied"))


def _saved_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def _old_spank(verdict: Verdict) -> str:
    """The required SPANK plugin that was refused for its version, if there is one."""
    required = re.search(r"Failed to load plugin (\S+)\. Aborting", verdict.fault)
    is_old = required and any(f"Incompatible Slurm plugin {required[1]} " in each for each in verdict.remarks)
    return required[1] if required and is_old else ""

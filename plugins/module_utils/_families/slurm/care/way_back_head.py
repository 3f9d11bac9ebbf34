"""What the playbook go_back does on the primary controller. It keeps its place in the journal of a restore."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from ...._core.errors import MusterError, some_of
from ...._core.files import make_folder
from ...._core.hostlist import fold
from ...._core.records import dataclass
from ...._drivers.slurm.conffile import SlurmConf
from ...._drivers.slurm.replies import Job
from ...._engine.apart import await_earlier
from ...._engine.machine import Machine
from ...._engine.outcome import Change, Outcome
from ...._engine.schedulers import JOIN_SECONDS
from ...care.names import REPLACED
from ..head import Head
from ..spec import SlurmLocation
from . import job_state, launching, orders, restore_queue, restore_state, scheduling, switched_off, upgrade, way_back
from .backup import name_now, verified
from .cloud_vms import refuse_running_vms
from .common import built_cluster, closed_partitions, stop
from .job_table import SavedQueue
from .switched_off import GoingBack, RestoreJournal, open_restore_journal, restore_journal, save_restore_journal
from .way_back import WayBack
from .way_back_host import PLAYBOOK, JobsHere

_END_SECONDS = 300
_REBOOTED = "Node unexpectedly rebooted"


@dataclass(frozen=True)
class Standing:
    """Where the cluster stands."""

    way: WayBack | None  # None if there is none, or if the cluster has taken it
    version: str
    answers: bool = False  # a slurmctld
    spool: str = ""
    replaced: str = ""  # the name under which the newer state and database are kept
    is_begun: bool = False
    going: GoingBack = field(default_factory=GoingBack)
    queue: SavedQueue = field(default_factory=lambda: SavedQueue("", 0, 0))
    database_has_answered: bool = False


def look(head: Head) -> Standing:
    await_earlier(head.systemd, "the controller")
    journal, way = restore_journal(), way_back.load()
    if journal and not journal.going_back:
        switched_off.check_no_restore()
    version, conf = _controller_version(head), _conf(head)
    standing = Standing(way, version, _answers(head), conf.get("SlurmdSpoolDir"), is_begun=bool(journal))
    if not way:
        return standing
    if not journal and head.clock.now() >= way.until:
        raise MusterError(f"Refused: the way back to Slurm {way.version} closed at {way.deadline}.")
    going, kept = (journal and journal.going_back) or GoingBack(), _verified_header(way)
    if not going.is_committed:
        going = replace(going, queue_due=_is_newer(head, way, kept))
    return replace(
        standing,
        replaced=journal.replaced if journal else name_now(head) + REPLACED,
        going=going,
        queue=SavedQueue(conf.get("ClusterName"), kept.saved, kept.next_id),
        database_has_answered=bool(journal and journal.in_database),
    )


def check(head: Head, here: JobsHere, reached: Sequence[str], end_newer_jobs: bool) -> list[str]:
    """Changes nothing. Gives the jobs that the way back would end, and refuses them unless that is allowed."""
    answers = _answers(head)
    if answers:
        refuse_running_vms(head, reached, "may have the newer Slurm", f"make the image anew after {PLAYBOOK}")
    jobs, journal = head.slurm.jobs() if answers else None, restore_journal()
    lost = _lost(head, here, jobs)
    if not end_newer_jobs:
        _refuse(lost)
        # Once daemons are away, to finish is what helps these jobs.
        if not (journal and _going(journal).is_committed):
            _refuse_to_fail_steps(head, jobs or [])
    return [*lost.labels, *lost.unseen]


def close(head: Head, replaced: str) -> None:
    """No job is submitted or starts from now on, so what is then found out stays true."""
    with head.locked():
        way = way_back.required()
        journal = restore_journal() or RestoreJournal(Path(way.copy).name, replaced, True, going_back=GoingBack())
        going = _going(journal)
        states = {each.name: each.state for each in head.slurm.partitions()} if _is_live(head, journal) else {}
        closing = {name: state for name, state in states.items() if state != "INACTIVE"}
        make_folder(switched_off.RESTORING.parent, 0o755)
        _save(journal, replace(going, closed_partitions={**going.closed_partitions, **closing}))
        for name in closing:
            head.slurm.set_partition_state(name, "INACTIVE")


def commit(head: Head, here: JobsHere, queue_due: bool, database_due: bool, end_newer_jobs: bool) -> list[int]:
    """Notes slurmctld's last word on each job, or refuses and opens the partitions. Gives the jobs to be killed."""
    with head.locked():
        journal = open_restore_journal()
        going, live = _going(journal), _is_live(head, journal)
        if not going.is_committed:
            going = replace(going, queue_due=queue_due, database_due=database_due)
        lost = _lost(head, here, head.slurm.jobs() if live else None, going)
        try:
            if not end_newer_jobs:
                _refuse(lost)
        except MusterError:
            withdraw(head)
            raise
        if live:
            _end(head, set(lost.ids))
            ordered = orders.read(head.slurm)
            closed = {**ordered.closed, **going.closed_partitions}
            ordered = replace(ordered, closed={name: state for name, state in closed.items() if state != "UP"})
            in_queue = {job.label: job.status for job in restore_queue.read_queue(head)}
            journal = replace(journal, in_queue=in_queue, orders=ordered)
            going = replace(going, doubts_database=True, state_is_current=False)
        elif not going.is_committed:
            unsent = head.link.readlink().parent / "dbd.messages"
            going = replace(
                going,
                doubts_database=unsent.exists() and unsent.stat().st_size > 0,
                state_is_current=_header(head) == way_back.kept_header(way_back.required()),
            )
        _save(journal, replace(going, is_committed=True))
        # Whoever starts slurmctld from now on, as a reboot would, it gives up no node whose slurmd is away.
        _pause(head)
    return lost.ids


def withdraw(head: Head) -> None:
    """Undoes `close`, unless the way back has gone further."""
    with head.locked():
        journal = restore_journal()
        if not journal or not journal.going_back or journal.going_back.is_committed:
            return
        if _answers(head):
            _reopen(head, journal.going_back)
        switched_off.RESTORING.unlink()


def set_state_aside(head: Head, on_nodes: Sequence[int]) -> None:
    """While the newer packages are there, since the copy says which Slurm it is of."""
    with head.locked():
        copy = Path(way_back.required().copy)
        manifest = verified(copy, "state")
        restore_state.note_what_is_replaced(head, Path(manifest.state_folder), copy.parent, manifest.owner, on_nodes)


def put_state_back(machine: Machine, location: SlurmLocation) -> None:
    way = way_back.required()
    copy = Path(way.copy)
    restore_state.restore_state(machine, location, str(copy.parent), copy.name, [], way_back.kept_state(way))


def note_database_is_back(head: Head) -> None:
    with head.locked():
        journal = open_restore_journal()
        _save(journal, replace(_going(journal), database_due=False))


def start_paused(head: Head, on_nodes: Sequence[int], nodes_seen: Sequence[str]) -> Outcome:
    """Starts the old slurmctld so that no job starts and no node is given up, and brings its queue up to date.

    No slurmd runs yet. One would report the jobs that have ended as missing, and slurmctld would fail their dependants.
    """
    with head.locked():
        journal, conf = open_restore_journal(), _conf(head)
        stop(head, ["slurmctld"], PLAYBOOK)
        _pause(head)
        outcome = Outcome()
        if _going(journal).queue_due:
            outcome = restore_queue.bring_up_to_date(head, journal, on_nodes, nodes_seen, keeps_history=False)
            _save(journal, replace(_going(journal), queue_due=False))
        restore_queue.start_controller(head, conf, PLAYBOOK)
    return outcome


def await_nodes(head: Head, names: Sequence[str], may_end_jobs: bool) -> None:
    """Until they have registered, since the state says that each last answered before the upgrade."""
    wanted, silent = set(names), []
    for _poll in head.clock.polls(JOIN_SECONDS, longest_pause=2):
        # The state does not hold slurmd's start time.
        nodes = [node for node in head.slurm.nodes() if node.name in wanted and node.state != "FUTURE"]
        if not (silent := [node.name for node in nodes if not (node.responding and node.slurmd_started)]):
            break
    if not may_end_jobs and (busy := set(silent) & head.slurm.jobs_by_node().keys()):
        raise MusterError(
            f"slurmd on {fold(busy)} does not answer slurmctld, which would end the jobs there. No queued job starts "
            f"meanwhile. See its log, and run {PLAYBOOK} again. Or set end_newer_jobs: true."
        )
    restore_queue.await_purge(head)


def finish(head: Head) -> Outcome:
    with head.locked():
        journal = open_restore_journal()
        # The old state cannot know of a reboot since.
        rebooted = [node.name for node in head.slurm.nodes() if node.reason == _REBOOTED]
        head.slurm.resume([name for name in rebooted if name not in journal.orders.drains])
        stop(head, ["slurmctld"], PLAYBOOK)
        scheduling.switch_on(head)
        restore_queue.start_controller(head, _conf(head), PLAYBOOK)
        orders.repeat(head.slurm, journal.orders)
        _reopen(head, _going(journal))
        outcome = upgrade.give_up(head)
        switched_off.RESTORING.unlink()
    warnings = [*outcome.warnings, *closed_partitions(head)]
    return Outcome([Change("start", "slurmctld"), *outcome.changes], warnings=warnings)


def check_may_accept(head: Head) -> None:
    journal = restore_journal()
    if journal and journal.going_back and journal.going_back.is_committed:
        switched_off.check_no_restore()


@dataclass(frozen=True)
class Lost:
    ids: list[int]
    labels: list[str]
    unseen: list[str]  # the ids that were given out since, if no slurmctld can say what has become of them


def newer_jobs(jobs: Sequence[Job], kept: job_state.Header, ids_started_over: bool) -> list[Job]:
    """Those that the kept state does not have, or has as waiting though they run now."""

    def is_newer(job: Job) -> bool:
        if job.state == "COMPLETING":
            return False
        if job.state != "PENDING" and (job.start_time or 0) > kept.saved:
            return True
        number = int(job.label.partition("_")[0].partition("+")[0])
        return (job.submit_time or kept.saved) >= kept.saved and (number >= kept.next_id or ids_started_over)

    return list(filter(is_newer, jobs))


def _lost(head: Head, here: JobsHere, jobs: Sequence[Job] | None, going: GoingBack | None = None) -> Lost:
    journal, way = restore_journal(), way_back.required()
    going = going or (journal and journal.going_back) or GoingBack()
    if journal and going.is_committed and not _is_live(head, journal):
        # An earlier try has settled which jobs stay.
        return Lost(list(here.newer), list(map(str, here.newer)), [])
    kept, now = way_back.kept_header(way), _header(head)
    labels, unseen = {job: str(job) for job in here.newer}, []
    is_replaced = _is_newer(head, way, kept)
    if is_replaced and jobs is not None:
        labels.update({job.id: job.label for job in newer_jobs(jobs, kept, now.next_id < kept.next_id)})
    elif is_replaced and now != kept:
        running = verified(way_back.kept_state(way), "state").running
        labels.update({job: str(job) for job in here.jobs if job not in running})
        if now.next_id > kept.next_id:
            unseen = [f"{kept.next_id} to {now.next_id - 1}"]
    return Lost(sorted(labels), [labels[job] for job in sorted(labels)], unseen)


def _refuse(lost: Lost) -> None:
    if lost.labels:
        raise MusterError(
            f"Refused: job {some_of(lost.labels)} was submitted, or started, or started a step, under the newer Slurm, "
            "and the older one cannot take it over. Nothing is changed. Close each partition with `scontrol update "
            "PartitionName=NAME State=INACTIVE`, so that no more jobs come or start. Run again when that job has ended "
            "or been cancelled. Or set end_newer_jobs: true."
        )
    if lost.unseen:
        raise MusterError(
            f"Refused: jobs {lost.unseen[0]} were submitted under the newer Slurm, and slurmctld does not answer, so "
            "nobody can say which of them still wait. Nothing is changed. Start it, or set end_newer_jobs: true."
        )


def _refuse_to_fail_steps(head: Head, jobs: Sequence[Job]) -> None:
    waiting = [job for job in jobs if job.attached_to and job.state in ("PENDING", "CONFIGURING")]
    if named := some_of(
        dict.fromkeys(job.label for job in [*waiting, *launching.jobs_with_steps_to_come(head.slurm, jobs)])
    ):
        raise MusterError(
            f"Refused: job {named} may start a step while Slurm's daemons are away, and that would fail. Nothing is "
            "changed. Run again when it has ended. Or set end_newer_jobs: true, which leaves it to take its chance."
        )


def _end(head: Head, ids: Collection[int]) -> None:
    """By the slurmctld that knows them, so that epilogs run and the newer database has their ends."""
    # An array's last task has the array's id, which would stand for all its tasks.
    named = [str(job.id) if "[" in job.label else job.label for job in head.slurm.jobs() if job.id in ids]
    head.slurm.change_jobs({}, [], [], named)
    for _poll in head.clock.polls(_END_SECONDS, longest_pause=2):
        # Also those that were ending anyway.
        if not any(job.id in ids or job.state == "COMPLETING" for job in head.slurm.jobs()):
            return


def _reopen(head: Head, going: GoingBack) -> None:
    for each in head.slurm.partitions():
        if each.state == "INACTIVE" and each.name in going.closed_partitions:
            head.slurm.set_partition_state(each.name, going.closed_partitions[each.name])


def _pause(head: Head) -> None:
    slurm_conf = built_cluster(head)[1].files.get("slurm.conf", "")
    scheduling.switch_off(head, slurm_conf, _conf(head).get("SchedulerParameters"))


def _is_newer(head: Head, way: WayBack, kept: job_state.Header) -> bool:
    """Whether a newer slurmctld has, or may have, written to the state."""
    return way.is_behind(_controller_version(head)) or _header(head).protocol != kept.protocol


def _is_live(head: Head, journal: RestoreJournal) -> bool:
    """Whether the slurmctld that answers has the queue which is to be given up, or to stay."""
    has_gone_back = (
        journal.next_id is not None and _header(head).protocol == way_back.kept_header(way_back.required()).protocol
    )
    return not has_gone_back and _answers(head)


def _answers(head: Head) -> bool:
    # With MessageTimeout raised, a client would wait for a slurmctld that is stopped.
    if not head.systemd.unit("slurmctld").active and len(built_cluster(head)[1].controllers) < 2:
        return False
    # A slurmctld that is broken, or half installed, is a reason to go back.
    with suppress(MusterError):
        return any(each.up for each in head.slurm.controllers())
    return False


def _controller_version(head: Head) -> str:
    with suppress(MusterError):
        return head.installation.version_of("slurmctld") or ""
    return ""


def _conf(head: Head) -> SlurmConf:
    return head.configuration(built_cluster(head)[1].files).conf


def _header(head: Head) -> job_state.Header:
    return job_state.read_header(head.link.readlink().parent / "job_state") or job_state.Header(0, 0)


def _verified_header(way: WayBack) -> job_state.Header:
    for folder in dict.fromkeys([Path(way.copy), way_back.kept_state(way)]):
        verified(folder, "state")
    return way_back.kept_header(way)


def _going(journal: RestoreJournal) -> GoingBack:
    if not journal.going_back:
        raise MusterError(f"The {journal.title} has begun meanwhile, so this run stops. Let that one finish.")
    return journal.going_back


def _save(journal: RestoreJournal, going: GoingBack) -> None:
    save_restore_journal(replace(journal, going_back=going))

"""Brings a restored queue up to date on the primary controller, so that no job runs a second time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...._core import stored
from ...._core.errors import MusterError, some_of
from ...._core.files import make_log_file
from ...._core.hostlist import expand
from ...._drivers.slurm.conffile import SlurmConf
from ...._engine.outcome import Change, Outcome
from ..head import Head
from ..record import Record, load_record
from . import job_state, orders, queue_plan, scheduling, switched_off
from .common import stop
from .queue_plan import Queued
from .switched_off import (
    LAST_RESTORE,
    LAST_RESTORE_FORMAT,
    DatabaseAnswer,
    GoingBack,
    LastRestore,
    RestoreJournal,
    open_restore_journal,
    restore_journal,
    save_restore_journal,
)

_FIELDS = ("JobArrayID", "JobID", "State", "NodeList", "BatchFlag", "SubmitTime", "Dependency", "Reason")
_MAX_JOB_ID = "67043328"
_START_SECONDS = 600
_QUEUE_SECONDS = 60


def read_queue(head: Head) -> list[Queued]:
    queue = []
    for listed, number, state, nodes, batch, submitted, dependency, reason in head.slurm.job_rows(_FIELDS):
        label, _plus, component = listed.partition("+")
        if component in ("", "0"):
            queue.append(
                Queued(
                    label,
                    int(number),
                    state,
                    reason,
                    nodes=tuple(expand(nodes)),
                    is_batch=batch != "0",
                    submitted=int(submitted),
                    dependency="" if dependency == "(null)" else dependency,
                )
            )
    return queue


def note_database(head: Head, answer: DatabaseAnswer) -> None:
    """The first answer stands: a later try may have asked the backup's own dump."""
    with head.locked():
        journal = restore_journal() or RestoreJournal()
        if journal.in_database is None:
            save_restore_journal(replace(journal, in_database=answer))


def settle(head: Head, on_nodes: Sequence[int], nodes_seen: Sequence[str], keeps_history: bool) -> Outcome:
    """Runs slurmctld while no job can start, and leaves it stopped. `on_nodes` are the jobs found on `nodes_seen`."""
    with head.locked():
        outcome = bring_up_to_date(head, open_restore_journal(), on_nodes, nodes_seen, keeps_history)
        scheduling.switch_on(head)
        switched_off.RESTORING.unlink()
    return outcome


def bring_up_to_date(
    head: Head, journal: RestoreJournal, on_nodes: Sequence[int], nodes_seen: Sequence[str], keeps_history: bool
) -> Outcome:
    """The part of `settle` that the way back from an upgrade shares. Scheduling stays switched off."""
    state = head.link.readlink().parent
    conf = head.configuration((load_record(head.link) or Record()).files).conf
    stop(head, ["slurmctld"], journal.playbook)
    next_id = _next_id(journal, on_nodes, int(conf.get("MaxJobId", _MAX_JOB_ID)))
    job_state.raise_next_id(state, next_id)
    try:
        start_controller(head, conf, journal.playbook)
        orders.repeat(head.slurm, journal.orders)
        known = known_statuses(read_queue(head), journal)
        cancelled, held = _update_queue(head, known, next_id, set(on_nodes), set(nodes_seen), journal.playbook)
        if keeps_history:
            await_purge(head)
    finally:
        stop(head, ["slurmctld"], journal.playbook)
    succeeded = [label for label in cancelled if known.get(label) == queue_plan.SUCCEEDED]
    done = LastRestore(journal.replaced, journal.backups_next_id, succeeded)
    stored.save(head.link / LAST_RESTORE, LAST_RESTORE_FORMAT, done)
    return _outcome(next_id, cancelled, held)


def _outcome(next_id: int, cancelled: Sequence[str], held: Sequence[str]) -> Outcome:
    changes, warnings = [Change("go on from", f"job id {next_id}")], []
    if cancelled:
        changes.append(Change("take out of the queue", f"job {some_of(cancelled)}"))
        warnings.append(f"Job {some_of(cancelled, 50)} has ended since the backup, and is taken out of the queue.")
    if held:
        changes.append(Change("hold", f"job {some_of(held)}"))
        warnings.append(
            f"Job {some_of(held, 50)} is held, since it may have run after the backup, or waits for one that has "
            "ended. Its owner can look at its output, and then use `scontrol release` or `scancel`."
        )
    return Outcome(changes, warnings=warnings)


def _next_id(journal: RestoreJournal, on_nodes: Sequence[int], max_job_id: int) -> int:
    in_database = journal.in_database or DatabaseAnswer()
    known = [(journal.next_id or 0) - 1, journal.backups_next_id - 1, in_database.highest_id or 0, *on_nodes]
    # A state that is behind the backup is not the one that carried on from it.
    exact = journal.own_next_id >= max(journal.backups_next_id, 1)
    highest = max((number for number in known if number <= max_job_id), default=0)
    return queue_plan.first_free_id(highest, exact, in_database.highest_id is not None, max_job_id)


def start_controller(head: Head, conf: SlurmConf, playbook: str) -> None:
    log_file = Path(conf.get("SlurmctldLogFile")) if conf.get("SlurmctldLogFile") else None
    if log_file:
        make_log_file(log_file, conf.get("SlurmUser"))
    complaints = head.systemd.complaints_from_now("slurmctld", log_file)
    head.systemd.start("slurmctld")
    if outcome := head.systemd.await_ready("slurmctld", head.slurm.primary_answers, _START_SECONDS):
        raise MusterError(f"slurmctld {outcome}. It said: {complaints()}. Correct that, and run {playbook} again.")


def known_statuses(queue: Sequence[Queued], journal: RestoreJournal) -> dict[str, str]:
    in_database, going = (journal.in_database or DatabaseAnswer()).fates, journal.going_back or GoingBack()
    if going.state_is_current:
        return {job.label: job.status for job in queue}
    if going.doubts_database:
        in_database = {label: status for label, status in in_database.items() if status != queue_plan.WAITING}
    known = queue_plan.merged(in_database, journal.in_queue)
    last = journal.last_restore
    if last.copy == journal.name:
        # These have been in no queue since the copy was made.
        known = {**{job.label: queue_plan.WAITING for job in queue if job.number >= last.dropped_from}, **known}
    return {**known, **dict.fromkeys(last.succeeded, queue_plan.SUCCEEDED)}


def await_purge(head: Head) -> None:
    """At each start, slurmctld tells slurmdbd again of every ended job that it still has."""
    for _poll in head.clock.polls(_QUEUE_SECONDS, longest_pause=2):
        if not any(job.has_ended or job.state == "COMPLETING" for job in read_queue(head)):
            return


def _update_queue(
    head: Head, known: Mapping[str, str], next_id: int, on_nodes: set[int], nodes_seen: set[str], playbook: str
) -> tuple[list[str], list[str]]:
    started = int(head.systemd.unit("slurmctld").started)
    cancelled: dict[str, None] = {}
    held: dict[str, None] = {}
    # A node that registers meanwhile may have a job requeued, so the queue is read again until nothing is left to do.
    for attempt, _poll in enumerate(head.clock.polls(_QUEUE_SECONDS, longest_pause=2)):
        queue = [job for job in read_queue(head) if job.number < next_id or job.submitted < started]
        plan = queue_plan.plan_queue(queue, known, on_nodes, nodes_seen)
        if attempt and not (plan.cancel or plan.hold):
            return list(cancelled), list(held)
        whole = queue_plan.with_whole_arrays(plan, queue)
        complaint = head.slurm.change_jobs(whole.dependencies, whole.never_requeue, whole.hold, whole.cancel)
        cancelled.update(dict.fromkeys(plan.cancel))
        held.update(dict.fromkeys(plan.hold))
    raise MusterError(
        f"Job {some_of([*plan.cancel, *plan.hold])} may have ended since the backup, and would run again. "
        f"Slurm did not cancel or hold it: {complaint or 'it gave no reason'}. Run {playbook} again."
    )

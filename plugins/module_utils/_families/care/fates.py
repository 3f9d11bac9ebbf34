"""What has become of a backup's jobs. One that may have run is never started again, and one that may run is kept."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field

from ..._core.records import dataclass
from ..._engine.care import Entry, JobsHere


@dataclass(frozen=True)
class Evidence:
    last_queue: Sequence[Entry] | None  # of the scheduler that was replaced, if it answered
    on_nodes: Mapping[str, JobsHere]  # by the short name of each node that answered
    ended: Collection[str]  # by the accounting
    began: float  # the restore. A job that was submitted later is none of the backup's


@dataclass(frozen=True)
class Fates:
    ended: list[Entry] = field(default_factory=list)
    requeued: list[Entry] = field(default_factory=list)
    # Held, since they may have run.
    doubtful: list[Entry] = field(default_factory=list)
    # Held, since someone had held them.
    held_since: list[Entry] = field(default_factory=list)


def newer_jobs(
    saved: Iterable[Entry], last_queue: Iterable[Entry] | None, on_nodes: Mapping[str, JobsHere]
) -> list[str]:
    """Those that the restored scheduler would kill, since they started after the backup, or would not know."""
    running = {each.id: each for each in saved if each.hosts}
    whole = {each.job for each in saved}
    known = {(name, host) for each in running.values() for name in (each.id, each.job) for host in each.hosts}
    found = [job for host, here in on_nodes.items() for job in here.running if (job, host) not in known]
    for each in last_queue or ():
        if each.job not in whole or (each.hosts and not _is_same_run(each, running.get(each.id))):
            found.append(each.id)
    return list(dict.fromkeys(found))


def _is_same_run(now: Entry, saved: Entry | None) -> bool:
    """A job that is still on its way to its node may have no start time."""
    return saved is not None and now.hosts == saved.hosts and saved.started in (None, now.started)


def fates_of(queue: Iterable[Entry], evidence: Evidence) -> Fates:
    """`queue` is that of the restored scheduler, read after the nodes were asked."""
    fates, answered = Fates(), evidence.last_queue is not None
    last_jobs = {each.job for each in evidence.last_queue or ()}
    last_running = {each.id for each in evidence.last_queue or () if each.hosts}
    last_waiting = {each.job: each for each in evidence.last_queue or () if not each.hosts}
    on_nodes = {job for here in evidence.on_nodes.values() for job in here.known}
    for entry in queue:
        waits, has_ended = last_waiting.get(entry.job), entry.id in evidence.ended
        if entry.hosts:
            all_asked = all(host in evidence.on_nodes for host in entry.hosts)
            is_gone = all_asked or has_ended or (answered and entry.id not in last_running)
            if not is_gone or not on_nodes.isdisjoint((entry.id, entry.job)):
                continue
            was_requeued = waits and not has_ended and entry.id not in last_running
            (fates.requeued if was_requeued else fates.ended).append(entry)
        elif (entry.submitted or 0) > evidence.began:
            continue
        elif waits and waits.tasks == entry.tasks:
            if waits.is_held and not entry.is_held:
                fates.held_since.append(entry)
        # With no record of its end, an earlier restore may have dropped it.
        elif has_ended and entry.job not in last_jobs:
            fates.ended.append(entry)
        else:
            fates.doubtful.append(entry)
    fates.held_since.extend(each for each in fates.requeued if last_waiting[each.job].is_held)
    return fates

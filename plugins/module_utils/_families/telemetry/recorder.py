"""From snapshots to the history: what changed, by way of the spool, and what slurmdbd can add."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._core.activity import JobRun, NodeSample, Snapshot, Suspension
from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._drivers.slurm.rest import Listing
from .config import Config
from .metrics import shares
from .spool import Spool
from .store import UNKNOWN, Accounted, Batch, Store, opened

_DAY = 86400
# slurmdbd is asked at once after an outage, and else only for runs that began and were requeued between two polls.
POLLS_PER_SWEEP = 10
_SHORTEST_WINDOW, _LONGEST_WINDOW, _WINDOW_GROWTH = 600, 6 * 3600, 60
# Records reach slurmdbd late.
_OVERLAP = 300
_MOST_SECONDS_PER_SWEEP = 5
_SECONDS_BETWEEN_PRUNES = 3600


class Recorder:
    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self.spool = Spool(Path(config.state_folder, "spool"), config.spool_megabytes * 2**20)
        self._known: dict[tuple[str, int], JobRun] | None = None
        self._last_time = 0
        self._pruned: float | None = None

    def record(self, snapshot: Snapshot, moment: int, gap_reason: str = "") -> bool:
        """Spools what is new, and says whether a run has left with no end."""
        known = self._known or {}
        current = {job.key: job for job in snapshot.jobs if job.start_time}
        changed = {key: job for key, job in current.items() if known.get(key) != job}
        gone = [job for key, job in known.items() if key not in current and not job.end_time]
        listed = {job.job_id for job in snapshot.jobs} if gone else set()
        batch = Batch(
            # Two samples with one time would be taken for the same.
            time=moment + 1 if moment == self._last_time else moment,
            totals=_totals(snapshot),
            nodes=[_node_row(node) for node in snapshot.nodes],
            runs=[_run_row(job) for job in changed.values()],
            vanished=[(*job.key, "requeued" if job.job_id in listed else UNKNOWN) for job in gone],
            complete=self._known is None,
            interval=self._config.interval,
            gap_reason=gap_reason or ("The collector was not running." if self._known is None else "A poll was slow."),
            suspensions=_suspension_rows(self._with_suspension(job, moment) for job in changed.values()),
        )
        self.spool.add(batch)
        self._known, self._last_time = current, batch.time
        return bool(gone)

    def _with_suspension(self, job: JobRun, moment: int) -> JobRun:
        """The job with its latest suspension.

        Only Slurm says when it suspended a job. For the others, it is when a poll first saw the change.
        """
        if self._config.scheduler == "slurm":
            return job
        is_suspended, before = job.state == "suspended", (self._known or {}).get(job.key)
        # After a start of the collector, any run may have been resumed unseen.
        if self._known is None or is_suspended != bool(before and before.state == "suspended"):
            return replace(job, suspension=Suspension(moment, None, is_suspended))
        return job

    def flush(self) -> None:
        """Writes the spool to the database, for about half an interval, so that a long backlog delays no sample."""
        deadline = self._clock.monotonic() + self._config.interval / 2
        with opened(self._config, writing=True) as store:
            for path in self.spool.waiting():
                store.write(self.spool.read(path))
                self.spool.remove(path)
                if self._clock.monotonic() > deadline:
                    return
            if self._pruned is None or self._clock.monotonic() - self._pruned > _SECONDS_BETWEEN_PRUNES:
                store.forget_before(int(self._clock.now()) - self._config.retention_days * _DAY)
                self._pruned = self._clock.monotonic()


class Sweep:
    """Reads slurmdbd window by window: up to now, and then back for as long as the history is kept.
    How far it has come is in the history itself, so that a new or restored database is filled too."""

    def __init__(self, config: Config, accounted_jobs: Callable[[int, int], Listing[JobRun]]) -> None:
        self._config, self._accounted_jobs = config, accounted_jobs
        self._polls_to_wait = 0
        self._window = _LONGEST_WINDOW

    def hurry(self) -> None:
        self._polls_to_wait = 0

    def run(self, snapshot: Snapshot, clock: Clock) -> int:
        """Reads slurmdbd if that is due, and gives how many records could not be read.

        Call it once the snapshot is in the database.
        """
        if self._polls_to_wait > 0:
            self._polls_to_wait -= 1
            return 0
        now, skipped = int(clock.now()), 0
        oldest = now - self._config.retention_days * _DAY
        deadline = clock.monotonic() + min(self._config.interval / 4, _MOST_SECONDS_PER_SWEEP)
        # slurmctld still holds records, so the latest window is to be read again.
        has_backlog = bool(snapshot.statistics.get("dbd_agent_queue_size"))
        # slurmctld's record of an ended run is the fuller one.
        ended = {job.key for job in snapshot.jobs if job.end_time}
        with opened(self._config, writing=True) as store:
            reach = store.accounted() or Accounted(now, now)
            reach = replace(reach, is_finished=reach.since <= oldest)
            while True:
                since, until = min(reach.until, now), min(reach.until + self._window, now)
                reach = reach if has_backlog else replace(reach, until=until)
                skipped += self._copy(store, since - _OVERLAP, until, ended, reach)
                if until == now or has_backlog or clock.monotonic() > deadline:
                    break
            while not reach.is_finished:
                since, until = max(reach.since - self._window, oldest), reach.since
                reach = replace(reach, since=since, is_finished=since == oldest)
                skipped += self._copy(store, since, until + 1, ended, reach)
                if clock.monotonic() > deadline:
                    break
        if reach.is_finished and reach.until == now and not has_backlog:
            self._polls_to_wait = POLLS_PER_SWEEP - 1
        return skipped

    def _copy(self, store: Store, since: int, until: int, ended: set[tuple[str, int]], reach: Accounted) -> int:
        try:
            found = self._accounted_jobs(since, until)
        except MusterError:
            # The reply may have been too large, or the window longer than MaxQueryTimeRange.
            self._window = max(self._window // 2, _SHORTEST_WINDOW)
            raise
        self._window = min(self._window + _WINDOW_GROWTH, _LONGEST_WINDOW)
        runs = [job for job in found.items if job.start_time and job.end_time]
        store.write_accounted([_run_row(job) for job in runs if job.key not in ended], _suspension_rows(runs), reach)
        return found.skipped


def _totals(snapshot: Snapshot) -> list[int]:
    nodes = [node for node in snapshot.nodes if node.state != "future"]
    return [
        sum(node.cpus for node in nodes),
        sum(node.allocated_cpus for node in nodes),
        sum(shares(node, node.cpus, node.allocated_cpus, node.withheld_cpus)[2] for node in nodes),
        sum(sum(node.gpus.values()) for node in nodes),
        sum(sum(node.allocated_gpus.values()) for node in nodes),
        *(sum(job.tasks for job in snapshot.jobs if job.state == state) for state in ("pending", "running")),
    ]


def _node_row(node: NodeSample) -> Sequence[Any]:
    memory = (node.memory_bytes, node.allocated_memory_bytes, node.free_memory_bytes)
    return (node.name, node.state, node.reason, node.load, node.cpus, node.allocated_cpus, *memory)


def _run_row(job: JobRun) -> Sequence[Any]:
    texts = (job.state, job.label, job.name, job.user, job.account, job.partition, job.nodes)
    times = (job.eligible_time, job.start_time, job.end_time)
    return (*job.key, *texts, job.cpus, job.memory_bytes, job.gpus, *times, job.exit_code)


def _suspension_rows(jobs: Iterable[JobRun]) -> list[Sequence[Any]]:
    return [(*job.key, at.time, at.seconds, int(at.is_ongoing)) for job in jobs if (at := job.suspension)]

"""One poll after another. A scrape gets what the last one found, and never causes one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..._core.activity import Snapshot
from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._host.tls_files import EXPIRY, EXPIRY_METRIC
from .metrics import cluster_metrics, family
from .recorder import Recorder, Sweep
from .sources import Source

if TYPE_CHECKING:
    from prometheus_client.core import Metric

# After so many intervals with no answer, the cluster's series are withdrawn: old figures would pass for new.
_INTERVALS_UNTIL_STALE = 10


class Collector:
    def __init__(
        self,
        source: Source,
        recorder: Recorder,
        sweep: Sweep | None,
        interval: int,
        clock: Clock,
        log: Callable[[str], object],
    ) -> None:
        self._source, self._recorder, self._sweep = source, recorder, sweep
        self._interval, self._clock, self._log = interval, clock, log
        self._metrics: list[Metric] = []
        self._read_at = clock.monotonic()
        self._poll_seconds = 0.0
        self._polls = 0
        self._gap_reason = ""
        parts = ["scheduler", "spool", "database", *(["accounting"] if sweep else [])]
        # Every key is there from the start, since a scrape reads these from another thread.
        self._faults: dict[str, str | None] = dict.fromkeys(parts)
        self._errors = Counter(dict.fromkeys(parts, 0))
        self._skipped = Counter(node=0, job=0)

    def run(self) -> None:
        while True:
            started = self._clock.monotonic()
            self.poll()
            self._clock.sleep(self._interval - (self._clock.monotonic() - started) % self._interval)

    def poll(self) -> None:
        started, snapshot = self._clock.monotonic(), None
        with self._recording_faults("scheduler"):
            snapshot = self._source.read()
            self._metrics, self._read_at = cluster_metrics(snapshot, self._clock.now()), self._clock.monotonic()
            self._skipped.update(snapshot.skipped)
        if snapshot:
            self._record(snapshot, int(self._clock.now()))
        if fault := self._faults["scheduler"] or self._faults["spool"]:
            self._gap_reason = self._gap_reason or fault
            if self._sweep:
                self._sweep.hurry()
        with self._recording_faults("database"):
            self._recorder.flush()
        # A batch that still waits would overwrite what slurmdbd says with something older.
        is_written = not (self._faults["spool"] or self._faults["database"] or self._recorder.spool.size)
        if snapshot and self._sweep and is_written:
            with self._recording_faults("accounting"):
                self._skipped["job"] += self._sweep.run(snapshot, self._clock)
        self._polls, self._poll_seconds = self._polls + 1, self._clock.monotonic() - started

    def failing_parts(self) -> list[str] | None:
        """None until the first poll has ended."""
        return [part for part, fault in self._faults.items() if fault] if self._polls else None

    def collect(self) -> Iterator[Metric]:
        """What prometheus_client calls for a scrape."""
        age, link = self._clock.monotonic() - self._read_at, self._source.link
        if age < _INTERVALS_UNTIL_STALE * self._interval or not self._faults["scheduler"]:
            yield from self._metrics
        up = {(part,): int(not fault) for part, fault in self._faults.items() if fault is not None}
        yield family("collector_up", "Whether the last use of each part worked", ("part",), up)
        errors = {(part,): count for part, count in self._errors.items()}
        yield family("collector_errors_total", "Failures of each part", ("part",), errors)
        skipped = {(kind,): count for kind, count in self._skipped.items()}
        yield family("collector_skipped_records_total", "Records that could not be read", ("kind",), skipped)
        for name, meaning, number in (
            ("polls_total", "Polls, whether they worked or not", self._polls),
            ("poll_duration_seconds", "Length of the last poll", self._poll_seconds),
            ("interval_seconds", "Time between polls", self._interval),
            ("data_age_seconds", "Time since the scheduler was last read, or else since the start", age),
            ("spool_bytes", "Samples that wait for the database", self._recorder.spool.size),
            ("token_expiry_timestamp_seconds", "When the token for slurmrestd expires", link.token_expires),
        ):
            if number is not None:
                yield family(f"collector_{name}", meaning, (), {(): number})
        if link.api_version:
            yield family(
                "collector_api_info", "The version of slurmrestd's API", ("version",), {(link.api_version,): 1}
            )
        if ends := re.findall(rf"(?m)^{EXPIRY_METRIC} ([0-9]+)$", read_text(EXPIRY) or ""):
            yield family(
                EXPIRY_METRIC.removeprefix("muster_"), "When this host's certificate ends", (), {(): int(ends[0])}
            )
        controllers = {(host,): int(answers) for host, answers in link.controllers.items()}
        yield family("controller_up", "Whether the scheduler's daemon answers", ("host",), controllers)

    def _record(self, snapshot: Snapshot, moment: int) -> None:
        with self._recording_faults("spool"):
            has_vanished_runs = self._recorder.record(snapshot, moment, self._gap_reason)
            self._gap_reason = ""
            if self._sweep and has_vanished_runs:
                self._sweep.hurry()

    @contextmanager
    def _recording_faults(self, part: str) -> Iterator[None]:
        """Logs and counts a part's failure, so that it stops no other part."""
        try:
            yield
        except (MusterError, OSError) as error:
            self._errors[part] += 1
            self._faults[part] = str(error) or repr(error)
            self._log(f"error: {part}: {error}")
        else:
            if self._faults[part]:
                self._log(f"{part}: works again")
            self._faults[part] = ""

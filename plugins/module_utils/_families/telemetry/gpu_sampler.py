"""Measures a node's GPUs for Prometheus, and notes on each job what it makes of those that it has."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._core.records import dataclass
from ..._drivers.nvml import Card
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.gpu_use import MOST_NODES, GpuUse, indexes_on, uses_in, with_use
from ..._host.textfile import Figure
from ..slurm.hardware import gpus_in

# A job is written to after 1, 2, 4 and so on samples, and then after each so many.
_SAMPLES_PER_NOTE = 32


@dataclass
class _Job:
    label: str = ""
    user: str = ""
    uuids: Collection[str] = ()
    is_noted: bool = False
    use: GpuUse | None = None


class Sampler:
    def __init__(self, slurm: Slurm, node: str, in_driver_order: bool) -> None:
        """Slurm counts GPUs by their device files, and with AutoDetect as the driver does."""
        self._slurm, self._node, self._in_driver_order = slurm, node, in_driver_order
        self._jobs: dict[int, _Job] = {}

    def sample(self, found: Sequence[Card | None], job_ids: Collection[int]) -> list[Figure]:
        """`job_ids` have a step here. Where Slurm does not answer, the cards are measured all the same."""
        cards = [card for card in found if card]
        figures: list[Figure] = [("gpus_answer", {}, int(bool(cards) and len(cards) == len(found)))]
        figures += [figure for card in cards for figure in _figures_of(card)]
        self._jobs = {number: job for number, job in self._jobs.items() if number in job_ids}
        with suppress(MusterError):
            for number in sorted(set(job_ids) - self._jobs.keys()) if cards else ():
                # One that does not run yet is asked for again.
                if shown := self._shown(number):
                    self._jobs[number] = self._meet(shown, cards)
        due = {number: job for number, job in self._jobs.items() if self._add_sample(job, cards)}
        with suppress(MusterError):
            for number, job in due.items():
                self._note(number, job)
        for job in self._jobs.values():
            figures += [("gpu_job", {"uuid": uuid, "job_id": job.label, "user": job.user}, 1) for uuid in job.uuids]
        return figures

    def _shown(self, number: int) -> dict[str, str] | None:
        fields = ("JobID", "JobArrayID", "UserName", "NodeList", "admin_comment")
        try:
            rows = self._slurm.job_fields(fields, f"--jobs={number}", "--states=RUNNING,SUSPENDED")
        except MusterError as fault:
            if "Invalid job id" not in str(fault):
                raise
            return None
        # The id of an array's last task names the whole array.
        return next((row for row in rows if row["JobID"] == str(number)), None)

    def _meet(self, shown: Mapping[str, str], cards: Sequence[Card]) -> _Job:
        label = shown["JobArrayID"]
        indexes = indexes_on(self._node, self._slurm.printed("scontrol", "--details", "show", "job", label))
        # With MIG, a lost card or one that Slurm is not given, an index cannot be told from a card.
        if not indexes or gpus_in(self._slurm.node(self._node).gres) != len(cards):
            return _Job()
        ordered = cards if self._in_driver_order else sorted(cards, key=lambda card: card.minor or 0)
        # What was noted before this service was restarted counts on.
        earlier = next((use for use in uses_in(shown["admin_comment"]) if use.node == self._node), None)
        is_noted = self._node in expand(shown["NodeList"])[:MOST_NODES]
        uuids = [card.uuid for index, card in enumerate(ordered) if index in indexes]
        return _Job(label, shown["UserName"], uuids, is_noted, earlier)

    def _add_sample(self, job: _Job, cards: Sequence[Card]) -> bool:
        """Whether a note is due."""
        own = [card for card in cards if card.uuid in job.uuids and card.percent is not None]
        if not own or len(own) < len(job.uuids):
            return False
        old = job.use or GpuUse(self._node, len(own), 0, 0, 0, 0)
        count, percent = old.samples + 1, sum(card.percent or 0 for card in own) / len(own)
        memories = [((card.used_bytes or 0) >> 20, (card.total_bytes or 0) >> 20) for card in own]
        mean = old.mean_percent + (percent - old.mean_percent) / count
        job.use = GpuUse(self._node, len(own), mean, *max((old.peak_mb, old.total_mb), *memories), count)
        return job.is_noted and (count & (count - 1) == 0 or count % _SAMPLES_PER_NOTE == 0)

    def _note(self, number: int, job: _Job) -> None:
        if job.use and (shown := self._shown(number)):
            comment = with_use(shown["admin_comment"].replace("(null)", ""), job.use)
            self._slurm.printed("scontrol", "update", f"JobId={job.label}", f"AdminComment={comment}")


def _figures_of(card: Card) -> Iterator[Figure]:
    measured = {
        "utilization_ratio": None if card.percent is None else card.percent / 100,
        "memory_used_bytes": card.used_bytes,
        "memory_total_bytes": card.total_bytes,
        "temperature_celsius": card.celsius,
        "slowdown_celsius": card.slowdown_celsius,
        "uncorrected_errors": card.uncorrected_errors,
    }
    yield from ((f"gpu_{name}", {"uuid": card.uuid}, value) for name, value in measured.items() if value is not None)

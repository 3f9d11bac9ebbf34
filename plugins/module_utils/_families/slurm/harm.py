"""What our own checks of a change are made of: a hazard, and the harm that it would do to the queue as it is now."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING

from ..._core.errors import MusterError, some_of
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.commitments import Reservation
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.replies import Job, NodeStatus
from .rehearsal.findings import AffectedJob

if TYPE_CHECKING:
    from ..._drivers.slurm.demands import Demand

DRAIN_IT = "Drain the node, and run again when it is empty."


class Queue:
    """What slurmctld holds now. Each part is asked for when it is first needed."""

    def __init__(self, slurm: Slurm) -> None:
        self.slurm = slurm

    @cached_property
    def jobs(self) -> list[Job]:
        return self.slurm.jobs()

    @cached_property
    def reservations(self) -> list[Reservation]:
        return self.slurm.reservations()

    @cached_property
    def nodes(self) -> list[NodeStatus]:
        return self.slurm.nodes()

    @cached_property
    def demands(self) -> dict[int, Demand]:
        from ..._drivers.slurm.demands import demands

        return demands(self.slurm)

    @cached_property
    def silent_nodes(self) -> set[str]:
        return {node.name for node in self.nodes if not node.responding}


@dataclass(frozen=True)
class Harm:
    words: str  # they follow "would"
    jobs: list[AffectedJob] = field(default_factory=list)
    only_strands: bool = False  # it ends no running job, and takes no reservation or node away


@dataclass(frozen=True)
class Hazard:
    change: str
    harm: Callable[[Queue], Harm | None]  # what it would do to that queue, if anything
    way_through: str
    partitions: tuple[str, ...] = ()  # where a job that it would end could be submitted


@dataclass(frozen=True)
class Objection:
    """A hazard that would do harm now."""

    change: str
    harm: Harm
    way_through: str

    @property
    def refusal(self) -> str:
        return f"Refused: {self.change} would {self.harm.words}. The configuration is unchanged. {self.way_through}"


def objections(found: Sequence[Hazard], queue: Queue) -> list[Objection]:
    return [Objection(each.change, harm, each.way_through) for each in found if (harm := each.harm(queue))]


def check_harmless(found: Sequence[Hazard], queue: Queue, *, allow_stranding: bool = False) -> None:
    for objection in objections(found, queue):
        if not (allow_stranding and objection.harm.only_strands):
            raise MusterError(objection.refusal)


def ended(jobs: Iterable[Job]) -> list[AffectedJob]:
    return [AffectedJob(job.label, job.user, job.name, "ends" if job.nodes else "vanishes") for job in jobs]


def stranded(jobs: Iterable[Job], reason: str) -> list[AffectedJob]:
    return [AffectedJob(job.label, job.user, job.name, "waits", reason) for job in jobs]


def ending(jobs: Iterable[Job], why: str = "") -> Harm | None:
    lost = ended(jobs)
    words = f"end job {some_of(job.label for job in lost)}{why and f', {why}'}"
    return Harm(words, lost, only_strands=all(job.fate == "vanishes" for job in lost)) if lost else None


def ends_jobs_that(ends: Callable[[Job], bool], why: str = "") -> Callable[[Queue], Harm | None]:
    return lambda queue: ending(filter(ends, queue.jobs), why)


def ends_jobs_using(
    names: Collection[str], used_by: Callable[[Job], Collection[str]], why: str = ""
) -> Callable[[Queue], Harm | None]:
    lost = frozenset(names)
    return ends_jobs_that(lambda job: not lost.isdisjoint(used_by(job)), why)


def ends_jobs_on(nodes: Collection[str], why: str = "") -> Callable[[Queue], Harm | None]:
    return ends_jobs_using(nodes, lambda job: job.nodes, why)


def changing(key: str, old: SlurmConf, new: SlurmConf) -> str:
    return f"changing {key} from {old.get(key, 'its default')} to {new.get(key, 'its default')}"


def has_word(conf: SlurmConf, key: str, word: str) -> bool:
    return word.lower() in conf.get(key).lower().split(",")


def is_yes(text: str) -> bool:
    return text.lower() in ("yes", "true", "up", "1")


def number(text: str, default: int) -> float:
    """A setting as a number. Other text gives the default, since Slurm's own check of the syntax refuses it."""
    if text.upper() in ("UNLIMITED", "INFINITE"):
        return math.inf
    digits = text.rstrip("kK")
    return int(digits) * (1 if digits == text else 1024) if digits.isdecimal() else default

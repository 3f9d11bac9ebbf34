"""What a cluster is doing at one moment, in one shape for every scheduler."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container
from dataclasses import field, replace

from .records import dataclass

TROUBLE_STATES = ("draining", "drained", "down")
# A sound node that has no job, and that an ordinary job cannot get.
CLOSED_STATES = ("maint", "reserved", "planned", "completing", "reboot", "blocked")
NODE_STATES = ("idle", "mixed", "allocated", *TROUBLE_STATES, *CLOSED_STATES, "powered_down", "future")
# Any other state of a job says how it ended.
OPEN_JOB_STATES = ("pending", "running", "suspended", "completing")
MAINTENANCE, ADMIN = "maintenance", "admin"
# A scheduler's own reasons, and those of health checks. Any other is taken for an admin's.
_FAULT = re.compile(
    r"(?i)health|^NHC|^muster: (not ready|failed verify)|^not responding|unexpectedly rebooted|^low |^gres/"
    r"|(prolog|epilog) (error|fail)|kill task failed|batch job complete failure|duplicate jobid|spooldir is full"
    r"|resumetimeout|reboot timed out|offlined by hook|^node down"
)


@dataclass(frozen=True)
class NodeSample:
    name: str
    state: str
    reason: str = ""
    partitions: tuple[str, ...] = ()
    cpus: int = 0
    allocated_cpus: int = 0
    memory_bytes: int = 0
    allocated_memory_bytes: int = 0
    free_memory_bytes: int | None = None
    load: float | None = None
    gpus: dict[str, int] = field(default_factory=dict)  # by type, which may be empty
    allocated_gpus: dict[str, int] = field(default_factory=dict)
    is_closed: bool = False  # to ordinary jobs, also where its state says only how busy it is
    closed_partitions: tuple[str, ...] = ()
    withheld_cpus: int = 0  # that no job has, and no ordinary job can get
    withheld_memory_bytes: int = 0
    # Why its being out of use is no news to anyone: MAINTENANCE, ADMIN or nothing.
    attended: str = ""

    @property
    def takes_jobs(self) -> bool:
        return not self.is_closed and self.state not in (*TROUBLE_STATES, "future")

    def closed(self, state: str = "blocked") -> NodeSample:
        """This node as closed to ordinary jobs. An idle one gets `state`, and any other keeps its own."""
        return replace(self, state=state if self.state == "idle" else self.state, is_closed=True)

    def with_closed_partitions(self, closed: Container[str]) -> NodeSample:
        """This node, with those of its partitions that are closed. If all are, the node is closed too."""
        own = tuple(name for name in self.partitions if name in closed)
        node = replace(self, closed_partitions=own) if own else self
        return node.closed() if own == self.partitions else node


@dataclass(frozen=True)
class Suspension:
    """How long a run had been suspended in all at one time, and whether it was from then on."""

    time: int
    seconds: int | None  # None where the scheduler keeps no count
    is_ongoing: bool


@dataclass(frozen=True)
class JobRun:
    """One run of a job. A requeue keeps the id and ids get reused, so a run is known by its id and its submit time."""

    job_id: str
    submit_time: int
    state: str
    label: str = ""  # as users know it, such as 7_3 for a task of an array
    name: str = ""
    user: str = ""
    account: str = ""
    partition: str = ""  # a pending job may name several, with commas
    reason: str = ""
    tasks: int = 1
    nodes: str = ""  # a host list
    cpus: int = 0
    memory_bytes: int = 0
    gpus: int = 0
    eligible_time: int | None = None
    start_time: int | None = None
    end_time: int | None = None
    exit_code: int | None = None
    suspension: Suspension | None = None  # the latest

    @property
    def key(self) -> tuple[str, int]:
        return self.job_id, self.submit_time


@dataclass(frozen=True)
class Snapshot:
    nodes: list[NodeSample]
    jobs: list[JobRun]
    statistics: dict[str, int] = field(default_factory=dict)  # Slurm's own, by its names
    skipped: Counter[str] = field(default_factory=Counter)  # odd records, by kind


def node_state(*, down: bool, held: bool, cpus: int, allocated_cpus: int) -> str:
    if down:
        return "down"
    if held:
        return "draining" if allocated_cpus else "drained"
    if not allocated_cpus:
        return "idle"
    return "mixed" if allocated_cpus < cpus else "allocated"


def attendance(reason: str) -> str:
    """For a node that was taken out of use with that reason."""
    return ADMIN if reason and not _FAULT.search(reason) else ""


def count_tasks(tasks: str) -> int:
    """The number of tasks in an array such as 1,4-10:2%3, where the last number only limits how many run at once."""
    spans = re.findall(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?", tasks.partition("%")[0])
    return sum(len(range(int(low), int(high or low) + 1, int(step or 1) or 1)) for low, high, step in spans) or 1

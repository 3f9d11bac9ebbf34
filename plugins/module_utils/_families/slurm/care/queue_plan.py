"""What has become of a backup's jobs since, and what the restored queue must therefore do with each.

A job is known by its label: 7, or 7_3 for an array's task. A heterogeneous job goes by its first component.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field, replace

from ...._core.records import dataclass

WAITING, HELD, STARTED, SUCCEEDED, FAILED = "waiting", "held", "started", "succeeded", "failed"
_ENDED = (SUCCEEDED, FAILED)
# By the number that the database stores, which is the position here.
_STATES = (
    *("PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED"),
    *("TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"),
)
_NO_TASK = 0xFFFFFFFE
_REQUEUED, _RESIZED = 0x400, 0x2000
# Ids that are skipped where only the database, or nothing, says how many were given out.
_GAP_WITH_DATABASE, _GAP_WITHOUT = 10_000, 1_000_000


@dataclass(frozen=True)
class Queued:
    """A job as slurmctld has it."""

    label: str
    id: int = 0
    state: str = "PENDING"
    reason: str = ""
    nodes: tuple[str, ...] = ()
    is_batch: bool = True
    submitted: int = 0
    dependency: str = ""

    @property
    def number(self) -> int:
        """Its own id, or its array's."""
        return int(self.label.partition("_")[0])

    @property
    def status(self) -> str:
        if self.state == "PENDING":
            return HELD if self.reason.startswith("JobHeld") else WAITING
        return _status_of(self.state)

    @property
    def has_ended(self) -> bool:
        return self.status in _ENDED


@dataclass
class QueuePlan:
    """What to do with which jobs, by their labels."""

    cancel: list[str] = field(default_factory=list)
    hold: list[str] = field(default_factory=list)
    never_requeue: list[str] = field(default_factory=list)
    dependencies: dict[str, str] = field(default_factory=dict)


def statuses_in_database(rows: Iterable[Sequence[str]]) -> dict[str, str]:
    """Rows are oldest first: the job, its array, its task, the mask of tasks that have no row yet, and the state."""
    of_arrays, own = {}, {}
    for job, array, task, mask, state in rows:
        number = int(state)
        known = (number & 0xFF) < len(_STATES) and not number & (_REQUEUED | _RESIZED)
        name = _STATES[number & 0xFF] if known else "RUNNING"
        status = WAITING if name == "PENDING" else _status_of(name)
        if array == "0":
            own[job] = status
        elif int(task) < _NO_TASK:
            own[f"{array}_{task}"] = status
        elif mask.startswith("0x"):
            bits = reversed(bin(int(mask, 16)))
            of_arrays.update({f"{array}_{index}": status for index, bit in enumerate(bits) if bit == "1"})
    return {**of_arrays, **own}


def merged(in_database: Mapping[str, str], in_queue: Mapping[str, str]) -> dict[str, str]:
    """The database may lag behind the last queue, and may also have heard of an end just after it."""
    later = {
        label: status for label, status in in_database.items() if status in _ENDED and in_queue.get(label) == STARTED
    }
    return {**in_database, **in_queue, **later}


def plan_queue(
    queue: Sequence[Queued], statuses: Mapping[str, str], on_nodes: Collection[int], nodes_seen: Collection[str]
) -> QueuePlan:
    """A job runs again only if something says that it still waits. `on_nodes` are the jobs found on `nodes_seen`."""
    plan = QueuePlan()
    for job in queue:
        status = statuses.get(job.label)
        if job.has_ended:
            continue
        if job.status == STARTED:
            if job.id in on_nodes or job.state == "COMPLETING":
                continue
            gone = job.is_batch and job.state != "CONFIGURING" and all(name in nodes_seen for name in job.nodes)
            if status in _ENDED or (gone and status not in (WAITING, HELD)):
                plan.cancel.append(job.label)
            elif job.is_batch and status != WAITING:
                plan.never_requeue.append(job.label)
        elif status in _ENDED:
            plan.cancel.append(job.label)
        elif job.status == WAITING and job.is_batch and (status != WAITING or job.id in on_nodes):
            plan.hold.append(job.label)
    _protect_dependants(queue, statuses, plan)
    return plan


def with_whole_arrays(plan: QueuePlan, queue: Sequence[Queued]) -> QueuePlan:
    """Slurm makes a job of each task that is changed by itself, and those count toward MaxJobCount."""
    arrays: dict[str, set[str]] = {}
    cancelled = set(plan.cancel)
    for job in queue:
        if "_" in job.label and not job.has_ended and job.label not in cancelled:
            arrays.setdefault(str(job.number), set()).add(job.label)
    hold, dependencies = set(plan.hold), dict(plan.dependencies)
    for array, tasks in arrays.items():
        if tasks <= hold:
            hold = (hold - tasks) | {array}
        if tasks <= dependencies.keys() and len({dependencies[task] for task in tasks}) == 1:
            dependencies[array] = {dependencies.pop(task) for task in tasks}.pop()
    return replace(plan, hold=sorted(hold), dependencies=dependencies)


def first_free_id(highest_known: int, exact: bool, has_database: bool, max_job_id: int) -> int:
    """`exact` is for a number from slurmctld's own last state. It ignores a number above MaxJobId."""
    free = min(highest_known + 1, max_job_id)
    if exact:
        return free
    gap = _GAP_WITH_DATABASE if has_database else _GAP_WITHOUT
    return free + min(gap, (max_job_id - free) // 2)


def _status_of(state: str) -> str:
    if state == "COMPLETED":
        return SUCCEEDED
    return FAILED if state in _STATES[4:] else STARTED


def _protect_dependants(queue: Sequence[Queued], statuses: Mapping[str, str], plan: QueuePlan) -> None:
    """Slurm takes a cancelled job for one that failed. That would strand afterok, and set off afternotok."""
    cancelled, held = set(plan.cancel), set(plan.hold)
    members: dict[str, list[str]] = {}
    for job in queue:
        for name in dict.fromkeys([job.label, str(job.number), f"{job.number}_*"]):
            members.setdefault(name, []).append(job.label)
    for job in queue:
        if job.state != "PENDING" or job.label in cancelled or not job.dependency:
            continue
        terms = re.split("[,?]", re.sub(r"\(\w+\)", "", job.dependency))
        kept = _terms_to_keep(job, terms, members, cancelled, statuses)
        if kept == terms:
            continue
        if kept is not None and "?" not in job.dependency:
            plan.dependencies[job.label] = ",".join(kept)
        elif job.status == WAITING and job.label not in held:
            plan.hold.append(job.label)


def _terms_to_keep(
    job: Queued,
    terms: Sequence[str],
    members: Mapping[str, list[str]],
    cancelled: Collection[str],
    statuses: Mapping[str, str],
) -> list[str] | None:
    """The job's dependency without the jobs that have succeeded. None if it cannot be put right."""
    kept = []
    for term in terms:
        kind, _colon, target = term.partition(":")
        if kind == "aftercorr":
            target = f"{target.partition('_')[0]}_{job.label.partition('_')[2]}"
        awaited = members.get(target, [])
        misread = [label for label in awaited if label in cancelled and statuses.get(label) != FAILED]
        if not misread or kind not in ("afterok", "aftercorr", "afternotok"):
            kept.append(term)
        elif kind == "afternotok" or any(statuses.get(label) != SUCCEEDED for label in misread):
            return None
        else:
            kept += [f"afterok:{label}" for label in awaited if label not in misread]
    return kept

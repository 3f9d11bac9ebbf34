"""What has become of a backup's jobs since, and what the restored queue must therefore do with each.

A job is known by its label: 7, or 7_3 for an array's task. A heterogeneous job goes by its first component.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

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
    def family(self) -> int:
        return int(self.label.partition("_")[0])

    @property
    def fate(self) -> str:
        if self.state == "PENDING":
            return HELD if self.reason.startswith("JobHeld") else WAITING
        return _fate_of(self.state)

    @property
    def has_ended(self) -> bool:
        return self.fate in _ENDED


@dataclass
class Verdict:
    cancel: list[str] = field(default_factory=list)
    hold: list[str] = field(default_factory=list)
    never_requeue: list[str] = field(default_factory=list)
    dependencies: dict[str, str] = field(default_factory=dict)


def fates_in_database(rows: Iterable[Sequence[str]]) -> dict[str, str]:
    """Rows are oldest first: the job, its array, its task, the mask of tasks that have no row yet, and the state."""
    of_arrays, own = {}, {}
    for job, array, task, mask, state in rows:
        number = int(state)
        known = (number & 0xFF) < len(_STATES) and not number & (_REQUEUED | _RESIZED)
        name = _STATES[number & 0xFF] if known else "RUNNING"
        fate = WAITING if name == "PENDING" else _fate_of(name)
        if array == "0":
            own[job] = fate
        elif int(task) < _NO_TASK:
            own[f"{array}_{task}"] = fate
        elif mask.startswith("0x"):
            bits = reversed(bin(int(mask, 16)))
            of_arrays.update({f"{array}_{index}": fate for index, bit in enumerate(bits) if bit == "1"})
    return {**of_arrays, **own}


def merged(in_database: Mapping[str, str], in_queue: Mapping[str, str]) -> dict[str, str]:
    """The database may lag behind the last queue, and may also have heard of an end just after it."""
    later = {label: fate for label, fate in in_database.items() if fate in _ENDED and in_queue.get(label) == STARTED}
    return {**in_database, **in_queue, **later}


def judge(
    queue: Sequence[Queued], fates: Mapping[str, str], on_nodes: Collection[int], nodes_seen: Collection[str]
) -> Verdict:
    """A job runs again only if something says that it still waits. `on_nodes` are the jobs found on `nodes_seen`."""
    verdict = Verdict()
    for job in queue:
        fate = fates.get(job.label)
        if job.has_ended:
            continue
        if job.fate == STARTED:
            if job.id in on_nodes or job.state == "COMPLETING":
                continue
            gone = job.is_batch and job.state != "CONFIGURING" and all(name in nodes_seen for name in job.nodes)
            if fate in _ENDED or (gone and fate not in (WAITING, HELD)):
                verdict.cancel.append(job.label)
            elif job.is_batch and fate != WAITING:
                verdict.never_requeue.append(job.label)
        elif fate in _ENDED:
            verdict.cancel.append(job.label)
        elif job.fate == WAITING and job.is_batch and (fate != WAITING or job.id in on_nodes):
            verdict.hold.append(job.label)
    _spare_dependants(queue, fates, verdict)
    return verdict


def with_whole_arrays(verdict: Verdict, queue: Sequence[Queued]) -> Verdict:
    """Slurm makes a job of each task that is changed by itself, and those count toward MaxJobCount."""
    arrays: dict[str, set[str]] = {}
    cancelled = set(verdict.cancel)
    for job in queue:
        if "_" in job.label and not job.has_ended and job.label not in cancelled:
            arrays.setdefault(str(job.family), set()).add(job.label)
    hold, dependencies = set(verdict.hold), dict(verdict.dependencies)
    for array, tasks in arrays.items():
        if tasks <= hold:
            hold = (hold - tasks) | {array}
        if tasks <= dependencies.keys() and len({dependencies[task] for task in tasks}) == 1:
            dependencies[array] = {dependencies.pop(task) for task in tasks}.pop()
    return replace(verdict, hold=sorted(hold), dependencies=dependencies)


def first_free_id(highest_known: int, exact: bool, has_database: bool, max_job_id: int) -> int:
    """`exact` is for a number from slurmctld's own last state. It ignores a number above MaxJobId."""
    gap = 0 if exact else _GAP_WITH_DATABASE if has_database else _GAP_WITHOUT
    free = min(highest_known + 1, max_job_id)
    return free + min(gap, (max_job_id - free) // 2)


def _fate_of(state: str) -> str:
    if state == "COMPLETED":
        return SUCCEEDED
    return FAILED if state in _STATES[4:] else STARTED


def _spare_dependants(queue: Sequence[Queued], fates: Mapping[str, str], verdict: Verdict) -> None:
    """Slurm takes a cancelled job for one that failed. That would strand afterok, and set off afternotok."""
    cancelled, held = set(verdict.cancel), set(verdict.hold)
    members: dict[str, list[str]] = {}
    for job in queue:
        for name in dict.fromkeys([job.label, str(job.family), f"{job.family}_*"]):
            members.setdefault(name, []).append(job.label)
    for job in queue:
        if job.state != "PENDING" or job.label in cancelled or not job.dependency:
            continue
        terms = re.split("[,?]", re.sub(r"\(\w+\)", "", job.dependency))
        kept, unclear = [], False
        for term in terms:
            kind, _colon, target = term.partition(":")
            if kind == "aftercorr":
                target = f"{target.partition('_')[0]}_{job.label.partition('_')[2]}"
            awaited = members.get(target, [])
            misread = [label for label in awaited if label in cancelled and fates.get(label) != FAILED]
            if not misread or kind not in ("afterok", "aftercorr", "afternotok"):
                kept.append(term)
            elif kind == "afternotok" or any(fates.get(label) != SUCCEEDED for label in misread):
                kept.append(term)
                unclear = True
            else:
                kept += [f"afterok:{label}" for label in awaited if label not in misread]
        if unclear or (kept != terms and "?" in job.dependency):
            verdict.hold += [job.label] if job.fate == WAITING and job.label not in held else []
        elif kept != terms:
            verdict.dependencies[job.label] = ",".join(kept)

"""Has a shadow's own scheduler say which queued jobs could never start.

The jobs are released, and the nodes that are away come back. Most jobs then start, or wait only for busy nodes. One
job can still hide another's reason, by using up a limit or blocking a partition. That one is tried again on an empty
cluster, where nothing but the configuration stands in its way.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import field
from pathlib import Path

from ...._core.batches import batched
from ...._core.clock import Clock
from ...._core.errors import MusterError
from ...._core.records import dataclass
from ...._drivers.slurm.replies import NodeStatus
from ..shadow.daemons import QUICK_POLL, Shadow
from .queue import QUEUED, Entry

_LOG = Path("/tmp/scheduler.log")
_ROUNDS, _PASS_SECONDS = 5, 60
_PASS = "Running job scheduler"
_JOBS_PER_COMMAND = 500
_IN_USE = ("IDLE", "MIXED", "ALLOCATED")
SETTINGS = {"SlurmSchedLogFile": str(_LOG), "SlurmSchedLogLevel": "1", "CompleteWait": "0"}
PARAMETERS = (
    *("sched_interval=1", "batch_sched_delay=0", "sched_min_interval=0", "bf_interval=-1", "max_rpc_cnt=0"),
    *("default_queue_depth=2000000000", "partition_job_depth=0", "sched_max_job_start=0", "max_sched_time=30"),
    # No job is important enough to keep its partition's other jobs from being looked at.
    *("build_queue_timeout=30000000", "bf_min_prio_reserve=4294967290"),
)
_FOR_GOOD = re.compile(
    r"Partition|BadConstraints|MaxMemPerLimit|Invalid|QOSMin|Reservation(Deleted|Invalid)"
    r"|.*(PerJob|NotAllowed|not permitted|not in group)"
)
# Its nodes exist and would do, but are promised to a reservation for now.
_RESERVED = re.compile(r"ReqNodeNotAvail, (May be r|R)eserved")
_TOO_FEW_NODES = "Nodes required for job are"
# The scheduler has not looked at the job, or not as far as the nodes.
_NO_VERDICT = re.compile(rf"None|Priority|Dependency|Reservation$|Cleaning|{_RESERVED.pattern}")
_HELD = re.compile(r"(?i)held|hold")
_JOB = r"JobId=(\d+)(?:[_+][\d*]+(?:\((\d+)\))?)?"
_STARTED = re.compile(rf"Allocate {_JOB} NodeList")
_TRIED = re.compile(rf"{_JOB}\. State=PENDING\. Reason=Resources\. Priority=\d+\. Partition=")
_MISFIT = re.compile(
    rf"{_JOB} (?:never runnable|requirements in)|No nodes satisfy requirements for {_JOB}|job (\d+) wants more \S+ lic"
)


@dataclass
class Verdicts:
    stuck: dict[int, str] = field(default_factory=dict)  # Slurm's reason, by job id
    unjudged: list[Entry] = field(default_factory=list)


def is_for_good(reason: str) -> bool:
    return bool(_FOR_GOOD.match(reason))


def lacks_working_nodes(reason: str) -> bool:
    return reason.startswith((_TOO_FEW_NODES, "ReqNodeNotAvail"))


class Scheduler:
    """Its first pass may take seconds to come, so make it early and call `verdicts` late."""

    def __init__(self, copy: Shadow, clock: Clock, jobs: Collection[Entry], nodes: Collection[NodeStatus]) -> None:
        self._copy, self._clock, self._nodes = copy, clock, [node.name for node in nodes]
        self._open = {job.id: job for job in jobs}
        # Only backfill starts one of these. The main scheduler closes the partition behind it.
        self._cancel({int(job.shown["HetJobID"]) for job in jobs if job.is_heterogeneous})
        jobs = [job for job in jobs if not job.is_heterogeneous]
        self._scontrol((job for job in jobs if job.is_array), "update", "ArrayTaskThrottle=1")
        self._scontrol((job for job in jobs if job.waits_its_turn), "update", "Dependency=", "StartTime=now")
        self._scontrol((job for job in jobs if job.is_held), "release")
        self._free([node.name for node in nodes if node.flags or node.state not in _IN_USE])

    def verdicts(self, job_ids: Collection[int]) -> Verdicts:
        self._open = {number: job for number, job in self._open.items() if number in job_ids}
        found = Verdicts()
        for rounds_left in reversed(range(_ROUNDS if self._open else 0)):
            self._await_pass()
            # squeue is answered once the pass has ended.
            shown = self._copy.slurm.job_fields(("JobID", "State", "Reason"))
            queued = {int(each["JobID"]): each for each in shown if each["State"] in QUEUED}
            # The jobs that ran have been requeued, and sit out for minutes.
            queued = {number: each for number, each in queued.items() if each["Reason"] != "BeginTime"}
            self._settle(queued, found)
            if not (self._open and rounds_left):
                break
            self._cancel(number for number in queued if number not in self._open)
            self._free(self._nodes)
        found.unjudged += self._open.values()
        return found

    def _settle(self, queued: Mapping[int, Mapping[str, str]], found: Verdicts) -> None:
        log = self._copy.read(_LOG)
        started, tried = set(_ids(_STARTED, log)), _ids(_TRIED, log[self._mark :])
        misfits, was_tried = set(_ids(_MISFIT, self._copy.log())), set(tried)
        reasons = {number: queued[number]["Reason"] for number in self._open if number in queued}
        blockers = [number for number in tried if queued.get(number, {}).get("Reason", "").startswith(_TOO_FEW_NODES)]
        has_others = not self._was_emptied or bool(_STARTED.search(log, self._mark))
        for number, job in list(self._open.items()):
            reason = reasons.get(number, "None")
            # Slurm says "may be reserved" also of a required node that is drained.
            is_reserved = _RESERVED.match(reason) and not job.needs_certain_nodes
            is_busy = (reason == "Resources" and number in was_tried) or is_reserved
            was_alone = not has_others and blockers[:1] in ([], [number])
            if number in started or (is_busy and number not in misfits):
                pass
            elif (job.has_one_place and is_for_good(reason)) or (reason == "Licenses" and number in misfits):
                found.stuck[number] = reason
            elif (
                number not in queued
                or (job.is_held and _HELD.search(reason))
                or (was_alone and _NO_VERDICT.match(reason))
            ):
                found.unjudged.append(job)
            elif was_alone:
                found.stuck[number] = "BadConstraints" if is_busy or reason == "Resources" else reason
            else:
                continue
            del self._open[number]

    def _scontrol(self, jobs: Iterable[Entry], verb: str, *settings: str) -> None:
        """A job that Slurm will not change ends up unjudged."""
        for ids in _batches(job.id for job in jobs):
            self._copy.run("scontrol", verb, f"JobId={','.join(ids)}", *settings)

    def _cancel(self, job_ids: Iterable[int]) -> None:
        for ids in _batches(job_ids):
            self._copy.run("scancel", "--quiet", *ids)

    def _free(self, nodes: Collection[str]) -> None:
        """Ends their jobs. It also brings back those that are down or drained, which is not the change's doing."""
        self._copy.slurm.mark_down(nodes, "rehearsal")
        self._copy.slurm.mark_idle(nodes)
        self._was_emptied = len(nodes) == len(self._nodes)
        self._mark = len(self._copy.read(_LOG))
        if self._open:
            self._copy.hurry_scheduler()

    def _await_pass(self) -> None:
        for _poll in self._clock.polls(_PASS_SECONDS, longest_pause=QUICK_POLL):
            if _PASS in self._copy.read(_LOG)[self._mark :]:
                return
            if self._copy.death():
                break
        raise MusterError(f"its scheduler did not run within {_PASS_SECONDS} s")


def _batches(job_ids: Iterable[int]) -> list[list[str]]:
    return batched(map(str, job_ids), _JOBS_PER_COMMAND)


def _ids(pattern: re.Pattern[str], log: str) -> list[int]:
    """In the log's order. An array's task counts for itself and for its array."""
    return [int(number) for numbers in pattern.findall(log) for number in numbers if number]

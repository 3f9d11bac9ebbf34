"""The jobs that a rehearsal is about. Of queued jobs that ask for the same, one stands for all."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from operator import itemgetter

from ...._core.records import dataclass
from ...._drivers.slurm import limits
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.replies import JOB_FIELDS, seconds_in
from ...._host.paths import user_with
from .asking import Request
from .findings import AffectedJob, Fate

# All that squeue shows of what decides whether a job could start.
_SHAPE = (
    *("UserName", "GroupID", "Account", "QOS", "Partition", "Reservation", "AllocNodes", "TimeLimit", "NumNodes"),
    *("MaxNodes", "NumCPUs", "NumTasks", "cpus-per-task", "NTPerNode", "MinCpus", "MinMemory", "MinTmpDisk", "sct"),
    *("Feature", "Licenses", "ReqNodes", "ExcNodes", "OverSubscribe", "Contiguous", "CoreSpec", "HetJobID"),
    *("tres-per-job", "tres-per-node", "tres-per-socket", "tres-per-task", "mem-per-tres", "tres-alloc"),
    "MinTime",
)
FIELDS = tuple(
    dict.fromkeys([*JOB_FIELDS, "ArrayJobID", "Dependency", "PriorityLong", "EligibleTime", "EndTime", *_SHAPE])
)
_OPTIONS = {
    "Account": "account",
    "QOS": "qos",
    "Partition": "partition",
    "Reservation": "reservation",
    "TimeLimit": "time",
    "NumNodes": "nodes",
    "NumTasks": "ntasks",
    "cpus-per-task": "cpus-per-task",
    "Feature": "constraint",
    "Licenses": "licenses",
    "ReqNodes": "nodelist",
    "ExcNodes": "exclude",
}
_UNSET = ("", "(null)", "N/A", "NOT_SET", "0", "UNLIMITED", "Partition_Limit")
RUNNING = ("RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED")
QUEUED = ("PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD")
# slurmctld tests a job against its partition's limits at each pass, before it gives one of these reasons.
HAS_PASSED = ("Resources", "Priority")
_NEEDS_SUCCESS = ("afterok", "aftercorr")


@dataclass(frozen=True)
class Entry:
    """One line of squeue: a job, or the queued tasks of an array."""

    shown: Mapping[str, str]

    @classmethod
    def before_the_start(cls, shown: Mapping[str, str], started: int) -> Entry:
        """A job that a shadow has ended since `started`, as it was saved. Any other as it is."""
        has_just_ended = shown["EndTime"].isdecimal() and int(shown["EndTime"]) >= started
        if shown["Reason"] == "NodeDown" and has_just_ended and shown["State"] not in (*RUNNING, *QUEUED):
            return cls(
                {**shown, "State": "RUNNING" if shown["NodeList"] or shown["State"] == "COMPLETING" else "PENDING"}
            )
        return cls(shown)

    @cached_property
    def id(self) -> int:
        return int(self.shown["JobID"])

    @property
    def family(self) -> int:
        """The id that an array's tasks share, which also names the folder with their script."""
        number = self.shown["ArrayJobID"]
        return int(number) if number.isdecimal() else self.id

    @property
    def user(self) -> str:
        return self.shown["UserName"]

    @property
    def reason(self) -> str:
        return self.shown["Reason"]

    @property
    def runs(self) -> bool:
        return self.shown["State"] in RUNNING

    @property
    def is_queued(self) -> bool:
        return self.shown["State"] in QUEUED

    @property
    def is_array(self) -> bool:
        return "_[" in self.shown["JobArrayID"]

    @property
    def is_heterogeneous(self) -> bool:
        return self.shown["HetJobID"] not in _UNSET

    @property
    def has_one_place(self) -> bool:
        """Otherwise its Reason is that of whichever partition or QOS was tried last."""
        return "," not in self.shown["Partition"] + self.shown["QOS"] + self.shown["Reservation"]

    @property
    def has_one_size_and_place(self) -> bool:
        return self.has_one_place and not self.at_its_shortest

    @property
    def needs_certain_nodes(self) -> bool:
        return self.shown["ReqNodes"] not in _UNSET

    @property
    def is_held(self) -> bool:
        return self.shown["PriorityLong"] == "0"

    @property
    def waits_its_turn(self) -> bool:
        """Whether it may wait for another job or for its begin time. Its Reason need not say so."""
        return self.shown["Dependency"] not in _UNSET or self.shown["EligibleTime"] != self.shown["SubmitTime"]

    @property
    def at_its_shortest(self) -> Entry | None:
        """The job with its --time-min as its time limit, if it gave one."""
        return Entry({**self.shown, "TimeLimit": self.shown["MinTime"]}) if seconds_in(self.shown["MinTime"]) else None

    def request(self, default_memories: Collection[str]) -> Request:
        """As near as sbatch's options come. Memory that may be a default is left out, since it would follow that."""
        options = [f"--{name}={self.shown[key]}" for key, name in _OPTIONS.items() if self.shown[key] not in _UNSET]
        if (gres := self.shown["tres-per-node"]) not in _UNSET:
            options.append(f"--gres={re.sub(r'gres[:/]', '', gres)}")
        memory, asked = (
            limits.amounts(f"mem={self.shown['MinMemory']}").get("mem"),
            limits.amounts(self.shown["tres-alloc"]),
        )
        if memory and str(memory) not in default_memories:
            is_by_node = memory * asked.get("node", 1) == asked.get("mem")
            options.append(f"--{'mem' if is_by_node else 'mem-per-cpu'}={memory}")
        return Request(self.user, tuple(options))

    def affected(self, fate: Fate, reason: str) -> AffectedJob:
        return AffectedJob(self.shown["JobArrayID"], self.user, self.shown["Name"], fate, reason)


class Queue:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = {entry.id: entry for entry in entries if entry.runs or entry.is_queued}

    @classmethod
    def of(cls, slurm: Slurm) -> Queue:
        return cls(map(Entry, slurm.job_fields(FIELDS)))

    @classmethod
    def saved_in(cls, shadow: Slurm, started: int | None = None) -> Queue:
        """With the jobs that the shadow has ended since `started`. It knows no user of a directory by name."""
        rows = shadow.job_fields((*FIELDS, "UserID"), "--states=all")
        names = {uid: user_with(int(uid)) or uid for uid in {row["UserID"] for row in rows}}
        named = ({**row, "UserName": names[row["UserID"]]} for row in rows)
        return cls(Entry(each) if started is None else Entry.before_the_start(each, started) for each in named)

    @cached_property
    def alike(self) -> dict[int, list[Entry]]:
        """The queued jobs, by the id of the one that stands for them. That is one which needs no release, if any."""
        groups, shape_of = defaultdict(list), itemgetter(*_SHAPE)
        for entry in self.entries.values():
            if entry.is_queued:
                groups[shape_of(entry.shown)].append(entry)
        return {min(each, key=lambda e: (e.is_held, e.waits_its_turn, e.is_array)).id: each for each in groups.values()}

    @property
    def standing_for_all(self) -> list[Entry]:
        return [self.entries[number] for number in self.alike]

    def with_dependents(self, lost: Mapping[int, AffectedJob]) -> dict[int, AffectedJob]:
        """`lost`, and the queued jobs that would wait in vain for one of those."""
        waiting_for = defaultdict(list)
        for entry in self.entries.values() if lost else ():
            for number in {number for kind, number, task in _conditions(entry)}:
                waiting_for[number].append(entry)
        found, news = dict(lost), [number for number in lost if number in self.entries]
        fates: dict[int, list[AffectedJob]] = defaultdict(list)
        while news:
            cause = self.entries[news.pop()]
            for number in dict.fromkeys((cause.id, cause.family)):
                fates[number].append(found[cause.id])
                for entry in waiting_for[number]:
                    if entry.id not in found and _waits_in_vain(entry, fates):
                        found[entry.id] = entry.affected("waits", f"Dependency on job {number}")
                        news.append(entry.id)
        return found


def _conditions(entry: Entry) -> Iterator[tuple[str, int, str]]:
    """The kind, the job and the array task, if one is named, of each dependency that is still open."""
    for kind, number, task in re.findall(
        r"(after\w*):(\d+)(?:_(\d+|\*))?[+\d]*\(unfulfilled\)", entry.shown["Dependency"]
    ):
        yield kind, int(number), task.strip("*")


def _waits_in_vain(entry: Entry, fates: Mapping[int, list[AffectedJob]]) -> bool:
    def is_lost(kind: str, number: int, task: str) -> bool:
        # Of an array, another task than the named one may be what is lost.
        jobs = [job for job in fates.get(number, ()) if not task or "[" in job.label or job.label.endswith(f"_{task}")]
        return any(job.fate == "waits" or kind in _NEEDS_SUCCESS for job in jobs)

    needed = all if "?" in entry.shown["Dependency"] else any
    return needed(is_lost(*each) for each in _conditions(entry))

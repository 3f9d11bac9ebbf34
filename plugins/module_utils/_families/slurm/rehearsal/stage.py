"""One shadow slurmctld on one side's files, and what it does with the queue."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property

from ...._core.errors import MusterError
from ...._core.records import dataclass
from ...._drivers.slurm.conffile import SlurmConf
from ..head import Head
from ..partitions import declared_state
from ..shadow.daemons import Shadow, shadow
from ..shadow.files import Changes, Files, without_partition_keys
from ..shadow.state import State
from . import nodes, scheduling
from .asking import Request, ask, bars_a_queued_job
from .queue import QUEUED, RUNNING, Entry

# What an admin changes with scontrol to get a job out of a change's way.
_EDITABLE = ("Partition", "TimeLimit", "NumNodes", "MinMemory", "Feature", "ReqNodes")
_NO_SCRIPT, _TOO_LONG = "SystemFailure", "PartitionTimeLimit"
_MOST_ASKED_JOBS = 50
# A node is otherwise UNKNOWN, and takes no job, until its slurmd has called.
_AS_IF_REGISTERED = "NodeName=DEFAULT State=IDLE\n"
_SETTINGS: Changes = {
    # So long does a call to a node stay open, and the node in use.
    "MessageTimeout": "100",
    "TCPTimeout": "100",
    "UnkillableStepTimeout": "500",
    "PlugStackConfig": None,
    **scheduling.SETTINGS,
}
_COMPLAINT = re.compile(
    r"(?m)(?:error: (.*?) for|(Aborting|Killing)) JobId=(\d+)\S*(?:\((\d+)\))?(?: due to| on)?(.*)$"
)


class NotStartedError(MusterError):
    """In the daemon's own words."""


@dataclass(frozen=True)
class Side:
    files: Files
    changes: Changes
    # The partitions and nodes as they were saved, with what scontrol has altered, in the place of the files'.
    is_as_saved: bool = False


class Stage:
    def __init__(self, head: Head, copy: Shadow, side: Side) -> None:
        self.copy, self.conf, self._head = copy, side.files.conf, head
        self._scheduler: scheduling.Scheduler | None = None
        self._scheduled: dict[int, Entry] = {}
        # Before anything is done to them.
        with ThreadPoolExecutor() as pool:
            nodes_shown, partitions = pool.submit(copy.slurm.nodes), pool.submit(copy.slurm.partition_settings)
            shown = copy.slurm.job_fields(("JobID", "State", "Reason", "NodeList", *_EDITABLE), "--states=all")
        self.loaded = {int(each["JobID"]): each for each in shown}
        self.nodes, self._partitions = nodes_shown.result(), partitions.result()

    def lost(self, jobs: Iterable[Entry], with_script: Collection[int]) -> dict[int, str]:
        """Why, by the id of each job that did not outlive the start. `with_script` are as for `with_folders_of`."""
        found = {}
        for job in jobs:
            shown = self.loaded.get(job.id)
            if not shown:
                found[job.id] = "slurmctld would not load it"
            elif _is_lost(job, shown, job.family in with_script):
                found[job.id] = self._complaints.get(job.id) or shown["Reason"]
        return found

    def is_behind(self, job: Entry) -> bool:
        """Whether the job was submitted, started or changed after the state was saved."""
        if not (shown := self.loaded.get(job.id)):
            return True
        if job.runs:
            return shown["State"] in QUEUED or shown["Reason"] == _NO_SCRIPT
        return shown["State"] not in RUNNING and any(shown[key] != job.shown[key] for key in _EDITABLE)

    def schedule(self, jobs: Collection[Entry]) -> None:
        """Lifts what an admin has closed or drained for now, and gives the scheduler these jobs."""
        for name, shown in self._partitions.items():
            if shown["State"] != declared_state(self.conf, name):
                self.copy.slurm.set_partition_state(name, declared_state(self.conf, name))
        self._scheduled = {job.id: job for job in jobs}
        working = nodes.meant_to_work(self.nodes, self.conf)
        self._scheduler = scheduling.Scheduler(self.copy, self._head.clock, jobs, working)

    def stuck(self, job_ids: Collection[int], default_memories: Collection[str]) -> tuple[dict[int, str], list[Entry]]:
        """Why, for each of these scheduled jobs that could never start. With those of which that is not known.

        Call it before `ask`, which lifts a rule that binds queued jobs too.
        """
        verdicts = self._scheduler.verdicts(job_ids) if self._scheduler else scheduling.Verdicts()
        unjudged = verdicts.unjudged
        asked = (self._at_its_easiest(job) for job in unjudged[:_MOST_ASKED_JOBS])
        requests = {job.id: job.request(default_memories) for job in asked}
        answers = self.ask(requests.values())
        unfit = {
            number: answers[request] for number, request in requests.items() if bars_a_queued_job(answers[request])
        }
        shortened = self._shortened_by_backfill(verdicts.stuck, default_memories)
        stuck = {number: why for number, why in verdicts.stuck.items() if number not in shortened}
        return {**stuck, **unfit}, unjudged[_MOST_ASKED_JOBS:]

    def _shortened_by_backfill(self, stuck: Mapping[int, str], default_memories: Collection[str]) -> set[int]:
        """The jobs that start with their --time-min. Only backfill tries that, and a shadow runs none."""
        if not self._has_backfill:
            return set()
        too_long = (self._scheduled[number].at_its_shortest for number, why in stuck.items() if why == _TOO_LONG)
        requests = {job.id: job.request(default_memories) for job in too_long if job}
        answers = self.ask(requests.values())
        return {number for number, request in requests.items() if not bars_a_queued_job(answers[request])}

    def _at_its_easiest(self, job: Entry) -> Entry:
        return (job.at_its_shortest or job) if self._has_backfill else job

    @cached_property
    def _has_backfill(self) -> bool:
        is_off = "bf_interval=-1" in self.conf.get("SchedulerParameters").lower()
        return not (is_off or self.conf.get("SchedulerType").endswith("builtin"))

    def ask(self, requests: Iterable[Request]) -> dict[Request, str]:
        self._let_this_host_submit()
        stopped = {name for name in self._partitions if declared_state(self.conf, name) == "DOWN"}
        return ask(self.copy, requests, stopped)

    def unusable(self, names: Collection[str]) -> dict[str, str]:
        """Why, for each of these nodes that no job could use."""
        if not names:
            return {}
        states = {name: declared_state(self.conf, name) for name in self._partitions}
        chosen = [node for node in self.nodes if node.name in names]
        return nodes.unusable(chosen, self.conf, {name for name, state in states.items() if state == "UP"}, self.ask)

    def _let_this_host_submit(self) -> None:
        """People submit from the hosts that AllocNodes names."""
        for name, shown in self._partitions.items():
            if shown.get("AllocNodes", "ALL") != "ALL":
                self.copy.run("scontrol", "update", f"PartitionName={name}", "AllocNodes=ALL")
                shown["AllocNodes"] = "ALL"

    @cached_property
    def _complaints(self) -> dict[int, str]:
        found: dict[int, str] = {}
        for before, verb, array, own, after in _COMPLAINT.findall(self.copy.log()):
            found.setdefault(int(own or array), after.strip() if verb else before)
        return found


def _is_lost(job: Entry, shown: Mapping[str, str], has_script: bool) -> bool:
    if job.runs:
        return shown["State"] not in RUNNING or shown["NodeList"] != job.shown["NodeList"]
    return shown["State"] not in (*QUEUED, *RUNNING) and (has_script or shown["Reason"] != _NO_SCRIPT)


def _settings(conf: SlurmConf) -> Changes:
    def ahead_of(key: str, ours: Iterable[str]) -> dict[str, str]:
        """Slurm reads the first of each."""
        return {key: ",".join([*ours, conf.get(key)]).rstrip(",")}

    changes = {**_SETTINGS, **ahead_of("SchedulerParameters", scheduling.PARAMETERS)}
    times = [conf.get("SuspendTime"), *(each.get("suspendtime", "") for each in conf.partitions.values())]
    if any(map(str.isdecimal, times)):
        # A node that is on its way up or down is out of use, so none is to be switched on or off.
        changes |= {"SuspendTime": "100000000", **ahead_of("SlurmctldParameters", ["power_save_min_interval=60"])}
    return changes


@contextmanager
def stage(head: Head, side: Side, state: State, users: Collection[str], hosts: Collection[str]) -> Iterator[Stage]:
    """Raises NotStartedError also for a daemon that dies later."""
    # SPANK plugins are the site's programs, and may be only on the nodes.
    texts = {"plugstack.conf": None, "slurm.conf": _AS_IF_REGISTERED + side.files.text("slurm.conf")}
    files = Files(side.files.folder, {**side.files.proposed, **texts})
    changes = {**_settings(side.files.conf), **side.changes}
    if "SuspendTime" in changes:
        files = without_partition_keys(files, ["suspendtime"])
    with shadow(head, files, changes=changes, users=users, hosts=hosts) as copy:
        copy.keep_nodes_silent()
        if fault := copy.start_slurmctld(state, *(["-R"] if side.is_as_saved else [])).fault:
            raise NotStartedError(fault)
        try:
            yield Stage(head, copy, side)
        except MusterError:
            if words := copy.death():
                raise NotStartedError(words) from None
            raise

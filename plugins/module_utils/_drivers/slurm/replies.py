"""What scontrol and squeue print, in one shape for every Slurm version.

The text forms are read because they are the only ones that 22.05 and current releases share.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._core.batches import batched
from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._core.records import dataclass

JOB_FIELDS = (
    *("JobID", "JobArrayID", "UserName", "Account", "Partition", "State", "Reason", "NodeList", "ReqNodes"),
    *("NumCPUs", "SubmitTime", "StartTime", "TimeLimit"),
    *("tres-per-job", "tres-per-node", "tres-per-socket", "tres-per-task", "QOS", "BatchFlag"),
    *("AllocNodes", "Name"),
)
_NOTHING = ("", "(null)", "N/A", "n/a", "None", "NONE", "Unknown")
# Free text takes the rest of its line, so that it cannot pose as a field.
_NODE_FIELD = re.compile(
    r"\s(?:(Reason|Comment|Extra|OS)=(.*)|(NodeName|State|NodeAddr|Partitions|AvailableFeatures|Gres|CPUTot|CPUAlloc"
    r"|RealMemory|AllocMem|Version|SlurmdStartTime)=(\S*))"
)
# slurmctld appends what befalls a node to the reason that it has, and Muster knows its own drains by their reasons.
_APPENDED_TO_OURS = re.compile(
    r"(muster.*?)(?: : (?:Not responding|ResumeTimeout reached|reboot (?:issued|complete|timed out)))+"
)


@dataclass(frozen=True)
class NodeStatus:
    name: str
    state: str
    flags: tuple[str, ...]
    reason: str
    address: str
    partitions: tuple[str, ...]
    features: tuple[str, ...]
    gres: str
    cpus: int
    allocated_cpus: int
    memory_mb: int
    allocated_memory_mb: int
    version: str
    slurmd_started: int | None

    @property
    def dynamic(self) -> bool:
        return "DYNAMIC_NORM" in self.flags

    @property
    def takes_jobs(self) -> bool:
        return self.state not in ("DOWN", "FUTURE") and not {"DRAIN", "FAIL"} & set(self.flags)

    @property
    def responding(self) -> bool:
        return self.state not in ("UNKNOWN", "FUTURE") and "NOT_RESPONDING" not in self.flags


@dataclass(frozen=True)
class Partition:
    name: str
    state: str
    default: bool
    nodes: tuple[str, ...]
    cpus: int
    max_time_seconds: int | None
    default_memory_per_cpu_mb: int | None


@dataclass(frozen=True)
class Job:
    id: int
    label: str  # as squeue shows it: 7, 7_3 or 7_[1-9]
    name: str = ""
    user: str = ""
    account: str = ""
    partitions: tuple[str, ...] = ()
    state: str = "RUNNING"
    reason: str = ""
    nodes: tuple[str, ...] = ()
    required_nodes: tuple[str, ...] = ()
    cpus: int = 0
    gres: tuple[str, ...] = ()  # the kinds asked for, such as gpu
    submit_time: int | None = None
    start_time: int | None = None
    time_limit_seconds: int | None = None
    qos: str = ""
    attached_to: str = ""  # the host of its srun or salloc, without which it ends


@dataclass(frozen=True)
class ControllerHealth:
    host: str
    primary: bool
    up: bool


def parse_nodes(printed: str) -> list[NodeStatus]:
    return [_node(block) for block in re.split(r"^(?=NodeName=)", printed, flags=re.MULTILINE)[1:]]


def _node(block: str) -> NodeStatus:
    # The first value counts, since free text further down may have several lines.
    shown = {free or key: text or value for free, text, key, value in reversed(_NODE_FIELD.findall(f" {block}"))}
    if "State" not in shown:
        raise MusterError(f"scontrol printed a node with no state: {block[:200]!r}")
    state, *flags = shown["State"].split("+")
    return NodeStatus(
        name=shown["NodeName"],
        state=state.rstrip("*"),
        flags=tuple(flags) + (("NOT_RESPONDING",) if state.endswith("*") else ()),
        reason=_reason(shown.get("Reason", "")),
        address=shown.get("NodeAddr", shown["NodeName"]),
        partitions=listed(shown.get("Partitions")),
        features=listed(shown.get("AvailableFeatures")),
        gres=_text(shown.get("Gres")),
        cpus=_number(shown.get("CPUTot")) or 0,
        allocated_cpus=_number(shown.get("CPUAlloc")) or 0,
        memory_mb=_number(shown.get("RealMemory")) or 0,
        allocated_memory_mb=_number(shown.get("AllocMem")) or 0,
        version=_text(shown.get("Version")),
        slurmd_started=_number(shown.get("SlurmdStartTime")),
    )


def _reason(shown: str) -> str:
    reason = re.sub(r" \[[^\[\]]*@[^\[\]]*\]$", "", shown.rstrip())
    ours = _APPENDED_TO_OURS.fullmatch(reason)
    return ours[1] if ours else reason


def parse_steps(printed: str) -> dict[str, int]:
    """From a list of steps such as 7_3.0, how many each job has begun. The batch step and the like do not count."""
    begun: dict[str, int] = {}
    for job, step in re.findall(r"(?m)^ *([0-9_+]+)\.([0-9]+)(?:\+[0-9]+)? *$", printed):
        begun[job] = max(begun.get(job, 0), int(step) + 1)
    return begun


def parse_partitions(printed: str) -> list[Partition]:
    return [
        Partition(
            name=shown["PartitionName"],
            state=shown["State"],
            default=shown.get("Default") == "YES",
            nodes=tuple(expand(_text(shown.get("Nodes")))),
            cpus=_number(shown.get("TotalCPUs")) or 0,
            max_time_seconds=seconds_in(shown.get("MaxTime", "")),
            default_memory_per_cpu_mb=_number(shown.get("DefMemPerCPU")),
        )
        for shown in map(pairs_in, printed.splitlines())
        if "PartitionName" in shown
    ]


def parse_jobs(printed: str, separator: str) -> list[Job]:
    """The jobs that squeue printed.

    Every field ends in `separator`, which no user can guess, so a job's name may hold anything.
    """
    return [job_of(shown) for shown in parse_fields(printed, separator, JOB_FIELDS)]


def parse_fields(printed: str, separator: str, fields: Sequence[str]) -> list[dict[str, str]]:
    """Each job's fields, in squeue's words. The first field is not free text."""
    values = printed.split(separator)[:-1]
    if len(values) % len(fields) or (printed.strip() and not values):
        raise MusterError(f"squeue printed something other than whole jobs: {printed[:200]!r}")
    values[:: len(fields)] = [first.strip() for first in values[:: len(fields)]]
    return [dict(zip(fields, row)) for row in batched(values, len(fields))]


def job_of(shown: dict[str, str]) -> Job:
    asked = ",".join(value for key, value in shown.items() if key.startswith("tres-per-"))
    pending = shown["State"] == "PENDING"
    return Job(
        id=int(shown["JobID"]),
        label=shown["JobArrayID"],
        name=shown["Name"],
        user=shown["UserName"],
        account=_text(shown["Account"]),
        partitions=listed(shown["Partition"]),
        state=shown["State"],
        reason=_text(shown["Reason"]),
        nodes=tuple(expand(_text(shown["NodeList"]))),
        required_nodes=tuple(expand(_text(shown["ReqNodes"]))),
        cpus=_number(shown["NumCPUs"]) or 0,
        gres=tuple(sorted(set(re.findall(r"gres[:/]([^:=,]+)", asked)))),
        submit_time=_number(shown["SubmitTime"]),
        # A pending job's start time is a forecast.
        start_time=None if pending else _number(shown["StartTime"]),
        time_limit_seconds=seconds_in(shown["TimeLimit"]),
        qos=_text(shown["QOS"]),
        attached_to=_text(shown["AllocNodes"]) if shown["BatchFlag"] == "0" else "",
    )


def parse_config(printed: str) -> dict[str, str]:
    return {key: _text(value.strip(), ("(null)",)) for key, value in re.findall(r"^(\S+) *= ?(.*)$", printed, re.M)}


def parse_ping(printed: str) -> list[ControllerHealth]:
    lines = re.findall(r"^Slurmctld\((\w+)\) at (\S+) is (UP|DOWN)", printed, re.MULTILINE)
    return [ControllerHealth(host, role == "primary", state == "UP") for role, host, state in lines]


def pairs_in(line: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in line.split() if "=" in word)


def _text(value: str | None, nothing: tuple[str, ...] = _NOTHING) -> str:
    return "" if value is None or value in nothing else value


def listed(value: str | None) -> tuple[str, ...]:
    return tuple(filter(None, _text(value, ("(null)",)).split(",")))


def _number(value: str | None) -> int | None:
    return int(value) if value and value.isdecimal() else None


def seconds_in(duration: str) -> int | None:
    """A duration in seconds, or None for a word such as UNLIMITED."""
    match = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", duration)
    return match and sum(int(part or 0) * size for part, size in zip(match.groups(), (86400, 3600, 60, 1)))

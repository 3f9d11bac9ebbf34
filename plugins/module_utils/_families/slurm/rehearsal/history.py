"""What people usually run: the distinct shapes of the last 30 days' jobs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import field
from functools import cached_property, partial

from ...._core.clock import Clock
from ...._core.errors import MusterError
from ...._core.records import dataclass
from ...._drivers.slurm import limits, requests
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.conffile import SlurmConf
from ...._drivers.slurm.requests import Asked
from ...._drivers.slurm.trial_job import PROOF
from ...._host.paths import ids_of
from .. import budgets
from .asking import Request
from .queue import HAS_PASSED, Entry
from .shapes import Options, Shape, chosen

DAYS = 30
MOST_JOBS = 200_000
MOST_SECONDS = 30
_DAY = 86400
# History is read backwards in growing spans, so that a busy site's slurmdbd is never asked for a month at once.
_FIRST_SPAN, _GROWTH, _JOBS_PER_SPAN = 3600, 32, 25_000
# Users choose some of the values, and the plan prints them.
_PLAIN = re.compile(r"[\w&|()\[\]*,.:=@+/-]{1,200}", re.ASCII)
# Slurm measures these, and no job can ask for them.
_MEASURED = ("gres/gpumem", "gres/gpuutil")
# Gives every job that slurmctld has. Those stand in where no accounting answers.
HeldJobs = Callable[[], Iterable[Mapping[str, str]]]


@dataclass(frozen=True)
class History:
    shapes: list[Shape] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # a sentence for each gap
    # Gives those of which a job is in line now, and so within its partition's limits.
    in_line: Callable[[], Collection[Request]] = field(default=set, compare=False)


def recent(live: Slurm, conf: SlurmConf, clock: Clock, held: HeldJobs) -> History:
    """`conf` is what slurmctld runs on. What cannot be read is said in `left_out`, since history stops no run."""
    try:
        defaults = Defaults(live, conf)
        tally = _Tally(defaults)
        gap = _read(tally, live, conf, clock, held)
    except MusterError as fault:
        return History([], [f"What people usually run was not tried: {str(fault).rstrip('.')}."])
    known = {user for user in {user for options, user in tally.counts} if ids_of(user)}
    shapes, untried = chosen({key: jobs for key, jobs in tally.counts.items() if key[1] in known})
    return History(shapes, [sentence for sentence in (gap, untried) if sentence], partial(_in_line, defaults, held))


def _in_line(defaults: Defaults, held: HeldJobs) -> set[Request]:
    tally = _Tally(defaults)
    waiting = (each for each in held() if each["State"] == "PENDING" and each["Reason"] in HAS_PASSED)
    # One with several partitions or a --time-min may pass on those alone.
    tally.add(requests.held_in([each for each in waiting if Entry(each).has_one_size_and_place]))
    return {Request(user, options) for options, user in tally.counts}


def _read(tally: _Tally, live: Slurm, conf: SlurmConf, clock: Clock, held: HeldJobs) -> str:
    """Gives a sentence on what is missing, if anything."""
    if conf.get("AccountingStorageType").endswith("slurmdbd"):
        covered, why = _read_accounting(tally, live, clock)
        if covered >= DAYS * _DAY:
            return ""
        if covered:
            span = f"{covered // _DAY} days" if covered >= 2 * _DAY else f"{covered // 60} minutes"
            return f"What people usually run is taken from the last {span}, not {DAYS} days, since {why}."
    else:
        why = "there is no accounting"
    tally.add(requests.held_in(held()))
    return f"What people usually run is taken only from the jobs that slurmctld still has, since {why}."


def _read_accounting(tally: _Tally, live: Slurm, clock: Clock) -> tuple[int, str]:
    """Gives how many seconds back it has read, and why no further."""
    deadline = clock.monotonic() + MOST_SECONDS
    covered, span = 0, _FIRST_SPAN
    while covered < DAYS * _DAY:
        left = deadline - clock.monotonic()
        if left < 1 or len(tally.seen) >= MOST_JOBS:
            return covered, f"reading stops after {MOST_JOBS:,} jobs or {MOST_SECONDS} s"
        reach = min(covered + span, DAYS * _DAY)
        try:
            jobs = requests.recorded_between(live, reach, covered, left)
        except MusterError as fault:
            return covered, str(fault).rstrip(".")
        new = tally.add(jobs)
        covered, span = reach, max(min(span * _GROWTH, span * _JOBS_PER_SPAN // max(new, 1)), 60)
    return covered, ""


class _Tally:
    def __init__(self, defaults: Defaults) -> None:
        self._defaults = defaults
        self.seen: set[int] = set()
        self.counts: Counter[tuple[Options, str]] = Counter()

    def add(self, jobs: requests.Alike) -> int:
        """Gives how many were new. A long job comes with every span that it touches."""
        earlier = len(self.seen)
        for job, ids in jobs:
            new = set(ids) - self.seen
            self.seen |= new
            if not new or PROOF in job.partitions:
                continue
            options = options_of(job, self._defaults)
            if all(map(_PLAIN.fullmatch, options)):
                self.counts[options, job.user] += len(new)
        return len(self.seen) - earlier


class Defaults:
    """What a job gets today if it does not ask."""

    def __init__(self, live: Slurm, conf: SlurmConf) -> None:
        self._live, self._conf = live, conf
        self._partitions = live.partition_settings()

    def is_partition(self, job: Asked) -> bool:
        return len(job.partitions) == 1 and self._partitions.get(job.partitions[0], {}).get("Default") == "YES"

    def is_time(self, job: Asked) -> bool:
        for shown in self._of(job):
            if default := limits.minutes_or_none(shown.get("DefaultTime", "")):
                if job.minutes == default:
                    return True
            elif job.minutes == limits.minutes_or_none(shown.get("MaxTime", "")) or job.minutes in self._walls:
                return True
        return False

    def is_memory(self, job: Asked) -> bool:
        total, nodes = job.resources.get("mem", 0), job.resources.get("node") or 1
        counts = {"DefMemPerCPU": "cpu", "DefMemPerNode": "node", "DefMemPerGPU": "gres/gpu"}
        for shown in self._of(job):
            own = {**shown, **dict(re.findall(r"(\w+)=([0-9]+)", shown.get("JobDefaults", "")))}
            for key, resource in counts.items():
                for each in filter(str.isdecimal, (own.get(key, ""), self._conf.get(key))):
                    if total == int(each) * job.resources.get(resource, 0):
                        return True
        # With no default at all, a job gets all that its nodes have.
        return total / nodes in self._node_memories

    def _of(self, job: Asked) -> Iterator[Mapping[str, str]]:
        return (self._partitions[name] for name in job.partitions if name in self._partitions)

    @cached_property
    def _node_memories(self) -> set[int]:
        def number(text: str) -> int:
            return int(text) if text.isdecimal() else 0

        sizes = {(node.get("realmemory", "1"), node.get("memspeclimit", "")) for node in self._conf.nodes.values()}
        return {number(whole) - less for whole, spared in sizes for less in (0, number(spared))}

    @cached_property
    def _walls(self) -> set[int | None]:
        """Where no DefaultTime is set, a job gets the MaxWall of its QOS or association."""
        if "limits" in budgets.enforced(self._conf.get("AccountingStorageEnforce")):
            with suppress(MusterError):
                rows = (row for what in ("qos", "association") for row in self._live.accounting_rows(what, ["MaxWall"]))
                return {limits.minutes_or_none(row[0]) for row in rows}
        return set()


def options_of(job: Asked, defaults: Defaults) -> Options:
    """The options with which sbatch asks for the same again.

    A value that equals the default is left out unless the command line gave it, since the job would get the new one.
    """
    cpus, nodes = job.resources.get("cpu") or 1, job.resources.get("node") or 1
    # A job that named only its tasks is recorded with the fewest nodes that it might take.
    has_nodes = job.chose.get("nodes", job.allocated_nodes <= nodes) and cpus > 1
    options: dict[str, object] = {}
    if job.chose.get("partition", not defaults.is_partition(job)):
        options["partition"] = ",".join(job.partitions)
    options |= {"account": job.account, "qos": "" if job.qos == "normal" else job.qos}
    if job.minutes and job.chose.get("time", not defaults.is_time(job)):
        options["time"] = limits.WALL.read(str(min(job.minutes, 999_999_999))).removeprefix("0-")
    elif job.minutes == 0 and job.chose.get("time"):
        options["time"] = "UNLIMITED"
    options |= {"nodes": nodes if has_nodes else 0, "ntasks": cpus if cpus > 1 else 0}
    is_by_node = has_nodes or cpus == 1
    if (memory := job.resources.get("mem")) and job.chose.get("memory", not defaults.is_memory(job)):
        key, share = ("mem", memory // nodes) if is_by_node else ("mem-per-cpu", memory // cpus)
        options[key] = f"{share}M" if share % 1024 else f"{share // 1024}G"
    options |= _countable(job.resources, nodes)
    options["constraint"] = job.constraint
    return tuple(f"--{key}={value}" for key, value in options.items() if value)


def _countable(resources: Mapping[str, int], nodes: int) -> dict[str, str]:
    """GRES and licenses. A job that names a type is counted under both gres/gpu and gres/gpu:type."""
    typed = {name.partition(":")[0] for name in resources if ":" in name}
    listed: dict[str, list[str]] = {"gres": [], "gpus": [], "licenses": []}
    for resource, count in sorted(resources.items()):
        kind, _slash, name = resource.partition("/")
        if not count or resource in typed or resource in _MEASURED:
            continue
        if kind == "license":
            listed["licenses"].append(f"{name}:{count}")
        elif kind == "gres" and count % nodes == 0:
            listed["gres"].append(f"{name}:{count // nodes}")
        elif kind == "gres" and name.partition(":")[0] == "gpu":
            listed["gpus"].append(f"{name}:{count}".removeprefix("gpu:"))
    return {key: ",".join(items) for key, items in listed.items()}

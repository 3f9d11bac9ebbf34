"""What jobs have asked for, as slurmdbd and slurmctld remember it."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from operator import itemgetter

from ..._core.batches import batched
from ..._core.errors import MusterError
from ..._core.records import dataclass
from . import limits
from .client import Slurm
from .replies import seconds_in

RECORDED_FIELDS = (
    *("JobIDRaw", "User", "Account", "Partition", "QOS", "TimelimitRaw", "ReqTRES", "AllocNodes", "Constraints"),
    "SubmitLine",
)
HELD_FIELDS = (
    *("JobID", "UserName", "Account", "Partition", "QOS", "TimeLimit", "tres-alloc", "tres-per-job", "tres-per-node"),
    *("tres-per-task", "NumTasks", "Licenses", "Feature"),
)
# sacct holds its whole answer in memory. This is enough for some 200,000 jobs.
_MOST_SACCT_BYTES = 512 << 20
_JOBS_PER_COMMAND = 5000
# The options by which a job chooses each thing.
_CHOOSING = {
    "time": re.compile(r" (-t ?[0-9UI]|--time[= ])"),
    "memory": re.compile(r" --mem(-per-[cg]pu)?[= ]"),
    "partition": re.compile(r" (-p|--partition[= ])"),
    "nodes": re.compile(r" (-[Ncw]|--(nodes|nodelist|cpus-per-task|ntasks-per-node)[= ])"),
}


@dataclass(frozen=True)
class Asked:
    """Slurm has filled in its defaults, and does not record which of the values are those."""

    user: str
    account: str = ""
    partitions: tuple[str, ...] = ()
    qos: str = ""
    minutes: int | None = None  # 0 is no limit, and None that it has yet to get one
    resources: dict[str, int] = field(default_factory=dict)
    allocated_nodes: int = 0
    constraint: str = ""
    # Whether the job itself chose each key of _CHOOSING, as far as its command line shows.
    chose: dict[str, bool] = field(default_factory=dict)


# Each request, with the ids of the jobs that made it.
Alike = list[tuple[Asked, list[int]]]


def recorded_between(slurm: Slurm, start_ago: int, end_ago: int, timeout: float) -> Alike:
    """The jobs that were queued or ran at some time between so many seconds ago."""
    return _recorded(slurm, [f"--starttime=now-{start_ago}", f"--endtime=now-{end_ago}"], timeout)


def recorded_by_id(slurm: Slurm, ids: Sequence[int]) -> dict[int, Asked]:
    batches = (",".join(map(str, batch)) for batch in batched(ids, _JOBS_PER_COMMAND))
    found = (each for batch in batches for each in _recorded(slurm, [f"--jobs={batch}"], 120))
    return {number: asked for asked, numbers in found for number in numbers}


def _recorded(slurm: Slurm, which: Sequence[str], timeout: float) -> Alike:
    separator = f"|{secrets.token_hex(6)}|"
    form = ("--noheader", "--noconvert", "--parsable", f"--delimiter={separator}")
    listing = ("--allusers", "--allocations", *form, f"--format={','.join(RECORDED_FIELDS)}", *which)
    return parse_recorded(slurm.printed_within(timeout, _MOST_SACCT_BYTES, "sacct", *listing), separator)


def parse_recorded(printed: str, separator: str) -> Alike:
    return [
        (
            Asked(
                user=shown["User"],
                account=shown["Account"],
                partitions=tuple(filter(None, shown["Partition"].split(","))),
                qos=shown["QOS"],
                minutes=0 if shown["TimelimitRaw"] == "UNLIMITED" else _number(shown["TimelimitRaw"]) or None,
                resources=limits.amounts(shown["ReqTRES"]),
                allocated_nodes=_number(shown["AllocNodes"]),
                constraint=shown["Constraints"],
                chose=_chosen_in(shown["SubmitLine"]),
            ),
            ids,
        )
        for shown, ids in _alike(_recorded_rows(printed, separator), RECORDED_FIELDS)
    ]


def held_in(jobs: Iterable[Mapping[str, str]]) -> Alike:
    """From the HELD_FIELDS of the jobs that slurmctld has: the queue, and those that ended within MinJobAge."""
    return [
        (
            Asked(
                user=shown["UserName"],
                account=shown["Account"],
                partitions=tuple(filter(None, shown["Partition"].split(","))),
                qos=shown["QOS"],
                minutes=(seconds_in(shown["TimeLimit"]) or 0) // 60 or None,
                resources=_held_resources(shown),
                constraint=shown["Feature"],
            ),
            ids,
        )
        for shown, ids in _alike(map(itemgetter(*HELD_FIELDS), jobs), HELD_FIELDS)
    ]


def _recorded_rows(printed: str, separator: str) -> list[list[str]]:
    """Every field ends in `separator`, which no user can guess."""
    values, size = printed.split(separator)[:-1], len(RECORDED_FIELDS)
    is_cut = len(values) % size or (printed.strip() and not values)
    if is_cut or not all(_number(each.strip()) for each in values[::size]):
        # What was printed is not shown, since a command line may hold a password.
        raise MusterError("sacct printed something other than whole jobs")
    return batched(values, size)


def _alike(rows: Iterable[Sequence[str]], fields: Sequence[str]) -> Iterator[tuple[dict[str, str], list[int]]]:
    """Each distinct row, with the ids in its first field."""
    alike: dict[tuple[str, ...], list[int]] = {}
    for row in rows:
        alike.setdefault(tuple(row[1:]), []).append(int(row[0]))
    for texts, numbers in alike.items():
        yield {key: "" if text == "(null)" else text for key, text in zip(fields[1:], texts)}, numbers


def _number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0


def _chosen_in(command_line: str) -> dict[str, bool]:
    """That an option is missing proves nothing where a script may hold it."""
    options, wrap, _script = command_line.partition(" --wrap")
    is_whole = bool(wrap) or options.partition(" ")[0].endswith(("srun", "salloc"))
    chose = {}
    for what, pattern in _CHOOSING.items():
        if pattern.search(options):
            chose[what] = True
        elif is_whole and not pattern.search(command_line):
            chose[what] = False
    return chose


def script_gives_time(script: str) -> bool:
    return any(_CHOOSING["time"].search(" ".join(line.split())) for line in re.findall(r"(?m)^#SBATCH.*", script))


def _held_resources(shown: dict[str, str]) -> dict[str, int]:
    """Without accounting, Slurm counts neither GRES nor licenses among a job's resources."""
    resources = {name: amount for name, amount in limits.amounts(shown["tres-alloc"]).items() if "/" not in name}
    shares = {"tres-per-job": 1, "tres-per-node": resources.get("node", 1), "tres-per-task": _number(shown["NumTasks"])}
    for key, times in shares.items():
        for name, count in _counted(",".join(re.findall(r"gres[:/]([^,]+)", shown[key]))):
            resources[f"gres/{name}"] = count * times
    return resources | {f"license/{name}": count for name, count in _counted(shown["Licenses"])}


def _counted(listed: str) -> Iterator[tuple[str, int]]:
    for item in listed.split(","):
        if match := re.fullmatch(r"([\w.@:-]+?)(?:[:=*]([0-9]{1,9}))?", item, re.ASCII):
            yield match[1], int(match[2] or 1)

"""What jobs have asked for beyond what `Job` holds, and the memory that they use. Only a few checks need these."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from dataclasses import field

from ..._core.batches import batched
from ..._core.errors import MusterError
from ..._core.records import dataclass
from . import limits
from .client import Slurm
from .replies import pairs_in

FIELDS = ("JobID", "NumTasks", "NumNodes", "tres-alloc", "Reservation", "Licenses")
_JOBS_PER_COMMAND = 500
_MEGABYTES = {"": 2**-20, "K": 2**-10, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}


@dataclass(frozen=True)
class Demand:
    tasks: int = 1
    nodes: int = 1  # of a queued job, the fewest that it can run on
    memory_mb: int = 0  # on all of them together
    reservation: str = ""
    licenses: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class MemoryUse:
    resident_mb: float = 0
    virtual_mb: float = 0


def demands(slurm: Slurm) -> dict[int, Demand]:
    separator = f"|{secrets.token_hex(6)}|"
    fields = ",".join(f"{name}:{separator}" for name in FIELDS)
    return parse_demands(slurm.printed("squeue", "--all", "--noheader", f"--Format={fields}"), separator)


def parse_demands(printed: str, separator: str) -> dict[int, Demand]:
    values = [each.strip() for each in printed.split(separator)[:-1]]
    rows = batched(values, len(FIELDS))
    if any(len(row) != len(FIELDS) or not re.fullmatch(r"[0-9]+", row[0]) for row in rows):
        raise MusterError(f"squeue printed something other than whole jobs: {printed[:200]!r}")
    return {
        int(job): Demand(
            tasks=_count(tasks),
            nodes=_count(nodes),
            memory_mb=limits.amounts(resources).get("mem", 0),
            reservation="" if reservation == "(null)" else reservation,
            # Of a choice between licenses, the job needs no particular one.
            licenses={} if licenses == "(null)" or "|" in licenses else license_counts(licenses),
        )
        for job, tasks, nodes, resources, reservation, licenses in rows
    }


def license_counts(text: str) -> dict[str, int]:
    """From the setting Licenses, or from a job's request."""
    counts: dict[str, int] = {}
    for name, count in re.findall(r"([^,;:*=]+)(?:[:*=]([0-9]+))?", text):
        counts[name] = counts.get(name, 0) + int(count or 1)
    return counts


def ended_reservations(slurm: Slurm) -> set[str]:
    """The reservations that are not in force. slurmctld keeps one that has ended until its jobs have."""
    lines = slurm.printed("scontrol", "--oneliner", "show", "reservations").splitlines()
    shown = (pairs_in(line.partition(" Comment=")[0]) for line in lines if line.startswith("ReservationName="))
    return {
        each["ReservationName"]
        for each in shown
        if each.get("State") == "INACTIVE" and "FLEX" not in each.get("Flags", "")
    }


def memory_in_use(slurm: Slurm, job_ids: Sequence[int]) -> dict[int, MemoryUse]:
    """What each job's steps use together. A job that has no step, or whose nodes gather nothing, is left out."""
    found: dict[int, MemoryUse] = {}
    for batch in batched(job_ids, _JOBS_PER_COMMAND):
        jobs = ",".join(map(str, batch))
        listing = ("--allsteps", "--noheader", "--parsable2", "--format=JobID,TRESUsageInTot", f"--jobs={jobs}")
        found |= parse_memory_in_use(slurm.printed("sstat", *listing))
    return found


def parse_memory_in_use(printed: str) -> dict[int, MemoryUse]:
    found: dict[int, MemoryUse] = {}
    # An array's own id brings the steps of all its tasks, so a step may be listed twice.
    steps = {(job, name): usage for job, name, usage in re.findall(r"(?m)^([0-9]+)\.([^|\n]*)\|(.*)$", printed)}
    for (job, _name), usage in steps.items():
        amounts = re.findall(r"\b(v?mem)=([0-9]+(?:\.[0-9]+)?)([KMGTP]?)", usage)
        if step := {name: float(amount) * _MEGABYTES[unit] for name, amount, unit in amounts}:
            so_far = found.get(int(job), MemoryUse())
            found[int(job)] = MemoryUse(
                so_far.resident_mb + step.get("mem", 0), so_far.virtual_mb + step.get("vmem", 0)
            )
    return found


def _count(text: str) -> int:
    """The first figure of a count such as 4, 2-8 or 1K."""
    found = re.match(r"([0-9]+)(K?)", text)
    return max(int(found[1]) * (1024 if found[2] else 1), 1) if found else 1

"""What jobs have used, from sacct and, for the steps that still run, sstat."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field

from ..._core import typed
from ..._core.batches import batched
from ..._core.errors import MusterError
from ..._core.records import dataclass
from . import limits
from .client import Slurm
from .gpu_use import GpuUse, uses_in
from .replies import seconds_in

# None of them is a user's text.
FIELDS = (
    *("JobID", "JobIDRaw", "User", "Account", "State", "ExitCode", "NodeList", "NNodes", "NTasks"),
    *("ElapsedRaw", "TimelimitRaw", "TotalCPU", "AllocTRES", "TRESUsageInTot"),
)
_JOBS_PER_SSTAT = 200


@dataclass
class Step:
    """A figure that Slurm did not measure is None."""

    id: str
    state: str
    nodes: int
    tasks: int
    cpu_seconds: float | None = None
    memory_mb: float | None = None  # the sum of its tasks' peaks
    gpu_percent: float | None = None  # of one GPU


@dataclass
class Spent:
    label: str
    id: str
    user: str
    account: str
    state: str  # as in CANCELLED by 1000
    exit_code: int
    signal: int
    nodes: str
    seconds: int
    limit_seconds: int | None
    given: dict[str, int]
    steps: list[Step] = field(default_factory=list)
    gpu_uses: list[GpuUse] = field(default_factory=list)


def read_spent(slurm: Slurm, *conditions: str) -> list[Spent]:
    listing = ("--allusers", "--noheader", "--parsable2", "--units=K", f"--format={','.join(FIELDS)}")
    return parse_spent(slurm.printed("sacct", *listing, *conditions))


def parse_spent(printed: str) -> list[Spent]:
    jobs: dict[str, Spent] = {}
    for line in printed.splitlines():
        if line.count("|") != len(FIELDS) - 1:
            raise MusterError(f"sacct printed something other than a job: {line[:200]!r}")
        shown = dict(zip(FIELDS, line.split("|")))
        job, _dot, step = shown["JobID"].partition(".")
        if not step:
            jobs[job] = _job(shown)
        elif job in jobs:
            jobs[job].steps.append(_step(shown))
    return list(jobs.values())


def add_running_steps(slurm: Slurm, jobs: Sequence[Spent]) -> None:
    """Only their owner and admins get an answer. For anyone else those steps stay unknown."""
    running = {step.id: step for job in jobs for step in job.steps if step.state == "RUNNING"}
    ids = list(dict.fromkeys(step.partition(".")[0] for step in running))
    listing = ("--allsteps", "--noheader", "--parsable2", "--format=JobID,TRESUsageInTot")
    for batch in batched(ids, _JOBS_PER_SSTAT):
        with suppress(MusterError):
            printed = slurm.printed("sstat", *listing, f"--jobs={','.join(batch)}")
            for name, usage in re.findall(r"(?m)^([\w.]+)\|(.*)$", printed):
                if name in running:
                    _note_usage(running[name], usage)


def add_gpu_uses(slurm: Slurm, jobs: Sequence[Spent], label: str) -> None:
    """`label` names the jobs. Accounting gets a comment only at the job's end."""
    with_gpus = {job.id: job for job in jobs if job.given.get("gres/gpu")}
    if not with_gpus:
        return
    listing = ("--allusers", "--allocations", "--noheader", "--parsable2", "--format=JobIDRaw,AdminComment")
    comments = dict(re.findall(r"(?m)^([0-9]+)\|(.*)$", slurm.printed("sacct", *listing, f"--jobs={label}")))
    if any(job.state == "RUNNING" for job in with_gpus.values()):
        with suppress(MusterError):
            queued = slurm.job_fields(("JobID", "admin_comment"), f"--jobs={label}")
            comments |= {job["JobID"]: job["admin_comment"] for job in queued}
    for number, job in with_gpus.items():
        job.gpu_uses = uses_in(comments.get(number, ""))


def _job(shown: dict[str, str]) -> Spent:
    code, _colon, signal = shown["ExitCode"].partition(":")
    return Spent(
        label=shown["JobID"],
        id=shown["JobIDRaw"],
        user=shown["User"],
        account=shown["Account"],
        state=shown["State"],
        exit_code=_count(code),
        signal=_count(signal),
        nodes=shown["NodeList"],
        seconds=_count(shown["ElapsedRaw"]),
        # It may read Partition_Limit.
        limit_seconds=_count(shown["TimelimitRaw"]) * 60 or None,
        given=limits.amounts(shown["AllocTRES"]),
    )


def _step(shown: dict[str, str]) -> Step:
    step = Step(shown["JobIDRaw"], shown["State"], _count(shown["NNodes"]) or 1, _count(shown["NTasks"]) or 1)
    _note_usage(step, shown["TRESUsageInTot"])
    # Even `true` takes a millisecond, so none at all means that the node never said.
    step.cpu_seconds = _duration(shown["TotalCPU"]) or step.cpu_seconds
    return step


def _note_usage(step: Step, text: str) -> None:
    usage = dict(re.findall(r"([^,=]+)=([^,]+)", text))
    memory, gpus = (typed.as_amount(usage.get(key, "0")) for key in ("mem", "gres/gpuutil"))
    step.cpu_seconds = _duration(usage.get("cpu", ""))
    step.memory_mb = memory / 2**20 if memory and not isinstance(memory, str) else None
    step.gpu_percent = gpus if "gres/gpuutil" in usage and not isinstance(gpus, str) else None


def _duration(text: str) -> float | None:
    whole, _dot, part = text.partition(".")
    seconds = seconds_in(whole)
    return None if seconds is None else seconds + float(f"0.{_count(part):0{len(part)}}")


def _count(text: str) -> int:
    return int(text) if text.isdecimal() else 0

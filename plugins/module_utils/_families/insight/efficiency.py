"""What a job used of what it asked for, and what to ask for next time. What was not measured is None, never 0."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ..._core.records import dataclass
from ..._drivers.slurm.spent import Spent
from . import words

_HEADROOM = 1.25
# Slurm samples memory every 30 s by default, so the peak of a shorter job says little.
_SECONDS_TO_TRUST_MEMORY = 60


@dataclass(frozen=True)
class Use:
    """One run's. Memory is in megabytes, over all its nodes."""

    job: str
    state: str
    seconds: int
    limit_seconds: int | None
    cpus: int
    cpu_seconds: float | None
    memory_mb: int
    peak_memory_mb: float | None
    gpus: int
    cpu_percent: float | None
    memory_percent: float | None
    gpu_percent: float | None
    time_percent: float | None
    gpu_memory_percent: float | None  # the peak of its fullest GPU. With it, gpu_percent is a mean, and else a peak


def use_of(job: Spent) -> Use:
    # `extern` only holds a place, and a step that runs and did not answer may have used any amount.
    steps = [step for step in job.steps if step.cpu_seconds is not None or not step.id.endswith(".extern")]
    is_known = bool(steps) and all(step.cpu_seconds is not None for step in steps)
    cpu_seconds = sum(step.cpu_seconds or 0 for step in steps) if is_known else None
    peak = max((step.memory_mb for step in steps if step.memory_mb), default=None)
    gpu = max((step.gpu_percent for step in steps if step.gpu_percent is not None), default=None)
    cpus, memory, gpus = (job.given.get(name, 0) for name in ("cpu", "mem", "gres/gpu"))
    sampled = sum(each.gpus for each in job.gpu_uses)
    mean_gpu = _percent(sum(each.gpus * each.mean_percent for each in job.gpu_uses), sampled * 100)
    return Use(
        *(
            job.label,
            job.state.partition(" ")[0],
            job.seconds,
            job.limit_seconds,
            cpus,
            cpu_seconds,
            memory,
            peak,
            gpus,
        ),
        _percent(cpu_seconds, cpus * job.seconds),
        _percent(peak, memory),
        mean_gpu if sampled else _percent(gpu, gpus * 100),
        _percent(job.seconds, job.limit_seconds) if job.given else None,
        max((_percent(each.peak_mb, each.total_mb) or 0 for each in job.gpu_uses), default=None),
    )


def ran_out_of_memory(job: Spent) -> bool:
    """Without cgroups, Slurm ends such a job and records only that it failed or was cancelled."""
    if "OUT_OF_MEMORY" in (job.state, *(step.state for step in job.steps)):
        return True
    return job.state.startswith(("FAILED", "CANCELLED")) and (use_of(job).memory_percent or 0) > 100


def next_time(jobs: Sequence[Spent]) -> list[str]:
    """sbatch's options. For an array, those that fit its most demanding task."""
    options = []
    done = [job for job in jobs if job.state == "COMPLETED" and not ran_out_of_memory(job)]
    if cpus := _cpus_per_task(done):
        options.append(f"--cpus-per-task={cpus}")
    memory = [2 * job.given.get("mem", 0) / job.given.get("node", 1) for job in jobs if ran_out_of_memory(job)]
    for job in (job for job in done if job.seconds >= _SECONDS_TO_TRUST_MEMORY):
        memory += [_HEADROOM * step.memory_mb / step.nodes for step in job.steps if step.memory_mb]
    if any(memory):
        options.append(f"--mem={words.memory_option(max(memory))}")
    seconds = [2.0 * (job.limit_seconds or job.seconds) for job in jobs if job.state == "TIMEOUT"]
    if seconds := [*seconds, *(_HEADROOM * job.seconds + 300 for job in done)]:
        options.append(f"--time={words.time_option(max(seconds))}")
    return options


def described(use: Use) -> Iterator[str]:
    def line(name: str, percent: float | None, detail: str) -> str:
        return f"{name:7}{'unknown' if percent is None else f'{percent:.0f}%':>8}  {detail}"

    cpu = "of " if use.cpu_percent is None else f"{use.cpu_percent * use.cpus / 100:.1f} of "
    yield line("CPU", use.cpu_percent, f"{cpu}{words.count(use.cpus, 'CPU')}")
    peak = "of " if use.peak_memory_mb is None else f"{words.size(use.peak_memory_mb)} at its peak, of "
    yield line("Memory", use.memory_percent, f"{peak}{words.size(use.memory_mb)}")
    if use.gpu_memory_percent is not None:
        memory = f"with at most {use.gpu_memory_percent:.0f}% of one's memory"
        yield line("GPU", use.gpu_percent, f"on average, of {words.count(use.gpus, 'GPU')}, {memory}")
    elif use.gpus:
        yield line("GPU", use.gpu_percent, f"at its peak, of {words.count(use.gpus, 'GPU')}")
    limit = f" of {words.duration(use.limit_seconds)}" if use.limit_seconds else ", with no limit of its own"
    yield line("Time", use.time_percent, f"{words.duration(use.seconds)}{limit}")


def advice_lines(jobs: Sequence[Spent]) -> list[str]:
    options = next_time(jobs)
    return ["", "Next time, for work of this size:", *(f"#SBATCH {each}" for each in options)] if options else []


def _cpus_per_task(jobs: Sequence[Spent]) -> int:
    """0 where it is not known, or as many were used as is usual."""
    known = [(job, use) for job, use in zip(jobs, map(use_of, jobs)) if use.cpu_percent is not None]
    wanted = has = 0
    for job, use in known:
        per_task = use.cpus // max(step.tasks for step in job.steps)
        has, wanted = max(has, per_task), max(wanted, math.ceil(_HEADROOM * per_task * (use.cpu_percent or 0) / 100), 1)
    return wanted if wanted < has else 0


def _percent(used: float | None, given: float | None) -> float | None:
    return round(100 * used / given, 1) if used is not None and given else None

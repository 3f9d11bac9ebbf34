"""muster job"""

from __future__ import annotations

import argparse
import json
from typing import Any, TextIO

from .._core.errors import MusterError
from .._drivers.slurm.spent import add_gpu_uses, add_running_steps, read_spent
from .._families.insight.efficiency import advice_lines, described, next_time, use_of
from . import asking_slurm
from .output import write_rows

_COLUMNS = ("cpu", "memory", "gpu", "time")


def add_to(commands: Any) -> None:
    meaning = "show what a job used of what it asked for, and what to ask for next time"
    parser = commands.add_parser("job", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("job", type=asking_slurm.job_id)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    slurm = asking_slurm.view().slurm
    if not (jobs := read_spent(slurm, f"--jobs={given.job}")):
        raise MusterError(f"Slurm shows you no job {given.job}. Check the id with sacct.")
    if not (jobs := [job for job in jobs if job.given]):
        raise MusterError(f"Job {given.job} has not started. `muster why {given.job}` says why.")
    add_running_steps(slurm, jobs)
    add_gpu_uses(slurm, jobs, given.job)
    uses = list(map(use_of, jobs))
    if given.format == "json":
        out.write(json.dumps({"runs": list(map(vars, uses)), "next_time": next_time(jobs)}, indent=2) + "\n")
        return
    if len(uses) == 1:
        out.writelines(f"{line}\n" for line in (f"Job {uses[0].job}, {uses[0].state.lower()}", *described(uses[0])))
    else:
        columns = [name for name in _COLUMNS if name != "gpu" or uses[0].gpus]
        rows = [{**vars(use), **{name: _cell(vars(use)[f"{name}_percent"]) for name in columns}} for use in uses]
        write_rows(out, "table", ("job", "state", *columns), rows)
    out.writelines(f"{line}\n" for line in advice_lines(jobs))


def _cell(percent: float | None) -> str:
    return "unknown" if percent is None else f"{percent:.0f}%"

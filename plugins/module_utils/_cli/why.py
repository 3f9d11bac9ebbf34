"""muster why"""

from __future__ import annotations

import argparse
import json
import textwrap
from collections.abc import Iterator
from typing import Any, TextIO

from .._core.errors import MusterError, some_of
from .._families.insight.view import Answer, Queued, View
from .._families.insight.waiting import explain_waiting
from . import asking_slurm
from .output import visible

_OPEN = ("RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "STOPPED")
_MOST_ANSWERS = 50
# A job's label, its state, Slurm's reason, and the answer.
Answered = tuple[str, str, str, Answer]


def add_to(commands: Any) -> None:
    meaning = "say why a job waits or has failed, and what you can do"
    parser = commands.add_parser("why", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("job", nargs="?", type=asking_slurm.job_id, help="by default, each of your waiting jobs")
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    view = asking_slurm.view()
    jobs = view.jobs(f"--jobs={given.job}") if given.job else view.jobs("--me", "--states=PENDING")
    jobs = [job for job in jobs if job["State"] in ("PENDING", "SPECIAL_EXIT", *_OPEN)]
    answers = [_queued(job, view) for job in jobs[:_MOST_ANSWERS]]
    if given.job and not answers:
        answers = list(_ended(given.job, view))
    if len(jobs) > _MOST_ANSWERS:
        err.write(f"muster: warning: these are the first {_MOST_ANSWERS} of {len(jobs)} jobs. Name any other.\n")
    if given.format == "json":
        rows = [
            {"job": job, "state": state, "reason": reason, **vars(answer)} for job, state, reason, answer in answers
        ]
        out.write(json.dumps(rows, indent=2) + "\n")
        return
    alike: dict[Answer, list[str]] = {}
    for job, _state, _reason, answer in answers:
        alike.setdefault(answer, []).append(job)
    for answer, labels in alike.items():
        out.write(textwrap.fill(visible(f"Job {some_of(labels)}: {answer.cause} {answer.advice}"), 100) + "\n")
        out.write(f"    {answer.command}\n" if answer.command else "")
    out.write("" if answers else "None of your jobs is waiting.\n")


def _queued(job: Queued, view: View) -> Answered:
    is_open = job["State"] in _OPEN
    answer = Answer(f"It is {job['State'].lower()} on {job['NodeList']}.") if is_open else explain_waiting(job, view)
    return job["JobArrayID"], job["State"], job["Reason"], answer


def _ended(label: str, view: View) -> Iterator[Answered]:
    from .._drivers.slurm.spent import read_spent
    from .._families.insight.endings import explain_ending

    if not view.config.get("AccountingStorageType", "").endswith("slurmdbd"):
        raise MusterError(f"Job {label} is not in the queue, and this cluster keeps no accounting of ended jobs.")
    if not (jobs := read_spent(view.slurm, f"--jobs={label}")):
        raise MusterError(f"Slurm shows you no job {label}. Check the id with sacct.")
    yield from ((job.label, job.state.partition(" ")[0], "", explain_ending(job)) for job in jobs)

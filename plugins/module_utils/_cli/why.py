"""muster why"""

from __future__ import annotations

import argparse
import json
import textwrap
from typing import Any, TextIO

from .._core.errors import some_of
from .._families.insight.answers import MOST_ANSWERS, answers_for
from .._families.insight.view import Answer
from . import asking_slurm
from .output import visible


def add_to(commands: Any) -> None:
    meaning = "say why a job waits or has failed, and what you can do"
    parser = commands.add_parser("why", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("job", nargs="?", type=asking_slurm.job_id, help="by default, each of your waiting jobs")
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    answers, count = answers_for(given.job or "", asking_slurm.view())
    if count > MOST_ANSWERS:
        err.write(f"muster: warning: these are the first {MOST_ANSWERS} of {count} jobs. Name any other.\n")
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

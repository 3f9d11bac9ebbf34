"""muster usage"""

from __future__ import annotations

import argparse
from typing import Any, TextIO

from .._families.insight.usage import USE_FIELDS, WASTE_FIELDS, ended_jobs, led_by, use_rows, waste_rows
from . import arguments, asking_slurm
from .output import FORMATS, write_rows


def add_to(commands: Any) -> None:
    meaning = "show your accounts' use, shares and budgets"
    parser = commands.add_parser("usage", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("--waste", choices=("user", "account"), help="rank these by what their ended jobs left unused")
    parser.add_argument("--since", type=arguments.moment, default="7d", metavar="TIME", help="for --waste (default 7d)")
    parser.add_argument("--format", choices=FORMATS, default="table")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    view = asking_slurm.view()
    if given.waste:
        jobs = ended_jobs(view, given.since, view.now)
        write_rows(out, given.format, (given.waste, *WASTE_FIELDS), waste_rows(jobs, given.waste))
        return
    user = asking_slurm.own_name()
    rows = [{**row, "refills": view.refilling()} for row in use_rows(view, user, led_by(user, view))]
    write_rows(out, given.format, USE_FIELDS, rows)
    if given.format == "table":
        out.write(f"{view.refilling()}\n" if rows else "You are in no account.\n")

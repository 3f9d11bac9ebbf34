"""muster directory"""

from __future__ import annotations

import argparse
import syslog
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.errors import visible_text
from .._core.runner import Runner
from .._engine.machine import Machine


def add_to(commands: Any) -> None:
    meaning = "keep homes and Slurm's accounts in step with the directory"
    actions = commands.add_parser("directory", help=meaning, description=meaning).add_subparsers(
        required=True, metavar="ACTION"
    )
    meaning = "do now what the timer does every few minutes"
    parser = actions.add_parser("sync", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("--dry-run", action="store_true", help="only print what it would do")
    parser.add_argument("--allow-removals", action="store_true", help="bar those who have left, however many they are")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> int:
    from .._families.directory.sync import sync

    synced = sync(Machine(Runner(syslog.syslog), Clock(), dry_run=given.dry_run), given.allow_removals)
    out.writelines(f"{visible_text(change)}\n" for change in synced.changes)
    err.writelines(f"muster: error: {visible_text(problem)}\n" for problem in synced.problems)
    return int(bool(synced.problems))

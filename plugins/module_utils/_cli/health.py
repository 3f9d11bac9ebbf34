"""muster health"""

from __future__ import annotations

import argparse
import syslog
from typing import Any, TextIO

from .._core.runner import Runner
from .._families.slurm.health import Checks, act_on, find_faults


def add_to(commands: Any) -> None:
    meaning = "check this node's mounts, disks, memory and GPUs, and drain or resume it, as Slurm does regularly"
    parser = commands.add_parser("health", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("--dry-run", action="store_true", help="only print the faults")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> int:
    checks, runner = Checks.load(), Runner(syslog.syslog)
    slurm = checks.slurm(runner)
    node = slurm.node(checks.node)
    faults = find_faults(checks, node, runner)
    out.writelines(f"{checks.node}: {fault}\n" for fault in faults or ["healthy"])
    if not given.dry_run:
        act_on(faults, node, slurm)
    return int(bool(faults))

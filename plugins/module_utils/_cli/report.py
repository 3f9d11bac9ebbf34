"""muster report"""

from __future__ import annotations

import argparse
import os
import syslog
import time
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from .._core.runner import Runner
from .._drivers.slurm.client import Slurm
from .._drivers.slurm.installation import Installation
from .._families.insight.view import View
from .._families.telemetry.config import Config
from .._families.telemetry.report import page
from .._families.telemetry.store import opened
from . import arguments


def add_to(commands: Any) -> None:
    meaning = "write one HTML page on utilisation, queue waits and node trouble"
    parser = commands.add_parser("report", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help="by default, standard output")
    arguments.add_collector(parser)
    arguments.add_window(parser, "7d")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    config = arguments.config_of(given)
    with opened(config, writing=False) as store:
        text = page(store, *arguments.window(given), config.interval, _slurm_here(config))
    if given.output:
        # It names users and their jobs.
        with open(given.output, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as stream:
            stream.write(text)
    else:
        out.write(text)


def _slurm_here(config: Config) -> View | None:
    """The history has what jobs were given. What they used is only in Slurm's accounting, which needs its commands."""
    if not (config.accounting and config.location):
        return None
    return View(Slurm(Installation(Runner(syslog.syslog), **config.location)), time.time())

"""muster report"""

from __future__ import annotations

import argparse
import os
from functools import partial
from pathlib import Path
from typing import Any, TextIO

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
        text = page(store, *arguments.window(given), config.interval)
    if given.output:
        # It names users and their jobs.
        with open(given.output, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as stream:
            stream.write(text)
    else:
        out.write(text)

"""muster join"""

from __future__ import annotations

import argparse
import syslog
from typing import Any, TextIO


def add_to(commands: Any) -> None:
    meaning = "on a new VM: register its name, fetch the cluster's key and start its daemon, as happens at boot"
    parser = commands.add_parser("join", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("--timeout", type=int, default=1800, help="how many seconds to keep trying (default 1800)")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    from .._core.clock import Clock
    from .._core.runner import Runner
    from .._families.autoscale.hosts.boot import join

    def log(line: str) -> None:
        err.write(f"{line}\n")
        err.flush()

    join(Runner(syslog.syslog), Clock(), given.timeout, log)

"""muster ready"""

from __future__ import annotations

import argparse
import syslog
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.errors import MusterError
from .._core.runner import Runner
from .._engine.machine import Machine
from .._families.readiness.asking import ask
from .._families.readiness.spec import NOT_READY, SERVICE, AskedNodes, Watched


def add_to(commands: Any) -> None:
    meaning = f"say whether this node has what its jobs need. The status is {NOT_READY} if not"
    parser = commands.add_parser("ready", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("--forget", action="store_true", help="first forget the InfiniBand ports that it has had")
    # For the services and the scripts that site.yml puts in place.
    parser.add_argument("service", nargs="?", choices=("watch", "ask"), help=argparse.SUPPRESS)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    parser.add_argument("--starting", help=argparse.SUPPRESS)


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> int:
    def log(line: str) -> None:
        err.write(f"{line}\n")
        err.flush()

    machine = Machine(Runner(syslog.syslog), Clock())
    if given.service == "ask":
        from .._families.readiness import head

        head.ask_nodes(AskedNodes.load(), machine, log, given.once)
        return 0
    watched = Watched.load()
    if given.service or given.job or given.starting:
        return NOT_READY if _act(given, watched, machine, log) else 0
    if given.forget:
        from .._families.readiness.looking import forget

        forget()
    lack = ask(watched.port, "127.0.0.1")
    if lack is None:
        raise MusterError(f"{SERVICE} gives no answer. See journalctl -u {SERVICE}, or run site.yml.")
    out.write(f"not ready: {lack}\n" if lack else "ready\n")
    return NOT_READY if lack else 0


def _act(given: argparse.Namespace, watched: Watched, machine: Machine, log: Any) -> bool:
    from .._families.readiness import node

    if given.service:
        node.watch(watched, machine, log)
    if given.job:
        return node.turns_job_away(watched, given.job, machine, log)
    return node.keeps_daemon_down(watched, given.starting, machine, log)

"""muster certificates"""

from __future__ import annotations

import argparse
import syslog
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.runner import Runner
from .._families.certificates import renewal, service


def add_to(commands: Any) -> None:
    meaning = "keep the cluster's certificates fresh"
    own = commands.add_parser("certificates", help=meaning, description=meaning)
    steps = own.add_subparsers(required=True, metavar="COMMAND")
    steps.add_parser("renew", help="renew this host's certificate if it is due, as a timer does").set_defaults(
        run=_renew
    )
    steps.add_parser("serve", help="on the head: issue certificates, as its service does").set_defaults(run=_serve)


def _renew(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    out.write("The certificate is renewed.\n" if renewal.renew(Clock()) else "The certificate is not due yet.\n")


def _serve(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    service.serve(Runner(syslog.syslog), Clock(), lambda line: err.writelines([line, "\n"]))

"""muster mail"""

from __future__ import annotations

import argparse
import os
import syslog
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.errors import MusterError
from .._core.runner import Runner
from .._families.insight.mailed import use_for_mail
from .._families.slurm.mail import send
from . import asking_slurm


def add_to(commands: Any) -> None:
    meaning = "send a job's mail, as slurmctld does for --mail-type"
    parser = commands.add_parser("mail", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("--server", default="", help="host:port. By default this host's own mail system")
    parser.add_argument("--sender", default="")
    parser.add_argument("subject")
    parser.add_argument("to", help="addresses or login names, with commas between")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    use = use_for_mail(given.subject, os.environ, asking_slurm.view().slurm, Clock())
    try:
        send(given.subject, given.to, given.server, given.sender, os.environ, Runner(syslog.syslog), use)
    except MusterError as fault:
        # slurmctld does not show what its MailProg says.
        syslog.syslog(syslog.LOG_ERR, str(fault))
        raise

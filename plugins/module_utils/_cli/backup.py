"""muster backup"""

from __future__ import annotations

import argparse
import sys
import syslog
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.errors import MusterError, visible_text
from .._core.runner import Runner
from .._engine.machine import Machine

_ACTIONS = {
    "now": "make, prove and copy one now",
    "due": "do so if one is due; the timer runs this",
    "receive": "take in another host's copy; sshd runs this",
}


def add_to(commands: Any) -> None:
    meaning = "make an automatic backup of this host's part of Slurm"
    parser = commands.add_parser("backup", help=meaning, description=meaning)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for action, meaning in _ACTIONS.items():
        actions.add_parser(action, help=meaning, description=meaning).set_defaults(run=run, action=action)


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> int:
    from .._families.slurm_backups import copying, making
    from .._families.slurm_backups.spec import BackupSettings

    settings = BackupSettings.load()
    if given.action == "receive":
        copying.receive(sys.stdin.buffer, settings.policy)
        return 0
    if not settings.host.parts:
        raise MusterError("This host only keeps copies. Run this on the primary controller or the database host.")
    made, faults = making.run_round(settings, Machine(Runner(syslog.syslog), Clock()), given.action == "due")
    out.writelines(f"{line}\n" for line in made)
    err.writelines(f"muster: error: {visible_text(fault)}\n" for fault in faults)
    return int(bool(faults))

"""What the commands for ordinary users share. They ask Slurm as that user, and so see only what it shows them."""

from __future__ import annotations

import argparse
import os
import pwd
import re
import syslog
import time

from .._core.runner import Runner
from .._drivers.slurm.client import Slurm
from .._drivers.slurm.installation import Installation
from .._families.insight.view import View


def view() -> View:
    return View(Slurm(Installation(Runner(syslog.syslog))), time.time())


def own_name() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def job_id(text: str) -> str:
    """squeue shows the waiting tasks of an array as 7_[1-9], which stands for the array here."""
    if not (found := re.fullmatch(r"([0-9]{1,10}(?:[_+][0-9]{1,10})?)(_\[.*)?", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is no job's id. Write it as squeue does, such as 4182 or 4182_7.")
    return found[1]

"""What a worker knows of its user."""

from __future__ import annotations

import os
import pwd
import syslog
import time
from pathlib import Path

from ...._core.runner import Runner
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.installation import Installation
from ...insight.view import View
from ..spec import PortalSettings


def account() -> pwd.struct_passwd:
    return pwd.getpwuid(os.getuid())


def path_of(text: str) -> Path:
    """A relative one, and ~, start at the user's home."""
    return Path(os.path.normpath(Path(account().pw_dir, text[1:].lstrip("/") if text[:2] in ("~", "~/") else text)))


def installation() -> Installation:
    return Installation(Runner(syslog.syslog), **vars(PortalSettings.load().location))


def view() -> View:
    return View(Slurm(installation()), time.time())

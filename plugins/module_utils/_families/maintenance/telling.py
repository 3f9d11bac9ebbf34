"""Tells users of the windows when they log in. The text is a file, so that no login waits for Slurm."""

from __future__ import annotations

from pathlib import Path

from ..._core.files import read_text
from ..._engine.machine import Machine
from ..._engine.resources.base import HEADER
from ..._engine.resources.files import write

_NOTICE, _PROFILE = Path("/etc/muster/maintenance"), "/etc/profile.d/muster-maintenance.sh"


def tell(machine: Machine, text: str) -> bool:
    """Whether that was new here."""
    if (read_text(_NOTICE) or "") == text:
        return False
    write(_PROFILE, f"{HEADER}case $- in *i*) cat {_NOTICE} 2>/dev/null ;; esac\n".encode(), "root", "0644")
    write(str(_NOTICE), text.encode(), "root", "0644")
    return True

"""SELinux's booleans."""

from __future__ import annotations

from pathlib import Path

from ..._core.files import read_text
from ..outcome import Change
from .system import Command

SELINUX = Path("/sys/fs/selinux")


def is_enforcing() -> bool:
    return (read_text(SELINUX / "enforce") or "").strip() == "1"


def switched_on(boolean: str, finding: str) -> list[Command]:
    """For good. There is nothing to do where the policy lacks the boolean, or is not enforced."""
    # The file has the current value, and then the pending one.
    if not is_enforcing() or not (read_text(SELINUX / "booleans" / boolean) or "").startswith("0"):
        return []
    return [Command(["setsebool", "-P", boolean, "on"], finding, Change("switch on", boolean))]

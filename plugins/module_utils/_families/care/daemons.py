"""A scheduler's daemons, one by one. Their pid files may be among what is lost."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._host import processes

_END_SECONDS = 120


@dataclass(frozen=True)
class Process:
    pid: int
    program: str
    state: str
    parent: int

    @classmethod
    def at(cls, folder: Path) -> Process | None:
        """From its folder under /proc, or a thread's."""
        try:
            start, rest = (folder / "stat").read_text(errors="replace").rsplit(") ", 1)
        except (OSError, ValueError):
            return None
        return cls(int(folder.name), start.partition(" (")[2], rest.split()[0], int(rest.split()[1]))


def running() -> list[Process]:
    """Those of this host itself, and none in a container on it."""
    found = ((folder, Process.at(folder)) for folder in processes.PROC.glob("[0-9]*"))
    return [each for folder, each in found if each and each.state not in "ZX" and not _is_in_container(folder)]


def named(*programs: str) -> list[int]:
    return [each.pid for each in running() if each.program in programs]


def states_of(pid: int) -> set[str]:
    """Those of all its threads."""
    with suppress(OSError):
        return {each.state for each in map(Process.at, (processes.PROC / f"{pid}/task").iterdir()) if each}
    return set()


def end(what: str, find: Callable[[], list[int]], clock: Clock, first: int = signal.SIGTERM) -> None:
    """One that hangs is killed, since that may be the reason for a restore."""
    for number in (first, signal.SIGKILL):
        for pid in find():
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        if any(not find() for poll in clock.polls(_END_SECONDS, 0.5)):
            return
    raise MusterError(f"{what} does not end, even when it is killed. Check its disk, and run restore again.")


def _is_in_container(folder: Path) -> bool:
    """It then has a further process id."""
    with suppress(OSError):
        lines = (folder / "status").read_text(errors="replace").splitlines()
        return any(line.startswith("NSpid:") and len(line.split()) > 2 for line in lines)
    return False

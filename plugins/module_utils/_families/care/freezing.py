"""Holds daemons still for a moment. Their files are then as after a power cut, which they are built to start from."""

from __future__ import annotations

import os
import secrets
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..._core.errors import MusterError
from ..._engine.machine import Machine
from .daemons import states_of

# Less than the 4 minutes after which a shadow master of Grid Engine would take over.
LONGEST_SECONDS = 120
_STOP_SECONDS = 30


@contextmanager
def frozen(writers: Callable[[], list[int]], machine: Machine) -> Iterator[None]:
    """A timer of systemd's lets them go on if this process is killed, and is set before any is stopped."""
    stopped: list[int] = []
    timers: list[str] = []
    began = machine.clock.monotonic()
    try:
        # One may have forked just before it stopped.
        while new := [pid for pid in writers() if pid not in stopped]:
            timers.append(_set_timer(new, machine))
            stopped += new
            _send(new, signal.SIGSTOP)
            if not any(_stand_still(new) for poll in machine.clock.polls(_STOP_SECONDS, 0.2)):
                raise MusterError(f"The scheduler's daemons did not pause within {_STOP_SECONDS} s. Check their disk.")
        yield
        if stopped and (machine.clock.monotonic() - began >= LONGEST_SECONDS or not _stand_still(stopped)):
            raise MusterError(
                f"The scheduler's daemons went on during the copy, which may take {LONGEST_SECONDS} s at most. "
                "Choose a backup folder on a faster disk, and run it again."
            )
    finally:
        _send(stopped[::-1], signal.SIGCONT)
        if timers:
            machine.runner.run(["systemctl", "stop", *timers], changing=True)


def _set_timer(pids: list[int], machine: Machine) -> str:
    name = f"muster-thaw-{secrets.token_hex(4)}"
    timer = [f"--unit={name}", f"--on-active={LONGEST_SECONDS}", "--timer-property=AccuracySec=1s", "--collect"]
    machine.runner.output(
        ["systemd-run", *timer, "/bin/sh", "-c", f"kill -CONT {' '.join(map(str, pids))}"], changing=True
    )
    return f"{name}.timer"


def _send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _stand_still(pids: list[int]) -> bool:
    return all(states_of(pid) <= set("TtZX") for pid in pids)

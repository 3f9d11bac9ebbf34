"""The saved state, which follows the live queue by some seconds."""

from __future__ import annotations

import struct
from pathlib import Path

from ...._core.clock import Clock
from ..shadow.daemons import QUICK_POLL
from ..shadow.state import State
from .queue import Queue

# slurmctld saves a change at once, or five seconds after its last save. A large queue takes some more.
_SAVE_SECONDS = 15
# After the text PROTOCOL_VERSION: the version, the time of the save, and the next job id.
_HEADER = struct.Struct("!21xHqI")
_LONGEST_DELAY = 7


def state_with(queue: Queue, folder: Path, clock: Clock) -> State:
    """Waits until the live queue's last submission and last start are on disk."""
    entries = queue.entries.values()
    times = [(each.shown["StartTime" if each.runs else "SubmitTime"], each.id) for each in entries]
    newest = max(((int(time), number) for time, number in times if time.isdecimal()), default=(0, 0))
    for _poll in clock.polls(_SAVE_SECONDS, longest_pause=QUICK_POLL):
        if last_save(folder) >= newest or clock.now() > newest[0] + _SAVE_SECONDS:
            break
    return State.read(folder)


def await_next_save(folder: Path, after: tuple[int, int], clock: Clock) -> None:
    for _poll in clock.polls(_LONGEST_DELAY, longest_pause=QUICK_POLL):
        if last_save(folder) > after:
            return


def last_save(folder: Path) -> tuple[int, int]:
    """Its time, and the last job id that had been given out. Zeros in the moment when the file is replaced."""
    try:
        with (folder / "job_state").open("rb") as stream:
            time, number = _HEADER.unpack(stream.read(_HEADER.size))[1:]
    except (FileNotFoundError, struct.error):
        return 0, 0
    return time, number - 1

"""The timers that outlive a cycle. They are kept by NodeId, since names are reused."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.files import make_folder
from ..._core.records import dataclass

_FIX = "Delete it, and every timer starts again."


@dataclass
class Timers:
    started: float
    needed: float  # when it last had a job, or a queued one counted on it
    heard: float | None = None  # when the scheduler last heard from it
    reserved: float | None = None  # since when it has been up and empty, with queued jobs counting on it
    gone: float | None = None  # since when it has had no VM that runs
    stranger: bool = False  # no VM of ours ever had its id, so it may be another cluster's
    leaving: str = ""  # why it is being deleted
    lacked: str = ""  # the bucket for which Azure had no capacity, if that is why a Slurm node's VM failed


@dataclass
class Memory:
    vms: dict[str, Timers] = field(default_factory=dict)
    # Until when, and why: for a bucket, or for a Slurm node that we marked down.
    pauses: dict[str, tuple[float, str]] = field(default_factory=dict)
    kept_alive: list[str] = field(default_factory=list)  # the nodes that we added to SuspendExcNodes
    kept_by_hand: list[str] = field(default_factory=list)  # by `muster scale keep_alive`

    @classmethod
    def load(cls, path: Path) -> Memory:
        return stored.load(path, MEMORY_FORMAT, _FIX) or cls()

    def save(self, path: Path) -> None:
        make_folder(path.parent, 0o755)
        stored.save(path, MEMORY_FORMAT, self)

    def paused(self, now: float) -> dict[str, str]:
        self.pauses = {key: pause for key, pause in self.pauses.items() if pause[0] > now}
        return {
            key: f"{why}, so it is paused for {until - now:.0f} s more" for key, (until, why) in self.pauses.items()
        }


MEMORY_FORMAT = Format(Memory)

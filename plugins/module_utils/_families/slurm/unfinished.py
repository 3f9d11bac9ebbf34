"""What a change has begun. It is written down first, so that the next run can finish it if this one is killed."""

from __future__ import annotations

from dataclasses import field, replace
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from ..._drivers.slurm.replies import NodeStatus
from .changes import Action

FILE = "unfinished.json"


@dataclass(frozen=True)
class NodesBefore:
    """The nodes just before a change."""

    # Those that took jobs and answered, each with the time at which its slurmd had started.
    sound: dict[str, int] = field(default_factory=dict)
    # A few whose slurmd was seen to listen, and should outlive the change.
    sample: list[NodeStatus] = field(default_factory=list)
    drain_reasons: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Switch:
    """All that it takes to prove a change of the files, or to undo it."""

    before: dict[str, str]
    after: dict[str, str]
    action: Action
    home: str  # before the change
    cluster_id: str = ""
    # The files that were there and were not ours.
    foreign: dict[str, str] = field(default_factory=dict)
    nodes: NodesBefore = field(default_factory=NodesBefore)


@dataclass(frozen=True)
class Unfinished:
    # The first build, which has no record until slurmctld runs.
    building: bool = False
    # Those that were closed, each with the state that it had.
    partitions: dict[str, str] = field(default_factory=dict)
    # Of those, the ones that were made DOWN. The others are INACTIVE.
    paused: list[str] = field(default_factory=list)
    # The nodes that were drained, to be redefined.
    held: list[str] = field(default_factory=list)
    # Until it is proven or undone.
    switch: Switch | None = None

    @classmethod
    def read(cls, home: Path) -> Unfinished:
        fix = "Check each partition's state with sinfo, and delete it."
        return stored.load(home / FILE, UNFINISHED_FORMAT, fix) or cls()

    @classmethod
    def amend(cls, home: Path, **parts: Any) -> None:
        found = cls.read(home)
        if (amended := replace(found, **parts)) != found:
            amended.write(home)

    def write(self, home: Path) -> None:
        if self == Unfinished():
            (home / FILE).unlink(missing_ok=True)
        else:
            stored.save(home / FILE, UNFINISHED_FORMAT, self)

    @property
    def closed(self) -> dict[str, str]:
        """The states that the change gave those partitions."""
        return {name: "DOWN" if name in self.paused else "INACTIVE" for name in self.partitions}

    @property
    def findings(self) -> list[str]:
        return [
            f"Partition {name} was {self.partitions[name]}, and a run that has not finished made it {state}."
            for name, state in self.closed.items()
        ]


UNFINISHED_FORMAT = Format(Unfinished)

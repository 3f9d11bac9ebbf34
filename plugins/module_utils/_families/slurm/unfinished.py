"""What a change has begun. It is written down first, so that the next run can finish it if this one is killed."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format

_FILE = "unfinished.json"


@dataclass(frozen=True)
class Unfinished:
    # The first build, which has no record until slurmctld runs.
    building: bool = False
    # Those that were made INACTIVE, each with the state that it had.
    partitions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, home: Path) -> Unfinished:
        fix = "Check each partition's state with sinfo, and delete it."
        return stored.load(home / _FILE, UNFINISHED_FORMAT, fix) or cls()

    def write(self, home: Path) -> None:
        if self == Unfinished():
            (home / _FILE).unlink(missing_ok=True)
        else:
            stored.save(home / _FILE, UNFINISHED_FORMAT, self)

    @property
    def findings(self) -> list[str]:
        return [
            f"Partition {name} was {state}, and a run that has not finished made it INACTIVE."
            for name, state in self.partitions.items()
        ]


UNFINISHED_FORMAT = Format(Unfinished)

"""What every kind of resource does, and the loop that compares and applies a list of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import field
from enum import IntEnum
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from ..._core.files import LOCK_SECONDS, SLURM_LOCK, locked
from ..._core.records import dataclass
from ..._host.paths import PathState, path_state
from ..machine import Machine
from ..outcome import Change, Diff

RUN_SITE = "Run site.yml."
HEADER_MARK = "Written by muster.hpc."
HEADER = f"# {HEADER_MARK} An edit here is undone by the next run.\n"


class Turn(IntEnum):
    """The order in which the kinds are applied. Files come before packages, since one may name a repository."""

    USERS = 1
    FOLDERS = 2
    FILES = 3
    PACKAGES = 4
    PACKAGE_FILES = 5
    HOLDS = 6
    SERVICES = 7
    COMMANDS = 8


@dataclass(frozen=True)
class Difference:
    """A resource that is not as it should be."""

    resource: Any
    change: Change
    finding: str  # for doctor, with no full stop
    diffs: Sequence[Diff] = ()


@dataclass
class Comparison:
    """One look at a host, for the resources of one stage. It also carries what their applying has done."""

    machine: Machine
    # The files whose content changes, so that the services which read them restart.
    rewritten: set[str] = field(default_factory=set)
    # Of those, the ones that can be put back, as they were.
    earlier: dict[str, PathState] = field(default_factory=dict)
    done: list[Difference] = field(default_factory=list)
    _paths: dict[str, PathState | None] = field(default_factory=dict)

    def path(self, path: str) -> PathState | None:
        if path not in self._paths:
            self._paths[path] = path_state(Path(path))
        return self._paths[path]


class Resource:
    """One thing that a host should have. A kind that is quicker in a batch overrides the two class methods instead."""

    turn: ClassVar[Turn] = Turn.COMMANDS

    def parts(self) -> Sequence[Resource]:
        """For a kind that is made of others."""
        return [self]

    def compare(self, seen: Comparison) -> Difference | None:
        """Changes nothing."""
        raise NotImplementedError

    def apply(self, seen: Comparison) -> None:
        raise NotImplementedError

    @property
    def needs_cluster_lock(self) -> bool:
        return False

    @classmethod
    def compare_all(cls, resources: Sequence[Any], seen: Comparison) -> Iterator[Difference]:
        return filter(None, (each.compare(seen) for each in resources))

    @classmethod
    def apply_all(cls, differences: Sequence[Difference], seen: Comparison) -> None:
        for difference in differences:
            difference.resource.apply(seen)
            seen.done.append(difference)


def compare(resources: Iterable[Resource], seen: Comparison) -> list[Difference]:
    """In the order in which they are applied: by their kinds' turns, and else as listed."""
    ordered = sorted((part for each in resources for part in each.parts()), key=lambda each: each.turn)
    batches = [list(alike) for kind, alike in groupby(ordered, type)]
    return [found for batch in batches for found in batch[0].compare_all(batch, seen)]


def apply(differences: Sequence[Difference], seen: Comparison) -> None:
    """`seen.done` has those that were applied, also if a later one fails."""
    needs_lock = any(each.resource.needs_cluster_lock for each in differences)
    with locked(SLURM_LOCK, seen.machine.clock, LOCK_SECONDS) if needs_lock else nullcontext():
        for kind, alike in groupby(differences, lambda each: type(each.resource)):
            kind.apply_all(list(alike), seen)

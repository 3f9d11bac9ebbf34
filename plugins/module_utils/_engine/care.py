"""What day two needs of a scheduler whose whole state is files on one head, beside its node lifecycle."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any

from .._core import stored
from .._core.codec import Format
from .._core.errors import MusterError
from .._core.records import dataclass
from .joining.removals import Removals
from .machine import Machine

_START_SECONDS = 300


@dataclass(frozen=True)
class Layout:
    """The files of a backup, by their absolute paths. A folder stands for all that is in it."""

    # A restore makes these as they were.
    replaced: list[str]
    # A restore puts back what is missing of these, and changes nothing that is there. They may lie in the former.
    kept: list[str] = field(default_factory=list)
    # Only the folder is saved, and nothing in it.
    empty_folders: list[str] = field(default_factory=list)
    # Patterns for the names of files that belong to a running daemon, such as locks.
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Entry:
    """A job in the queue, one running task of an array, or all of an array's tasks that wait."""

    id: str
    job: str  # the id of the whole job
    hosts: list[str] = field(default_factory=list)  # short names. It waits if there are none
    tasks: int = 0  # how many wait
    is_held: bool = False  # by a person, and not for a dependency
    submitted: int | None = None
    started: int | None = None


@dataclass(frozen=True)
class JobsHere:
    """On one node, by the id of an Entry. A whole job's id stands for any of its tasks."""

    running: list[str] = field(default_factory=list)
    # With those that have ended, and that the node has yet to report.
    known: list[str] = field(default_factory=list)


class Care:
    """Each method runs on the head, unless it says otherwise."""

    def __init__(self, machine: Machine, location: Mapping[str, Any]) -> None:
        self.machine, self.location = machine, location

    def attached_jobs(self) -> Mapping[str, Sequence[str]]:
        """The interactive jobs, by the short name of the host on which their client runs."""
        raise NotImplementedError

    def lacks(self) -> str:
        """What is missing of the scheduler's files, in words that follow the host's name."""
        raise NotImplementedError

    def layout(self) -> Layout:
        raise NotImplementedError

    def writers(self) -> list[int]:
        """The ids of the processes that write those files. Those must be fit to start from after a power cut."""
        raise NotImplementedError

    def node_names(self) -> list[str]:
        raise NotImplementedError

    def queue(self) -> list[Entry]:
        raise NotImplementedError

    def jobs_here(self) -> JobsHere:
        """Any host."""
        raise NotImplementedError

    def ended_since(self, seconds: float) -> set[str]:
        """The ids that its accounting shows to have ended for good, from about that time on."""
        raise NotImplementedError

    def closed(self, other_than: Collection[str]) -> list[str]:
        """The nodes and queues that take no jobs, in a form of its own, less the nodes with these short names."""
        raise NotImplementedError

    def close(self, closed: Sequence[str]) -> None:
        """Closes those that it has."""
        raise NotImplementedError

    def pause(self) -> None:
        """From now on no queued job starts, also after a reboot. Its daemons may or may not run."""
        raise NotImplementedError

    def go_on(self) -> None:
        """Undoes `pause`, on a head whose daemons run."""
        raise NotImplementedError

    def stop(self) -> None:
        """Stops the writers, and ends no job, even on this host."""
        raise NotImplementedError

    def start(self, apply_stage: Callable[[], None]) -> None:
        """Starts what `stop` stopped, and stays paused. The argument runs its daemons as site.yml would."""
        raise NotImplementedError

    def await_answer(self) -> None:
        for _poll in self.machine.clock.polls(_START_SECONDS):
            try:
                self.queue()
            except MusterError as error:
                fault = error
            else:
                return
        raise MusterError(f"The restored scheduler gives no answer after {_START_SECONDS} s: {fault}")

    def next_number(self) -> int:
        """That of the next job. Only while it is stopped."""
        raise NotImplementedError

    def set_next_number(self, number: int) -> None:
        raise NotImplementedError

    def hold(self, entries: Sequence[Entry]) -> None:
        """With a hold that the job's owner can release."""
        raise NotImplementedError

    def requeue(self, entries: Sequence[Entry]) -> None:
        """They count as running, and no node has them."""
        raise NotImplementedError

    def take_out(self, entries: Sequence[Entry]) -> None:
        """They have ended. The jobs that depend on them stay."""
        raise NotImplementedError


@dataclass(frozen=True)
class LastWord:
    """What the scheduler that a restore replaces said before it was stopped."""

    queue: list[Entry] = field(default_factory=list)
    drains: dict[str, str] = field(default_factory=dict)  # Muster's own, each with its reason
    closed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Restoring:
    """A restore that has begun. It is written down first, so that a second try knows what the first one knew."""

    name: str
    began: float
    saves_as: str = ""  # the name for a copy of what it replaces, until that is made
    last_word: LastWord | None = None
    # What answers after that may be the backup, and has no last word.
    is_stopped: bool = False
    # The replaced state's, once it has been looked for. It is 0 if that is lost.
    next_number: int | None = None
    is_unpacked: bool = False


CARE_RESTORING_FORMAT = Format(Restoring)


def restoring_path(family: str) -> Path:
    return Removals.of(family).path.with_name(f"{family}-restore.json")


def restoring(family: str) -> Restoring | None:
    return stored.load(restoring_path(family), CARE_RESTORING_FORMAT, "Delete it, and run restore with force: true.")


def unfinished_restore(family: str) -> str:
    """A sentence, if there is one on this host."""
    journal = restoring(family)
    return (
        f"The restore of {journal.name} has not finished, and no queued job starts. Run restore again."
        if journal
        else ""
    )


def check_no_restore(family: str) -> None:
    if fault := unfinished_restore(family):
        raise MusterError(fault)

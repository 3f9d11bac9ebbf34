"""The kinds of step that a job's work is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import field
from typing import Union

from ..._core.records import dataclass
from .run import Run


@dataclass(frozen=True)
class EachHost:
    """One task, for all the hosts where it is due. A MusterError fails that host alone."""

    title: str
    take: Callable[[Run, str], None]
    due: Callable[[Run, str], object]
    # Said when it takes long.
    waits_for: str = ""


@dataclass(frozen=True)
class Once:
    """Runs once, also if `on` is outside --limit. A MusterError stops the whole run, unless `fails` is given."""

    title: str
    take: Callable[[Run], None]
    # The host that it calls, if any. A function must give one that is still in the run.
    on: str | Callable[[Run], str] = ""
    due: Callable[[Run], object] = lambda run: True
    waits_for: str = ""
    # The hosts that fail in the run's place.
    fails: Callable[[Run], Iterable[str]] | None = None
    # It puts secrets in run.returned["secrets"], and later steps find them in run.revealed.
    reveals: bool = False

    def host(self, run: Run) -> str:
        return self.on if isinstance(self.on, str) else self.on(run)


@dataclass(frozen=True)
class Turn:
    hosts: list[str] = field(default_factory=list)
    # The hosts whose turn is still to come. `choose` is taken again while there are any.
    waiting: list[str] = field(default_factory=list)
    task_file: str = ""
    reboot: bool = False


@dataclass(frozen=True)
class InTurns:
    """Runs a file of the admin's tasks and a reboot, which only Ansible can do, on a few hosts at a time."""

    # It must be due, and put an encoded Turn in run.returned["turn"].
    choose: Once
    # Taken on each of the turn's hosts afterwards.
    check: EachHost
    # Where it is not, the step needs no task of its own.
    due: Callable[[Run], object] = lambda run: True


Step = Union[EachHost, Once, InTurns]


def on_one_host(
    title: str,
    take: Callable[[Run], None],
    host: str,
    due: Callable[[Run], object] = lambda run: True,
    waits_for: str = "",
) -> Once:
    """A step that is that host's own: it is left out if the host is not in the run, and fails no other."""
    return Once(title, take, host, lambda run: run.is_alive(host) and due(run), waits_for, lambda run: [host])

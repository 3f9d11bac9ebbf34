"""The two kinds of step that a job's work is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Union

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


Step = Union[EachHost, Once]


def on_one_host(
    title: str,
    take: Callable[[Run], None],
    host: str,
    due: Callable[[Run], object] = lambda run: True,
    waits_for: str = "",
) -> Once:
    """A step that is that host's own: it is left out if the host is not in the run, and fails no other."""
    return Once(title, take, host, lambda run: run.is_alive(host) and due(run), waits_for, lambda run: [host])

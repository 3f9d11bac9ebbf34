"""Closes the nodes that lack something, and opens them again. It lifts no drain but its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.lifecycle import NOT_READY_REASON, Hold, Scheduler, Step

# A job's gate may close a node some time after it was told of a lack.
_SECONDS_IN_DOUBT = 180
Log = Callable[[str], object]


def close_and_open(scheduler: Scheduler, lacks: Mapping[str, str], log: Log) -> None:
    """`lacks` is empty text for a node that is ready."""
    nodes = [node for node in scheduler.observe(list(lacks)) if node.joined]
    ours = {node.name for node in nodes if node.hold is Hold.OURS and node.reason.startswith(NOT_READY_REASON)}
    for lack in dict.fromkeys(filter(None, lacks.values())):
        reason = NOT_READY_REASON + lack
        lacking = (node for node in nodes if lacks[node.name] == lack and (node.hold is Hold.NONE or node.name in ours))
        if due := [node for node in lacking if node.lapsed or node.reason != reason]:
            scheduler.apply(Step.DRAIN, due, reason)
            log(f"closed {', '.join(node.name for node in due)}: {lack}")
    if due := [node for node in nodes if node.name in ours and not lacks[node.name]]:
        scheduler.apply(Step.RELEASE, due, "")
        log(f"opened {', '.join(node.name for node in due)}")


@dataclass
class Keeper:
    """Spares the scheduler while all is well. A node is looked up once, and then only around a lack."""

    scheduler: Callable[[], Scheduler]
    clock: Clock
    log: Log
    _known: set[str] = field(default_factory=set)
    _last_lack: dict[str, float] = field(default_factory=dict)

    def note_lack(self, name: str) -> None:
        self._last_lack[name] = self.clock.monotonic()
        self._known.discard(name)

    def keep(self, lacks: Mapping[str, str]) -> None:
        for name in filter(lacks.get, lacks):
            self.note_lack(name)
        # One that is away may come back as another machine.
        self._known.intersection_update(lacks)
        if due := {name: lack for name, lack in lacks.items() if name not in self._known}:
            close_and_open(self.scheduler(), due, self.log)
            long_ago = self.clock.monotonic() - _SECONDS_IN_DOUBT
            self._known.update(name for name in due if self._last_lack.get(name, long_ago) <= long_ago)


@dataclass
class Faults:
    """For a loop that goes on past a fault, and says each only once in a row."""

    log: Log
    _last: str = ""

    @contextmanager
    def logged(self) -> Iterator[None]:
        try:
            yield
        except (MusterError, OSError) as fault:
            if str(fault) != self._last:
                self.log(str(fault))
            self._last = str(fault)
        else:
            self._last = ""

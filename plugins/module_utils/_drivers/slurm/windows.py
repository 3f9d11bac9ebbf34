"""Muster's maintenance windows. Each is a reservation with no end, so that one which overruns stays shut."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..._core.hostlist import expand, fold
from ..._core.records import dataclass
from .client import Slurm, exact_time
from .replies import listed, pairs_in

_COMMENT = re.compile(r" Comment=muster window until ([0-9]+): ?(.*)")


@dataclass(frozen=True)
class Window:
    name: str
    start: int
    end: int  # as planned
    nodes: list[str]
    message: str = ""


def window_in(line: str) -> Window | None:
    """From one line of `scontrol --oneliner show reservations`."""
    if not (line.startswith("ReservationName=") and (comment := _COMMENT.search(line))):
        return None
    shown = pairs_in(line[: comment.start()])
    nodes = expand(",".join(listed(shown["Nodes"])))
    return Window(shown["ReservationName"], int(shown["StartTime"]), int(comment[1]), nodes, comment[2].strip())


class Windows(Slurm):
    def windows(self) -> list[Window]:
        lines = self._ask("scontrol", "--oneliner", "show", "reservations").splitlines()
        return sorted(filter(None, map(window_in, lines)), key=lambda each: each.start)

    def reserve(self, window: Window, now: float, earlier: Window | None) -> None:
        """IGNORE_JOBS lets it lie over running jobs, which go on."""
        settings = [f"Nodes={fold(window.nodes)}", f"Comment=muster window until {window.end}: {window.message}"]
        # Slurm lets the start of one that has begun stay only as it is.
        if not earlier or earlier.start != window.start:
            settings += [f"StartTime={exact_time(window.start) if window.start > now else 'now'}", "Duration=infinite"]
        verb = ["update"] if earlier else ["create", "reservation", "Users=root", "Flags=MAINT,IGNORE_JOBS"]
        self._ask("scontrol", *verb, f"ReservationName={window.name}", *settings, changing=True)

    def admit(self, name: str, users: Collection[str]) -> None:
        self._ask("scontrol", "update", f"ReservationName={name}", f"Users={','.join(users)}", changing=True)

    def release(self, name: str) -> None:
        self._ask("scontrol", "delete", f"ReservationName={name}", changing=True)

"""The answers to the one question that comes before any change: whose a host is, and what the run would take away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field

from .._core.errors import MusterError, some_of
from .._core.records import dataclass
from .allegiance import Allegiance
from .mass_removal import Removal


@dataclass
class Standing:
    """One host's, to which each of its families adds."""

    # The short host name that the run would give it, if any.
    wanted_name: str = ""
    allegiances: dict[str, Allegiance] = field(default_factory=dict)  # by family
    removals: list[Removal] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    # Sentences that follow the host's name, so that the hosts which lack one thing are named together.
    lacks: list[str] = field(default_factory=list)
    # A sentence on each restore that has begun here, and that only another run of restore may go on with.
    unfinished: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class HeadStanding:
    """What a family's head has said, which need not be among the run's hosts."""

    head: str = ""
    # How a head that has lost its state gets it again.
    way_back: str = ""
    lacks: str = ""
    removals: Sequence[Removal] = ()
    refusal: str = ""


def check_busy_node_keeps_name(now: str, wanted: str, jobs: Sequence[str]) -> None:
    """For the schedulers that know a node by its host name."""
    if jobs and wanted.lower() not in ("", now.lower()):
        raise MusterError(
            f"Refused: its host name would change from {now} to {wanted}, which would cut job {some_of(jobs)} off from "
            f"its scheduler. Set hostname_name: {now}, or drain it first."
        )

"""Whose hosts these are. It is judged for all of a family's hosts together, before the first change to any."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import field

from .._core.errors import some_of
from .._core.hostlist import fold
from .._core.records import dataclass

TAKE_OVER = "cluster_take_over"


@dataclass(frozen=True)
class Allegiance:
    """What one host shows of the cluster that it is in now."""

    # The cluster that has it, in words, if that is not the inventory's.
    other: str = ""
    # It was set up for a cluster under the inventory's head.
    joined: bool = False
    jobs: list[str] = field(default_factory=list)
    # Only on the head: what it lacks of a cluster's state, in words.
    lacks: str = ""


def refusals(head: str, found: Mapping[str, Allegiance], may_take: Collection[str], way_back: str) -> Iterator[str]:
    """`may_take` are the hosts that the admin has released. `way_back` says how a lost head gets its state again."""
    lacks = found[head].lacks if head in found else ""
    held = {name: each for name, each in found.items() if each.jobs or name not in may_take}
    if lacks and (members := [name for name, each in held.items() if each.joined and name != head]):
        yield (
            f"Refused: {head} {lacks}, and yet {fold(members)} belongs to its cluster{_running(found, members)}. "
            f"This is a lost head, and a new cluster in its place would end every job. {way_back} "
            f"To give that cluster up, wait until no job runs, and run once with -e {TAKE_OVER}=true."
        )
    for other in sorted({each.other for each in held.values()} - {""}):
        hosts = [name for name, each in held.items() if each.other == other]
        yield (
            f"Refused: {fold(hosts)} belongs to {other}{_running(found, hosts)}. Take it out of this inventory. "
            f"To move it, remove it there, wait until no job runs, and run once with -e {TAKE_OVER}=true."
        )


def _running(found: Mapping[str, Allegiance], hosts: Collection[str]) -> str:
    jobs = dict.fromkeys(job for name in hosts for job in found[name].jobs)
    return f" and runs job {some_of(jobs)}" if jobs else ""

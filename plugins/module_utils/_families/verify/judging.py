"""From what the jobs have said to a verdict on each node."""

from __future__ import annotations

import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from .spec import PASSED

Key = TypeVar("Key", bound=Hashable)
# Two threads of one core, or a busy neighbour, explain up to twice.
FAR_SLOWER = 2.5


def identity_verdict(user: str, ids: Sequence[int], said: str) -> str:
    """`ids` are the uid and the gids where the job was submitted."""
    found = [int(each) for each in said.split() if each.isdecimal()]
    if not found:
        return f"it does not know {user}"
    if found[0] != ids[0]:
        return f"{user} has the uid {found[0]} there, and {ids[0]} on the login node"
    # A host may have groups of its own, which own no shared file.
    if missing := sorted(gid for gid in set(ids[1:]) - set(found[1:]) if gid >= 1000):
        return f"{user} is not in the group {', '.join(map(str, missing))} there"
    return PASSED


def far_slower(seconds: Mapping[Key, float], kinds: Mapping[Key, Hashable], fewest: int = 2) -> dict[Key, float]:
    """How many times slower than its like, for each that is far so. It takes `fewest` of a kind to tell."""
    alike: dict[Hashable, list[float]] = {}
    for key, taken in seconds.items():
        alike.setdefault(kinds[key], []).append(taken)
    usual = {kind: statistics.median_low(times) for kind, times in alike.items() if len(times) >= fewest}
    ratios = {key: taken / usual[kinds[key]] for key, taken in seconds.items() if usual.get(kinds[key])}
    return {key: ratio for key, ratio in ratios.items() if ratio > FAR_SLOWER}


def pairs_among(partitions: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Each node with a neighbour that shares a partition. One that is left over gets a partner that has one already."""
    waiting: dict[str, str] = {}
    by_partition: dict[str, list[str]] = {}
    pairs = []
    for node, own in partitions.items():
        for name in own:
            by_partition.setdefault(name, []).append(node)
        if partner := waiting.pop(own[0], ""):
            pairs.append((partner, node))
        else:
            waiting[own[0]] = node
    for node in waiting.values():
        others = (other for name in partitions[node] for other in by_partition[name] if other != node)
        if (partner := next(others, "")) and (node, partner) not in pairs:
            pairs.append((partner, node))
    return pairs

"""Tells an everyday edit from variables that were forgotten, or that are another cluster's."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from .._core.errors import MusterError, some_of
from .._core.records import dataclass

ALLOW = "cluster_allow_removals"
_MOST_WITHOUT_ASKING = 5
_MOST_LISTED = 50


@dataclass(frozen=True)
class Removal:
    kind: str  # in the plural, such as users
    going: list[str]
    among: list[str]
    # AWX gives each slice of a job a half of the hosts, or less.
    are_hosts: bool = False

    @classmethod
    def between(cls, kind: str, before: Collection[str], after: Iterable[str], are_hosts: bool = False) -> Removal:
        return cls(kind, sorted(set(before) - set(after)), sorted(set(before)), are_hosts)

    @property
    def of(self) -> int:
        return len(self.among)

    @property
    def is_large(self) -> bool:
        count = len(self.going)
        return (count > _MOST_WITHOUT_ASKING and 4 * count > self.of) or (
            self.are_hosts and count > 1 and 2 * count >= self.of
        )

    @property
    def empties(self) -> bool:
        return 0 < self.of == len(self.going)


def merged(removals: Iterable[Removal]) -> list[Removal]:
    """The removals, joined into one of each kind, since users and settings are found in several places."""
    kinds: dict[str, Removal] = {}
    for each in removals:
        known = kinds.get(each.kind, each)
        going, among = sorted({*known.going, *each.going}), sorted({*known.among, *each.among})
        kinds[each.kind] = replace(known, going=going, among=among)
    return list(kinds.values())


def check_everyday(removals: Sequence[Removal]) -> None:
    """Refuses removals that are too large to be an everyday edit."""
    if any(each.is_large for each in removals) or sum(each.empties for each in removals) > 1:
        listed = "; ".join(
            f"{len(each.going)} of {each.of} {each.kind} ({some_of(each.going, _MOST_LISTED)})"
            for each in removals
            if each.going
        )
        raise MusterError(
            f"Refused as a mass removal: this run would remove {listed}. Check that it has this cluster's whole "
            f"inventory and group_vars. If they are to go, run once with -e {ALLOW}=true."
        )

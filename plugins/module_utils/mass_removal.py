"""Tells an everyday edit from variables that were forgotten, or that are another cluster's."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from .errors import MusterError, some_of

ALLOW = "cluster_allow_removals"
_EVERYDAY = 5
_MOST_LISTED = 50


@dataclass(frozen=True)
class Removal:
    kind: str  # in the plural, such as users
    going: list[str]
    of: int

    @classmethod
    def between(cls, kind: str, before: Collection[str], after: Iterable[str]) -> Removal:
        return cls(kind, sorted(set(before) - set(after)), len(set(before)))

    @property
    def is_large(self) -> bool:
        return len(self.going) > _EVERYDAY and 4 * len(self.going) > self.of

    @property
    def empties(self) -> bool:
        return 0 < self.of == len(self.going)


def check_everyday(removals: Sequence[Removal]) -> None:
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

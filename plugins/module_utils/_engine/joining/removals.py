"""The nodes that were removed on purpose, with what they need to come back. Kept on the scheduler's head."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from ..._host.names import short
from .locking import cluster_lock

FOLDER = Path("/var/lib/muster")


@dataclass(frozen=True)
class RemovedNodes:
    # By short name in lower case. Each scheduler keeps settings of its own kind.
    removed: dict[str, dict[str, Any]] = field(default_factory=dict)


REMOVALS_FORMAT = Format(RemovedNodes)


@dataclass(frozen=True)
class Removals:
    path: Path

    @classmethod
    def of(cls, family: str) -> Removals:
        return cls(FOLDER / f"{family}.json")

    @property
    def lock(self) -> Path:
        """The lock file for all changes to this cluster."""
        return self.path.with_suffix(".lock")

    def read(self) -> dict[str, dict[str, Any]]:
        """The removed nodes' settings, by short name in lower case."""
        found = stored.load(self.path, REMOVALS_FORMAT, "Restore it, or delete it to forget the removals.")
        return found.removed if found else {}

    def remember(self, settings: Mapping[str, Mapping[str, Any]]) -> None:
        """Stores the settings of nodes that are about to go.

        An earlier entry wins, since a removal that was cut short has left less to see.
        """
        self._change({short(name): dict(each) for name, each in settings.items()}, ())

    def forget(self, names: Iterable[str]) -> None:
        if leaving := self.read().keys() & set(map(short, names)):
            self._change({}, leaving)

    def _change(self, added: Mapping[str, dict[str, Any]], dropped: Iterable[str]) -> None:
        with cluster_lock(self.lock):
            removed = {**added, **self.read()}
            for name in dropped:
                removed.pop(name, None)
            stored.save(self.path, REMOVALS_FORMAT, RemovedNodes(removed), 0o644)


def still_removed(remembered: Mapping[str, Any] | None, node_id: str) -> bool:
    """Whether this is the node that was removed. A new VM that reuses the name is not."""
    return remembered is not None and node_id in ("", remembered.get("node_id") or node_id)

"""The id that slurmctld keeps beside the cluster's name from 24.11 on. It exits if slurmdbd has another."""

from __future__ import annotations

from pathlib import Path

from ..._core.files import read_text, write_atomically
from ..._core.records import dataclass

_FILE = "clustername"


@dataclass(frozen=True)
class ClusterId:
    """The cluster's name and id, as the state folder had them at one moment."""

    state_folder: Path
    owner: str
    name: str
    number: str

    @classmethod
    def read(cls, state_folder: Path, owner: str) -> ClusterId:
        name, _bar, number = (read_text(state_folder / _FILE) or "").partition("|")
        return cls(state_folder, owner, name, number)

    def forget(self) -> None:
        """Drops the id, for a cluster that gains accounting: the one that it had without is made up."""
        if self.number:
            self._write(self.name)

    def put_back(self) -> bool:
        """Writes the id back if it has changed, and says whether it had."""
        changed = bool(self.number) and self.read(self.state_folder, self.owner) != self
        if changed:
            self._write(f"{self.name}|{self.number}")
        return changed

    def _write(self, text: str) -> None:
        write_atomically(self.state_folder / _FILE, text.encode(), 0o644, self.owner)

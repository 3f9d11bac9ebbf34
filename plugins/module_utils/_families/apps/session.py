"""One session's private folder, which the login node and the job both see."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.errors import MusterError
from .catalogue import App

METADATA, CONNECTION, ENDING, OUTPUT, VNC_PASSWORD = (
    "session.json",
    "connection.json",
    "ended.json",
    "output",
    "vncpasswd",
)
_TAIL_BYTES = 65536


@dataclass(frozen=True)
class Session:
    """It holds its whole app, which may since have left the catalogue."""

    folder: Path
    app: App
    attributes: dict[str, str]
    ports: list[int]
    submit_time: int
    job_name: str  # unique, since job ids get reused and a reply of sbatch's may be lost
    job_id: int | None = None

    @classmethod
    def load(cls, folder: Path) -> Session:
        fix = "Stop the session, and start another."
        found = stored.load(folder / METADATA, fix)
        try:
            return cls(
                folder, **{**found, "app": App.from_dict(found["app"]), "submit_time": int(found["submit_time"])}
            )
        except (KeyError, TypeError, ValueError) as error:
            raise MusterError(f"{folder / METADATA} is damaged ({error!r}). {fix}") from None

    def save(self) -> None:
        stored.save(self.folder / METADATA, {key: value for key, value in asdict(self).items() if key != "folder"})

    def note(self, name: str) -> dict[str, Any]:
        """What the job has written. On NFS a new file may stay unseen until its folder is listed."""
        return stored.load(self.folder / name) if name in (path.name for path in self.folder.iterdir()) else {}

    def output(self, lines: int) -> list[str]:
        path = self.folder / OUTPUT
        if not path.exists():
            return []
        with path.open("rb") as stream:
            stream.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
            return stream.read().decode(errors="replace").splitlines()[-lines:]

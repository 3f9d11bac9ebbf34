"""One session's private folder, which the login node and the job both see."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import OMIT_NONE, Format, Value
from ..._core.records import dataclass
from .catalogue import App

METADATA = "session.json"
CONNECTION = "connection.json"
ENDING = "ended.json"
OUTPUT = "output"
VNC_PASSWORD = "vncpasswd"
_TAIL_BYTES = 65536


@dataclass(frozen=True)
class Metadata:
    """What a session was started with. It holds the whole app, which may since have left the catalogue."""

    app: App
    attributes: dict[str, str]
    ports: list[int]
    submit_time: int
    job_name: str  # unique, since job ids get reused and a reply of sbatch's may be lost
    job_id: int | None = None


@dataclass(frozen=True)
class Connection:
    """Where the app listens. The job keeps this file only while the app is ready."""

    host: str
    port: int
    # Only in the file of a session that has no door: what a web app's script before has set.
    variables: dict[str, str] | None = field(default=None, metadata=OMIT_NONE)
    # A desktop's.
    vnc_port: int | None = field(default=None, metadata=OMIT_NONE)
    display: int | None = field(default=None, metadata=OMIT_NONE)
    # The port that speaks TLS. A session that the first release started has none, and is reached as it was.
    door: int | None = field(default=None, metadata=OMIT_NONE)


@dataclass(frozen=True)
class Ending:
    why: str = ""


METADATA_FORMAT = Format(Metadata)
CONNECTION_FORMAT = Format(Connection)
ENDING_FORMAT = Format(Ending)


@dataclass(frozen=True)
class Session:
    folder: Path
    metadata: Metadata

    @classmethod
    def load(cls, folder: Path) -> Session:
        return cls(folder, stored.require(folder / METADATA, METADATA_FORMAT, "Stop the session, and start another."))

    @property
    def app(self) -> App:
        return self.metadata.app

    def save(self) -> None:
        stored.save(self.folder / METADATA, METADATA_FORMAT, self.metadata)

    def connection(self) -> Connection | None:
        return self._written_by_job(CONNECTION, CONNECTION_FORMAT)

    def why_ended(self) -> str:
        return (self._written_by_job(ENDING, ENDING_FORMAT) or Ending()).why

    def _written_by_job(self, name: str, form: Format[Value]) -> Value | None:
        # On NFS a new file may stay unseen until its folder is listed.
        is_there = any(path.name == name for path in self.folder.iterdir())
        return stored.load(self.folder / name, form) if is_there else None

    def output(self, lines: int) -> list[str]:
        path = self.folder / OUTPUT
        if not path.exists():
            return []
        with path.open("rb") as stream:
            stream.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
            return stream.read().decode(errors="replace").splitlines()[-lines:]

"""How the last sync went, for doctor and site.yml."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from .spec import SYNC_SERVICE

PATH = Path("/run/muster-directory.json")
_LATE_SECONDS = 600


@dataclass(frozen=True)
class Status:
    """The file's time is that of the sync."""

    problems: list[str] = field(default_factory=list)


SYNC_STATUS_FORMAT = Format(Status)


def note(problems: list[str]) -> None:
    if stored.load(PATH, SYNC_STATUS_FORMAT) == Status(problems):
        PATH.touch()
    else:
        stored.save(PATH, SYNC_STATUS_FORMAT, Status(problems))


def problems() -> list[str]:
    return [f"The directory's sync: {each}" for each in (stored.load(PATH, SYNC_STATUS_FORMAT) or Status()).problems]


def findings(pause: int, now: float) -> list[str]:
    if PATH.exists() and now - PATH.stat().st_mtime < pause + _LATE_SECONDS:
        return problems()
    since = f"for {(now - PATH.stat().st_mtime) // 60:.0f} minutes" if PATH.exists() else "since the boot"
    return [f"The directory's sync has not ended {since}. See journalctl -u {SYNC_SERVICE}."]

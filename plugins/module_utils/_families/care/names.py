"""The folder of backups. Each is named for its time, and holds parts: NAME.json describes one, and is written last."""

from __future__ import annotations

import hashlib
import re
import time
from pathlib import Path

from ..._core.errors import MusterError

NAME = re.compile(r"\d{8}T\d{6}Z")
TIME_FORMAT = "%Y%m%dT%H%M%SZ"
# What a forced restore is about to replace. It is never the latest backup, and never expires.
REPLACED = "-replaced"
# A copy of an upgrade's backup. It lasts as long as the way back does.
WAY_BACK = "-way-back"
# The ending of a file beside each part that the timer made. Those expire apart from the others.
AUTOMATIC = ".automatic"


def name_at(seconds: float) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(seconds))


def checked_name(name: str | None) -> str:
    """The variable `backup`. Empty text stands for the latest."""
    if name and not NAME.fullmatch(name.removesuffix(REPLACED)):
        raise MusterError(f"backup is {name!r}. Give the name of a backup's folder, such as 20260131T020000Z.")
    return name or ""


def backups_in(folder: Path, part: str) -> list[str]:
    return sorted(path.parent.name for path in folder.glob(f"*/{part}.json") if NAME.fullmatch(path.parent.name))


def checksum(path: Path) -> str:
    found = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            found.update(block)
    return found.hexdigest()


def automatic_in(folder: Path, part: str) -> list[str]:
    return [name for name in backups_in(folder, part) if (folder / name / f"{part}{AUTOMATIC}").exists()]


def expire(folder: Path, part: str, archive: str, keep: int) -> None:
    """Of those that a playbook made."""
    for name in sorted({*backups_in(folder, part)} - {*automatic_in(folder, part)})[:-keep]:
        remove_part(folder / name, part, archive)


def remove_part(backup: Path, part: str, archive: str) -> None:
    """Each host removes only its own part, since several may see one shared folder."""
    for file_name in (f"{part}.json", archive, f"{part}{AUTOMATIC}"):
        (backup / file_name).unlink(missing_ok=True)
    if not any(backup.iterdir()):
        backup.rmdir()

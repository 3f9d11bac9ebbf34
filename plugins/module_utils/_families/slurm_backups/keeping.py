"""The automatic backups on a disk: the room that one may take, and which ones go."""

from __future__ import annotations

import os
import resource
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import make_folder
from ..care.names import AUTOMATIC, automatic_in, remove_part
from ..slurm.care.backup import ARCHIVES
from .spec import Policy

_GIGABYTE = 2**30


def spare_bytes(folder: Path) -> int:
    """What can be written there. A twentieth of the disk stays free, since Slurm's state may be on it."""
    disk = os.statvfs(folder)
    reserve = min(max(disk.f_blocks * disk.f_frsize // 20, _GIGABYTE), 20 * _GIGABYTE)
    return max(disk.f_bavail * disk.f_frsize - reserve, 0)


def staging(folder: Path, part: str) -> Path:
    """An empty folder, in which no playbook looks for a backup."""
    path = folder / f".new-{part}" / "backup"
    shutil.rmtree(path.parent, ignore_errors=True)
    for each in (folder, path.parent, path):
        make_folder(each, 0o700)
    return path


@contextmanager
def bounded(staged: Path, part: str, policy: Policy) -> Iterator[None]:
    """The kernel lets no file grow past the room, also none of a child's. One that has reached it is removed."""
    room, earlier = min(spare_bytes(staged), policy.megabytes << 20), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, earlier[1]))
    try:
        yield
    except (MusterError, OSError) as fault:
        shutil.rmtree(staged.parent)
        raise MusterError(
            f"The {part} was not saved, with room for {room >> 20} MB in {staged.parents[1]}: "
            f"{str(fault).rstrip('.')}. If that is too little, make room there, or raise slurm_backup_megabytes."
        ) from None
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


def admit(staged: Path, name: str, part: str, policy: Policy) -> Path:
    """Makes it a backup, and only then removes the oldest automatic ones."""
    folder = staged.parents[1]
    backup, mark = folder / name, f"{part}{AUTOMATIC}"
    if (backup / f"{part}.json").exists() and not (backup / mark).exists():
        raise MusterError(f"{backup} was made by a playbook, and stays.")
    make_folder(backup, 0o700)
    (backup / mark).write_text("")
    (backup / f"{part}.json").unlink(missing_ok=True)
    for file_name in (ARCHIVES[part], f"{part}.json"):
        (staged / file_name).replace(backup / file_name)
    shutil.rmtree(staged.parent)
    others = [folder / each for each in automatic_in(folder, part) if each != name]
    taken = _size(backup / ARCHIVES[part])
    for count, other in enumerate(reversed(others), 2):
        taken += _size(other / ARCHIVES[part])
        if count > policy.keep or taken > policy.megabytes << 20:
            remove_part(other, part, ARCHIVES[part])
    return backup


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0

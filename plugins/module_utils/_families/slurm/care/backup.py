"""Backups. Each is a folder with two parts, which lie on the controller and on the database host."""

from __future__ import annotations

import calendar
import tarfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from ...._core import stored
from ...._core.codec import Format
from ...._core.errors import MusterError
from ...._core.files import make_folder
from ...._core.records import dataclass
from ...._host.paths import ids_of
from ...care.names import NAME, REPLACED, TIME_FORMAT, backups_in, checksum, expire, name_at
from ...certificates import authority
from ..database import DEFAULT_NAME
from ..head import Head
from ..record import HOME
from . import dump
from .common import built_cluster
from .switched_off import check_no_restore

ARCHIVES = {"state": "state.tar.gz", "database": "database.sql.gz"}
AUTHORITY = "authority"  # its folder in the state's archive
# slurmctld saves its state at most 5 s after a change.
_SAVE_SECONDS = 6
_LONGEST_RESTORE_SECONDS = 6 * 3600


@dataclass(frozen=True)
class PartManifest:
    """Describes one part of a backup. It is written last, so a part that has one is whole."""

    sha256: str
    version: str | None  # Slurm's
    # Both parts are in folders of one name. An earlier release named each part of a replaced copy by its own time.
    one_name: bool = False
    # The rest is for the state alone.
    state_folder: str = ""
    owner: str = ""
    ids: tuple[int, int] | None = None
    running: list[int] = field(default_factory=list)


MANIFEST_FORMAT = Format(PartManifest)


def save_state(head: Head, folder: str, keep: int) -> str:
    """Gives the backup's name."""
    backup = save_state_in(head, lambda: Path(folder, name_now(head)))
    with head.locked():
        expire(Path(folder), "state", ARCHIVES["state"], keep)
    return backup.name


def save_state_in(head: Head, place: Callable[[], Path]) -> Path:
    """`place` is asked under the lock, so that a name which is a time is that of the state."""
    check_no_restore()
    home, record = built_cluster(head)
    jobs = head.slurm.jobs() if head.systemd.unit("slurmctld").active else []
    head.clock.sleep(_SAVE_SECONDS)
    owner = head.configuration(record.files).conf.get("SlurmUser", "root")
    with head.locked():
        archive_state(head, home.parent, backup := place(), owner, [job.id for job in jobs if job.nodes])
    return backup


def save_database(head: Head, folder: str, name: str, keep: int, own_server: bool) -> None:
    archive_database(head, Path(folder, name), dump.database_conf(head).get("StorageLoc", DEFAULT_NAME), own_server)
    with head.locked():
        expire(Path(folder), "database", ARCHIVES["database"], keep)


def name_now(head: Head) -> str:
    return name_at(head.clock.now())


def archive_state(head: Head, state_folder: Path, backup: Path, owner: str, running: list[int]) -> None:
    if state_folder in backup.parents:
        raise MusterError(f"slurm_backup_folder lies in the state folder {state_folder}. Choose another.")
    path = _new_part(backup, "state")
    with tarfile.open(path, "w:gz", compresslevel=1, dereference=True) as archive:
        # Slurm's default, /var/spool, holds other programs' folders too.
        _add(archive, state_folder, "state", lambda name: name == HOME or name.startswith("hash."))
        _add(archive, head.installation.conf_dir, "conf")
        if authority.is_here():
            _add(archive, authority.FOLDER, AUTHORITY)
        whole = {f"state/{name}" for name in ("job_state", "node_state", HOME) if (state_folder / name).exists()}
        if missing := whole - set(archive.getnames()):
            raise MusterError(f"slurmctld replaced {', '.join(missing)} just as it was read. Run the backup again.")
    manifest = _describe_part(head, backup, "state")
    manifest = replace(manifest, state_folder=str(state_folder), owner=owner, ids=ids_of(owner), running=running)
    stored.save(backup / "state.json", MANIFEST_FORMAT, manifest)


def archive_database(head: Head, backup: Path, database: str, own_server: bool) -> None:
    dump.dump(head.installation.runner, dump.database_conf(head), database, own_server, _new_part(backup, "database"))
    stored.save(backup / "database.json", MANIFEST_FORMAT, _describe_part(head, backup, "database"))


def folder_with(folder: Path, name: str, part: str) -> Path:
    """Where that part of a backup lies.

    A forced restore by an earlier release saved the state and, some minutes later, the database, each under its own
    time. Either name stands for both.
    """
    if not name.endswith(REPLACED) or (folder / name / f"{part}.json").exists():
        return folder / name
    direction = 1 if part == "database" else -1
    distances = {
        path.parent: direction * (_time_of(path.parent.name) - _time_of(name))
        for path in folder.glob(f"*{REPLACED}/{part}.json")
        if NAME.fullmatch(path.parent.name.removesuffix(REPLACED)) and not _manifest(path).one_name
    }
    near = [path for path, seconds in distances.items() if 0 <= seconds <= _LONGEST_RESTORE_SECONDS]
    return min(near, key=distances.__getitem__, default=folder / name)


def running_in(backup: Path, manifest: PartManifest) -> list[int]:
    """An earlier release noted none in a copy of what it replaced. It kept only the jobs of an older backup running."""
    if manifest.one_name or not backup.name.endswith(REPLACED):
        return list(manifest.running)
    older = [name for name in backups_in(backup.parent, "state") if name < backup.name]
    return sorted({job for name in older for job in _manifest(backup.parent / name / "state.json").running})


def verified(backup: Path, part: str) -> PartManifest:
    """What the part's manifest says."""
    manifest = stored.load(backup / f"{part}.json", MANIFEST_FORMAT)
    if not manifest:
        others = ", ".join(backups_in(backup.parent, part)[-5:]) or "none"
        raise MusterError(
            f"{backup} holds no backup of the {part}. Copy it there, or choose another. There is: {others}."
        )
    path = backup / ARCHIVES[part]
    if not path.exists() or checksum(path) != manifest.sha256:
        raise MusterError(f"{path} is missing or damaged. Copy it again, or choose another backup.")
    return manifest


def _manifest(path: Path) -> PartManifest:
    return stored.require(path, MANIFEST_FORMAT, "Copy it again, or choose another backup.")


def _time_of(name: str) -> int:
    try:
        return calendar.timegm(time.strptime(name.removesuffix(REPLACED), TIME_FORMAT))
    except ValueError:
        raise MusterError(f"{name} is no time, and so no backup's name. Give the name of its folder.") from None


def _new_part(backup: Path, part: str) -> Path:
    make_folder(backup.parent, 0o700)
    make_folder(backup, 0o700)
    (backup / ARCHIVES[part]).touch(0o600)
    return backup / ARCHIVES[part]


def _describe_part(head: Head, backup: Path, part: str) -> PartManifest:
    return PartManifest(checksum(backup / ARCHIVES[part]), head.installation.version_of("sinfo"), one_name=True)


def _add(archive: tarfile.TarFile, folder: Path, name: str, enters: Callable[[str], bool] = bool) -> None:
    """Files before folders, so that each job in job_state still has its script. Links lead out, and are left out."""
    archive.add(folder, name, recursive=False)
    for path in sorted(folder.iterdir(), key=Path.is_dir):
        # slurmctld deletes a job's files when it ends.
        with suppress(FileNotFoundError):
            if path.is_symlink():
                continue
            if path.is_dir() and enters(path.name):
                _add(archive, path, f"{name}/{path.name}")
            elif path.is_file():
                with path.open("rb") as stream:
                    archive.addfile(archive.gettarinfo(arcname=f"{name}/{path.name}", fileobj=stream), stream)

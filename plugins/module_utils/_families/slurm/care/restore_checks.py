"""What a restore finds out before it changes anything: which parts are lost, and whether the backup fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from pathlib import Path

from ...._core.errors import MusterError, some_of
from ...._core.records import dataclass
from ...._drivers.slurm.installation import release_of, running_job_ids
from ...._host.paths import ids_of
from ...care.names import REPLACED, backups_in
from ..head import Head
from ..keys import KEY_NAMES, read_keys
from ..record import HOME, RECORD_FILE
from ..stages import DEFAULT_SLURM_ID
from . import restore_keys, way_back
from .backup import PartManifest, folder_with, name_now, running_in, verified
from .restore_database import is_lost
from .switched_off import RestoreJournal, restore_journal
from .upgrade_path import shown, window

# In the state folder, while a backup is unpacked.
STAGING = ".muster-restoring"


@dataclass(frozen=True)
class ChosenBackup:
    name: str
    force: bool
    replaced: str  # the name under which what is replaced is saved first
    has_state: bool = False
    queue_due: bool = False
    home_due: bool = False  # the record or a key
    lacking_keys: list[str] = field(default_factory=list)
    running: list[int] = field(default_factory=list)  # the jobs that ran when it was made
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DatabaseCheck:
    due: bool
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class HostBefore:
    jobs: list[int]
    key_digests: dict[str, str]


def check_state(head: Head, folder: str, name: str, state_folder: str, uid: int | None, force: bool) -> ChosenBackup:
    """On the primary controller. A restore that was cut short is taken up."""
    unfinished, state = restore_journal(), Path(state_folder)
    journal = unfinished or RestoreJournal()
    if journal.going_back and not (force and name):
        raise MusterError(
            f"Refused: the {journal.title} has not finished. Run go_back again. "
            "To give it up, name a backup and set force: true."
        )
    name = name or journal.name or "".join(backups_in(Path(folder), "state")[-1:])
    if not name:
        raise MusterError(f"{folder} holds no backup. Mount or copy one there, or set slurm_backup_folder.")
    lacking = [key for key in KEY_NAMES if key not in read_keys(state / HOME)]
    home_due = bool(lacking) or not (state / HOME / RECORD_FILE).exists()
    lost = bool(unfinished) or not (state / "job_state").exists() or (state / STAGING).exists()
    chosen = ChosenBackup(name, force or journal.force, journal.replaced or name_now(head) + REPLACED)
    backup = folder_with(Path(folder), name, "state")
    if name.endswith(REPLACED) and not (lost or home_due or (backup / "state.json").exists()):
        # The restore that made this copy may have found only a database to replace.
        return chosen
    manifest = verified(backup, "state")
    _check_fits(head, manifest, state, uid)
    warnings = _about_release(head, name, manifest.version)
    return replace(
        chosen,
        has_state=True,
        queue_due=chosen.force or lost,
        home_due=home_due,
        lacking_keys=lacking,
        running=running_in(backup, manifest),
        warnings=warnings,
    )


def check_database(head: Head, folder: str, chosen: ChosenBackup, database: str, own_server: bool) -> DatabaseCheck:
    backup = folder_with(Path(folder), chosen.name, "database")
    if not own_server:
        return DatabaseCheck(False, [f"Your own database server is left as it is. Its dump is in {backup}."])
    lost = is_lost(head, database)
    # A copy of what a restore replaced has no database if there was none.
    may_lack_one = chosen.name.endswith(REPLACED) and chosen.has_state
    if may_lack_one and not lost and not (backup / "database.json").exists():
        return DatabaseCheck(False, [f"{backup} holds no database, so the database is left as it is."])
    if chosen.force or lost:
        verified(backup, "database")
    return DatabaseCheck(chosen.force or lost)


def look_at_host(head: Head) -> HostBefore:
    return HostBefore(jobs_here(head), restore_keys.digests(restore_keys.in_use_here(head)))


def jobs_here(head: Head) -> list[int]:
    return sorted(running_job_ids())


def refuse_newer_jobs(jobs: Sequence[int], name: str) -> None:
    if jobs:
        raise MusterError(
            f"Refused: job {some_of(map(str, sorted(jobs)))} started after the backup {name}, and slurmctld would "
            "kill it. Run again when it has ended. Nothing is changed. Or set end_newer_jobs: true."
        )


def _check_fits(head: Head, manifest: PartManifest, state: Path, uid: int | None) -> None:
    if Path(manifest.state_folder) != state:
        raise MusterError(f"The backup is of {manifest.state_folder}. Set that as StateSaveLocation in slurm_conf.")
    here = (ids_of(manifest.owner) or [uid or DEFAULT_SLURM_ID])[0]
    if manifest.ids and here != manifest.ids[0]:
        raise MusterError(
            f"{manifest.owner} had the uid {manifest.ids[0]}, and would have {here} here. Set slurm_uid to the old one."
        )


def _about_release(head: Head, name: str, saved: str | None) -> list[str]:
    """A restore leaves the packages as they are, so they must be able to read the backup."""
    installed = head.installation.version_of("slurmctld")
    if not installed or not saved or release_of(saved) == release_of(installed):
        return []
    differs = f"he backup {name} is of Slurm {saved}, and the controller has {installed}"
    if release_of(saved) > release_of(installed):
        raise MusterError(
            f"Refused: t{differs}, which cannot read it. Nothing is changed. "
            f"Upgrade to {shown(release_of(saved))} first, or choose an older backup."
        )
    if release_of(saved) not in window(release_of(installed)):
        raise MusterError(
            f"Refused: t{differs}, which reads none older than {shown(window(release_of(installed))[0])}. Nothing is "
            f"changed. Choose a newer backup, or restore this one on new hosts with Slurm {shown(release_of(saved))}."
        )
    way = way_back.load()
    undo = f" To return to {way.version}, run the playbook go_back." if way and head.clock.now() < way.until else ""
    return [f"T{differs}. A restore changes no package: {installed} stays, and converts what is restored.{undo}"]

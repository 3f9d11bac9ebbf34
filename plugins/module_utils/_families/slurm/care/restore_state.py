"""Puts a backup's state folder back on the primary controller.

Three things never go back: the keys, the job ids, and the end of a job. What the cluster still knows of them is
gathered in a journal before anything is replaced, so a second try has it too.
"""

from __future__ import annotations

import os
import re
import shutil
import tarfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...._core import stored
from ...._core.errors import MusterError
from ...._core.files import make_folder, write_atomically
from ...._core.records import dataclass
from ...._engine.machine import Machine
from ...certificates import authority
from .. import timeline
from ..defaults import JWT_KEY_FILE
from ..head import Head
from ..keys import read_keys
from ..record import HOME, RECORD_FILE, Record, load_record
from ..spec import SlurmLocation
from ..unfinished import Unfinished
from . import job_state, orders, queue_plan, restore_keys, scheduling, switched_off
from .backup import ARCHIVES, AUTHORITY, archive_state, folder_with, verified
from .common import stop
from .job_table import SavedQueue
from .restore_checks import STAGING, refuse_newer_jobs
from .restore_queue import read_queue
from .switched_off import (
    LAST_RESTORE,
    LAST_RESTORE_FORMAT,
    LastRestore,
    RestoreJournal,
    open_restore_journal,
    restore_journal,
    save_restore_journal,
)

_SLURMS_FILE = re.compile(r"(\w+_state|\w+_usage|last_tres|last_config_lite|dbd\.messages)(\.old|\.new)?")


@dataclass(frozen=True)
class Restored:
    new_keys: list[str]
    queue: SavedQueue | None = None  # if it was put back


def begin(head: Head, name: str, replaced: str, force: bool, may_run: Sequence[int] | None) -> None:
    """Notes slurmctld's last word on each job, and stops it. `may_run` is None if newer jobs may be ended."""
    with head.locked():
        journal = restore_journal()
        if not journal:
            queue, ordered = [], orders.Orders()
            # A slurmctld that is broken is a reason to restore.
            with suppress(MusterError):
                if head.systemd.unit("slurmctld").active:
                    queue = read_queue(head)
                    ordered = orders.read(head.slurm)
            running = [job.id for job in queue if job.status == queue_plan.STARTED and job.state != "COMPLETING"]
            if may_run is not None:
                refuse_newer_jobs(list(set(running) - set(may_run)), name)
            journal = RestoreJournal(in_queue={job.label: job.status for job in queue}, running=running, orders=ordered)
        make_folder(switched_off.RESTORING.parent, 0o755)
        save_restore_journal(replace(journal, name=name, replaced=replaced, force=force, going_back=None))
        stop(head, ["slurmctld"], "restore")


def restore_home(machine: Machine, location: SlurmLocation, folder: str, name: str) -> Restored:
    """For a cluster that has its queue, and has lost only its record or a key. slurmctld runs on."""
    head, backup = location.open(machine), folder_with(Path(folder), name, "state")
    home = Path(verified(backup, "state").state_folder, HOME)
    with head.locked():
        keys, new = restore_keys.choose(read_keys(home), machine.secrets)
        if "munge" in new and head.systemd.unit("slurmctld").active:
            stop(head, ["slurmctld"], "restore")
        make_folder(home, 0o700)
        _write_keys(home, keys)
        if not (home / RECORD_FILE).exists():
            write_atomically(home / RECORD_FILE, _read_member(backup, f"state/{HOME}/{RECORD_FILE}"), 0o600)
        _restore_timeline(backup, home)
        head.point_at(home)
        _restore_authority(backup)
    return Restored(new)


def restore_state(
    machine: Machine,
    location: SlurmLocation,
    folder: str,
    name: str,
    on_nodes: Sequence[int],
    later: Path | None = None,
) -> Restored:
    """The call's secrets are keys for a head that has none. No queued job starts until the queue is settled.

    `later` is for the way back from an upgrade: the backup whose Slurm files count. Ours are those of `name`.
    """
    head, backup = location.open(machine), folder_with(Path(folder), name, "state")
    manifest = verified(backup, "state")
    state = Path(manifest.state_folder)
    staging = state / STAGING
    with head.locked():
        stop(head, ["slurmctld"], open_restore_journal().playbook)
        journal = note_what_is_replaced(head, state, Path(folder), manifest.owner, on_nodes)
        keys, new = restore_keys.choose(read_keys(state / HOME), machine.secrets)
        make_folder(state, 0o700)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(0o700)
        _unpack(head, later or backup, staging)
        if later and later != backup:
            for part in (f"state/{HOME}", "conf"):
                shutil.rmtree(staging / part)
                _unpack(head, backup, staging, part)
        header = job_state.read_header(staging / "state/job_state") or job_state.Header(0, 0)
        _prepare_home(staging / "state" / HOME, state / HOME, keys, keep_record=not journal.force)
        record = load_record(staging / "state" / HOME) or Record()
        _add_included_files(staging / "conf", head.installation.conf_dir)
        conf = head.configuration(record.files).conf
        scheduling.switch_off(head, record.files.get("slurm.conf", ""), conf.get("SchedulerParameters"))
        save_restore_journal(replace(journal, backups_next_id=header.next_id))
        if later:
            _remove_slurms_files(state)
        _replace_contents(staging / "state", state)
        job_state.raise_next_id(state, journal.next_id or 0)
        head.point_at(state / HOME)
        head.write_files(record.files, replacing={})
        _restore_authority(backup)
        shutil.rmtree(staging)
    return Restored(new, SavedQueue(conf.get("ClusterName"), header.saved, header.next_id))


def note_what_is_replaced(head: Head, state: Path, folder: Path, owner: str, running: Sequence[int]) -> RestoreJournal:
    journal = open_restore_journal()
    header = job_state.read_header(state / "job_state")
    if journal.next_id is None:
        whole = (state / "job_state").exists() and not (state / STAGING).exists()
        if whole:
            archive_state(head, state, folder / journal.replaced, owner, sorted({*running, *journal.running}))
        last = stored.load(state / HOME / LAST_RESTORE, LAST_RESTORE_FORMAT) or LastRestore()
        journal = replace(journal, own_next_id=header.next_id if header and whole else 0, last_restore=last)
    journal = replace(journal, next_id=max(journal.next_id or 0, header.next_id if header else 0))
    save_restore_journal(journal)
    return journal


def _unpack(head: Head, backup: Path, folder: Path, *members: str) -> None:
    unpack = ["tar", "--extract", "--numeric-owner", f"--file={backup / ARCHIVES['state']}", f"--directory={folder}"]
    head.installation.runner.output([*unpack, *members], changing=True, timeout=3600)


def _remove_slurms_files(state: Path) -> None:
    """An older slurmctld dies on a newer one's file, also on one that its own state did not have."""
    for path in state.iterdir():
        if path.is_file() and _SLURMS_FILE.fullmatch(path.name):
            path.unlink()


def _prepare_home(staged: Path, home: Path, keys: Mapping[str, bytes], keep_record: bool) -> None:
    make_folder(staged, 0o700)
    # It would let a later rolling skip hosts.
    (staged / "rolling.json").unlink(missing_ok=True)
    if keep_record and (home / RECORD_FILE).exists():
        shutil.copytree(home, staged, dirs_exist_ok=True)
    elif (home / timeline.FOLDER).is_dir():
        # What was changed after the backup has happened all the same.
        shutil.copytree(home / timeline.FOLDER, staged / timeline.FOLDER, dirs_exist_ok=True)
    # The restore writes the record's files, so no change is left half made.
    Unfinished.amend(staged, switch=None)
    _write_keys(staged, keys)


def _write_keys(home: Path, keys: Mapping[str, bytes]) -> None:
    there = read_keys(home)
    for name, key in keys.items():
        if there.get(name) != key:
            write_atomically(home / f"{name}.key", key, 0o600)


def _add_included_files(source: Path, conf_dir: Path) -> None:
    """The database host's own files and the JWT key are written afresh."""
    make_folder(conf_dir, 0o755)
    for path in source.iterdir():
        if not (conf_dir / path.name).exists() and not path.name.startswith(("slurmdbd.", JWT_KEY_FILE)):
            shutil.move(path, conf_dir)


def _restore_authority(backup: Path) -> None:
    """One that the head still has stays, as the keys do."""
    if authority.is_here():
        return
    with tarfile.open(backup / ARCHIVES["state"]) as archive:
        for member in (each for each in archive if each.name.startswith(f"{AUTHORITY}/")):
            if stream := archive.extractfile(member):
                make_folder(authority.FOLDER, 0o700)
                write_atomically(authority.FOLDER / Path(member.name).name, stream.read(), 0o600)


def _restore_timeline(backup: Path, home: Path) -> None:
    if (home / timeline.FOLDER).exists():
        return
    with tarfile.open(backup / ARCHIVES["state"]) as archive:
        for member in (each for each in archive if each.name.startswith(f"state/{HOME}/{timeline.FOLDER}/")):
            if stream := archive.extractfile(member):
                make_folder(home / timeline.FOLDER, 0o700)
                write_atomically(home / timeline.FOLDER / Path(member.name).name, stream.read(), 0o600)


def _read_member(backup: Path, name: str) -> bytes:
    with tarfile.open(backup / ARCHIVES["state"]) as archive:
        stream = archive.extractfile(name) if name in archive.getnames() else None
        if not stream:
            raise MusterError(f"{backup} holds no {name}. Choose another backup.")
        return stream.read()


def _replace_contents(source: Path, state: Path) -> None:
    """Only what the backup has is replaced, since the folder may hold other things, as /var/spool does."""
    for path in source.iterdir():
        # A site's own JWT key lies here by Slurm's default.
        if path.suffix != ".key" or not (state / path.name).exists():
            shutil.rmtree(state / path.name, ignore_errors=True)
            path.replace(state / path.name)
    os.chown(state, source.stat().st_uid, source.stat().st_gid)
    state.chmod(source.stat().st_mode & 0o7777)

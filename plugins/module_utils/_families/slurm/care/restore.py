"""Puts back the parts of a backup that the cluster has lost, or with `force`, all of them.

Three things never go back: the keys, the job ids, and the end of a job. What the cluster still knows of them is
gathered in a journal on the primary controller before anything is replaced, so a second try has it too.
"""

from __future__ import annotations

import os
import shutil
import tarfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...._core import stored
from ...._core.errors import MusterError, some_of
from ...._core.files import make_folder, make_log_file, write_atomically
from ...._drivers.slurm.conffile import SlurmConf
from ...._drivers.slurm.installation import running_job_ids
from ...._host.mariadb import MariaDB
from ...._host.paths import ids_of
from ..defaults import JWT_KEY_FILE
from ..head import Head
from ..keys import KEY_NAMES, read_keys
from ..manifests import DEFAULT_SLURM_ID
from ..record import HOME, RECORD_FILE, Record, load_record
from . import dump, fates, job_state, orders, quiet_queue, restore_keys, switched_off
from .backup import (
    ARCHIVES,
    REPLACED,
    PartManifest,
    archive_database,
    archive_state,
    backups_in,
    folder_with,
    name_now,
    running_in,
    verified,
)
from .common import stop
from .job_table import JobTable
from .switched_off import LAST_RESTORE_FORMAT, LastRestore, RestoreJournal, restore_journal, save_restore_journal
from .upgrade_path import check_jump

_STAGING = ".muster-restoring"
# In our folder: the jobs that the last restore dropped, and those that it cancelled though they had succeeded.
_LAST_RESTORE = "last-restore.json"
_MAX_JOB_ID = "67043328"
_START_SECONDS = 600
_QUEUE_SECONDS = 60


def check_state(head: Head, folder: str, name: str, state_folder: str, uid: int | None, force: bool) -> dict[str, Any]:
    """`due` is for the queue, and `home_due` for the record and the keys."""
    unfinished, state = restore_journal(), Path(state_folder)
    journal = unfinished or RestoreJournal()
    name = name or journal.name or "".join(backups_in(Path(folder), "state")[-1:])
    if not name:
        raise MusterError(f"{folder} holds no backup. Mount or copy one there, or set slurm_backup_folder.")
    force = force or journal.force
    lacking = [key for key in KEY_NAMES if key not in read_keys(state / HOME)]
    home_due = bool(lacking) or not (state / HOME / RECORD_FILE).exists()
    lost = bool(unfinished) or not (state / "job_state").exists() or (state / _STAGING).exists()
    chosen = {"name": name, "force": force, "replaced": journal.replaced or name_now(head) + REPLACED}
    backup = folder_with(Path(folder), name, "state")
    if name.endswith(REPLACED) and not (lost or home_due or (backup / "state.json").exists()):
        # The restore that made this copy may have found only a database to replace.
        return {**chosen, "due": False, "home_due": False, "lacking_keys": [], "has_state": False}
    manifest = verified(backup, "state")
    _check_fits(head, manifest, state, uid)
    return {
        **chosen,
        **{"due": force or lost, "home_due": home_due, "lacking_keys": lacking, "has_state": True},
        "running": running_in(backup, manifest),
    }


def check_database(
    head: Head, folder: str, name: str, database: str, own_server: bool, force: bool, optional: bool
) -> dict[str, Any]:
    """`optional` is for a copy of what a restore replaced, which has no database if there was none."""
    backup = folder_with(Path(folder), name, "database")
    if not own_server:
        return {"due": False, "warnings": [f"Your own database server is left as it is. Its dump is in {backup}."]}
    lost = switched_off.LOADING.exists() or not _has_tables(head, database)
    if optional and not lost and not (backup / "database.json").exists():
        return {"due": False, "warnings": [f"{backup} holds no database, so the database is left as it is."]}
    if force or lost:
        verified(backup, "database")
    return {"due": force or lost}


def look_at_host(head: Head) -> dict[str, Any]:
    return {"jobs": sorted(running_job_ids()), "key_digests": restore_keys.digests(restore_keys.in_use_here(head))}


def reveal_keys(head: Head, names: Sequence[str]) -> dict[str, Any]:
    held = restore_keys.in_use_here(head)
    return {"secrets": restore_keys.encoded({name: held[name] for name in names})}


def refuse_newer_jobs(jobs: Sequence[int], name: str) -> None:
    if jobs:
        raise MusterError(
            f"Refused: job {some_of(map(str, sorted(jobs)))} started after the backup {name}, and slurmctld would "
            "kill it. Run again when it has ended. Nothing is changed. Or set end_newer_jobs: true."
        )


def begin(head: Head, name: str, replaced: str, force: bool, may_run: Sequence[int] | None) -> dict[str, Any]:
    """Notes slurmctld's last word on each job, and stops it. `may_run` is None if newer jobs may be ended."""
    with head.locked():
        journal = restore_journal()
        if not journal:
            queue, ordered = [], {}
            # A slurmctld that is broken is a reason to restore.
            with suppress(MusterError):
                if head.systemd.unit("slurmctld").active:
                    queue = quiet_queue.read_queue(head)
                    ordered = orders.read(head.slurm)
            running = [job.id for job in queue if job.fate == fates.STARTED and job.state != "COMPLETING"]
            if may_run is not None:
                refuse_newer_jobs(list(set(running) - set(may_run)), name)
            journal = RestoreJournal(in_queue={job.label: job.fate for job in queue}, running=running, orders=ordered)
        make_folder(switched_off.RESTORING.parent, 0o755)
        save_restore_journal(replace(journal, name=name, replaced=replaced, force=force))
        stop(head, ["slurmctld"], "restore")
    return {"changed": True}


def restore_home(head: Head, folder: str, name: str, secrets: Mapping[str, str]) -> dict[str, Any]:
    """For a cluster that has its queue, and has lost only its record or a key. slurmctld runs on."""
    backup = folder_with(Path(folder), name, "state")
    home = Path(verified(backup, "state").state_folder, HOME)
    with head.locked():
        keys, new = restore_keys.choose(read_keys(home), secrets)
        if "munge" in new and head.systemd.unit("slurmctld").active:
            stop(head, ["slurmctld"], "restore")
        make_folder(home, 0o700)
        _write_keys(home, keys)
        if not (home / RECORD_FILE).exists():
            write_atomically(home / RECORD_FILE, _read_member(backup, f"state/{HOME}/{RECORD_FILE}"), 0o600)
        head.point_at(home)
    return {"changed": True, "new_keys": new, "warnings": _key_warnings(new)}


def restore_state(
    head: Head, folder: str, name: str, on_nodes: Sequence[int], secrets: Mapping[str, str]
) -> dict[str, Any]:
    """Gives what to ask the database. Until `settle`, a slurmctld that is started runs no queued job."""
    backup = folder_with(Path(folder), name, "state")
    manifest = verified(backup, "state")
    state = Path(manifest.state_folder)
    staging = state / _STAGING
    with head.locked():
        stop(head, ["slurmctld"], "restore")
        journal = _note_what_is_replaced(head, state, Path(folder), manifest.owner, on_nodes)
        keys, new = restore_keys.choose(read_keys(state / HOME), secrets)
        make_folder(state, 0o700)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(0o700)
        unpack = ["tar", "--extract", "--numeric-owner", f"--file={backup / ARCHIVES['state']}"]
        head.installation.runner.output([*unpack, f"--directory={staging}"], changing=True, timeout=3600)
        header = job_state.read_header(staging / "state/job_state") or job_state.Header(0, 0)
        _prepare_home(staging / "state" / HOME, state / HOME, keys, keep_record=not journal.force)
        record = load_record(staging / "state" / HOME) or Record()
        _add_included_files(staging / "conf", head.installation.conf_dir)
        conf = head.configuration(record.files).conf
        quiet_queue.switch_scheduling_off(head, record.files.get("slurm.conf", ""), conf.get("SchedulerParameters"))
        save_restore_journal(replace(journal, backups_next_id=header.next_id))
        _replace_contents(staging / "state", state)
        job_state.raise_next_id(state, journal.next_id or 0)
        head.point_at(state / HOME)
        head.write_files(record.files, replacing={})
        shutil.rmtree(staging)
    asked = {"cluster": conf.get("ClusterName"), "saved": header.saved, "next_id": header.next_id}
    return {"changed": True, "new_keys": new, "ask_database": asked, "warnings": _key_warnings(new)}


def ask_database(head: Head, table: Mapping[str, Any], stays: bool) -> dict[str, Any]:
    """What it knows of the jobs that a backup holds, and its highest job id. Nothing if it is lost too."""
    jobs = JobTable(head, **table)
    if jobs.own_server and (switched_off.LOADING.exists() or not _has_tables(head, jobs.database)):
        return {"in_database": {}}
    try:
        known, highest = fates.fates_in_database(jobs.rows()), jobs.highest_id()
        if stays:
            with head.locked():
                jobs.set_ended_jobs_aside()
    except MusterError as fault:
        return {"in_database": {}, "warnings": [f"The database cannot say which jobs have ended: {fault}"]}
    if _loaded_marker().exists() and _loaded_marker().stat().st_mtime > jobs.saved:
        # It has gone back to a dump since, and may have missed a job's start.
        known = {label: fate for label, fate in known.items() if fate != fates.WAITING}
    return {"in_database": {"fates": known, "highest_id": highest}, "set_aside": stays}


def mend_history(head: Head, table: Mapping[str, Any]) -> dict[str, Any]:
    with head.locked():
        JobTable(head, **table).put_ended_jobs_back()
    return {"changed": True}


def note_database(head: Head, in_database: Mapping[str, Any]) -> dict[str, Any]:
    """The first answer stands: a later try may have asked the backup's own dump."""
    with head.locked():
        journal = restore_journal() or RestoreJournal()
        if journal.in_database is None:
            save_restore_journal(replace(journal, in_database=dict(in_database)))
    return {}


def restore_database(head: Head, folder: str, name: str, database: str, replaced: str) -> dict[str, Any]:
    loading, copy = switched_off.LOADING, Path(folder, replaced)
    with head.locked():
        stop(head, ["slurmdbd"], "restore")
        if _has_tables(head, database) and not loading.exists() and not (copy / "database.json").exists():
            archive_database(head, copy, database, own_server=True)
        make_folder(loading.parent, 0o755)
        loading.touch()
        source = folder_with(Path(folder), name, "database") / ARCHIVES["database"]
        dump.load(head.installation.runner, database, source)
        loading.replace(_loaded_marker())
    return {"changed": True}


def settle(head: Head, on_nodes: Sequence[int], nodes_seen: Sequence[str], keeps_history: bool) -> dict[str, Any]:
    """Brings the restored queue up to date while no job can start, and leaves slurmctld stopped."""
    with head.locked():
        journal = _open_journal()
        state = head.link.readlink().parent
        conf = head.configuration((load_record(head.link) or Record()).files).conf
        stop(head, ["slurmctld"], "restore")
        next_id = _next_id(journal, on_nodes, int(conf.get("MaxJobId", _MAX_JOB_ID)))
        job_state.raise_next_id(state, next_id)
        try:
            _start_controller(head, conf)
            if journal.orders:
                orders.repeat(head.slurm, journal.orders)
            known = _fates_of(quiet_queue.read_queue(head), journal)
            cancelled, held = _sort_out_queue(head, known, next_id, set(on_nodes), set(nodes_seen))
            if keeps_history:
                _await_purge(head)
        finally:
            stop(head, ["slurmctld"], "restore")
        succeeded = [label for label in cancelled if known.get(label) == fates.SUCCEEDED]
        done = LastRestore(journal.replaced, journal.backups_next_id, succeeded)
        stored.save(head.link / _LAST_RESTORE, LAST_RESTORE_FORMAT, done)
        quiet_queue.switch_scheduling_on(head)
        switched_off.RESTORING.unlink()
    warnings = []
    if cancelled:
        warnings.append(f"Job {some_of(cancelled, 50)} has ended since the backup, and is taken out of the queue.")
    if held:
        warnings.append(
            f"Job {some_of(held, 50)} is held, since it may have run after the backup, or waits for one that has "
            "ended. Its owner can look at its output, and then use `scontrol release` or `scancel`."
        )
    return {"changed": True, "next_job_id": next_id, "cancelled": cancelled, "held": held, "warnings": warnings}


def _open_journal() -> RestoreJournal:
    journal = restore_journal()
    if not journal:
        raise MusterError("Another run of restore has finished meanwhile, so this one stops. Run site.yml.")
    return journal


def _check_fits(head: Head, manifest: PartManifest, state: Path, uid: int | None) -> None:
    if Path(manifest.state_folder) != state:
        raise MusterError(f"The backup is of {manifest.state_folder}. Set that as StateSaveLocation in slurm_conf.")
    here = (ids_of(manifest.owner) or [uid or DEFAULT_SLURM_ID])[0]
    if manifest.ids and here != manifest.ids[0]:
        raise MusterError(
            f"{manifest.owner} had the uid {manifest.ids[0]}, and would have {here} here. Set slurm_uid to the old one."
        )
    if version := head.installation.version_of("slurmctld"):
        check_jump("the backup", manifest.version or "", version.rpartition(".")[0])


def _note_what_is_replaced(head: Head, state: Path, folder: Path, owner: str, running: Sequence[int]) -> RestoreJournal:
    journal = _open_journal()
    header = job_state.read_header(state / "job_state")
    if journal.next_id is None:
        whole = (state / "job_state").exists() and not (state / _STAGING).exists()
        if whole:
            archive_state(head, state, folder / journal.replaced, owner, sorted({*running, *journal.running}))
        last = stored.load(state / HOME / _LAST_RESTORE, LAST_RESTORE_FORMAT) or LastRestore()
        journal = replace(journal, own_next_id=header.next_id if header and whole else 0, last_restore=last)
    journal = replace(journal, next_id=max(journal.next_id or 0, header.next_id if header else 0))
    save_restore_journal(journal)
    return journal


def _prepare_home(staged: Path, home: Path, keys: Mapping[str, bytes], keep_record: bool) -> None:
    make_folder(staged, 0o700)
    # It would let a later rolling skip hosts.
    (staged / "rolling.json").unlink(missing_ok=True)
    if keep_record and (home / RECORD_FILE).exists():
        shutil.copytree(home, staged, dirs_exist_ok=True)
    _write_keys(staged, keys)


def _write_keys(home: Path, keys: Mapping[str, bytes]) -> None:
    there = read_keys(home)
    for name, key in keys.items():
        if there.get(name) != key:
            write_atomically(home / f"{name}.key", key, 0o600)


def _key_warnings(new: Sequence[str]) -> list[str]:
    effects = {
        "munge": "Hosts outside this run get it from their next site.yml.",
        "jwt": "Every token is void.",
    }
    return [
        f"The cluster has a new {name} key, since its hosts have none or differ, and the backup's may have been "
        f"revoked. {effects[name]}"
        for name in new
    ]


def _add_included_files(source: Path, conf_dir: Path) -> None:
    """The database host's own files and the JWT key are written afresh."""
    make_folder(conf_dir, 0o755)
    for path in source.iterdir():
        if not (conf_dir / path.name).exists() and not path.name.startswith(("slurmdbd.", JWT_KEY_FILE)):
            shutil.move(path, conf_dir)


def _read_member(backup: Path, name: str) -> bytes:
    with tarfile.open(backup / ARCHIVES["state"]) as archive:
        stream = archive.extractfile(name) if name in archive.getnames() else None
        if not stream:
            raise MusterError(f"{backup} holds no {name}. Choose another backup.")
        return stream.read()


def _next_id(journal: RestoreJournal, on_nodes: Sequence[int], max_job_id: int) -> int:
    in_database = journal.in_database or {}
    known = [(journal.next_id or 0) - 1, journal.backups_next_id - 1, in_database.get("highest_id", 0), *on_nodes]
    # A state that is behind the backup is not the one that carried on from it.
    exact = journal.own_next_id >= max(journal.backups_next_id, 1)
    highest = max((number for number in known if number <= max_job_id), default=0)
    return fates.first_free_id(highest, exact, bool(in_database), max_job_id)


def _start_controller(head: Head, conf: SlurmConf) -> None:
    log_file = Path(conf.get("SlurmctldLogFile")) if conf.get("SlurmctldLogFile") else None
    if log_file:
        make_log_file(log_file, conf.get("SlurmUser"))
    complaints = head.systemd.complaints_from_now("slurmctld", log_file)
    head.systemd.start("slurmctld")
    if outcome := head.systemd.await_ready("slurmctld", head.slurm.primary_answers, _START_SECONDS):
        raise MusterError(f"slurmctld {outcome}. It said: {complaints()}. Correct that, and run restore again.")


def _fates_of(queue: Sequence[fates.Queued], journal: RestoreJournal) -> dict[str, str]:
    known = fates.merged((journal.in_database or {}).get("fates", {}), journal.in_queue)
    last = journal.last_restore
    if last.copy == journal.name:
        # These have been in no queue since the copy was made.
        known = {**{job.label: fates.WAITING for job in queue if job.family >= last.dropped_from}, **known}
    return {**known, **dict.fromkeys(last.succeeded, fates.SUCCEEDED)}


def _await_purge(head: Head) -> None:
    """At each start, slurmctld tells slurmdbd again of every ended job that it still has."""
    for _poll in head.clock.polls(_QUEUE_SECONDS, longest_pause=2):
        if not any(job.has_ended or job.state == "COMPLETING" for job in quiet_queue.read_queue(head)):
            return


def _sort_out_queue(
    head: Head, known: Mapping[str, str], next_id: int, on_nodes: set[int], nodes_seen: set[str]
) -> tuple[list[str], list[str]]:
    started = int(head.systemd.unit("slurmctld").started)
    cancelled: dict[str, None] = {}
    held: dict[str, None] = {}
    # A node that registers meanwhile may have a job requeued, so the queue is judged until nothing is left to do.
    for attempt, _poll in enumerate(head.clock.polls(_QUEUE_SECONDS, longest_pause=2)):
        queue = [job for job in quiet_queue.read_queue(head) if job.family < next_id or job.submitted < started]
        verdict = fates.judge(queue, known, on_nodes, nodes_seen)
        if attempt and not (verdict.cancel or verdict.hold):
            return list(cancelled), list(held)
        complaint = quiet_queue.carry_out(head, fates.with_whole_arrays(verdict, queue))
        cancelled.update(dict.fromkeys(verdict.cancel))
        held.update(dict.fromkeys(verdict.hold))
    raise MusterError(
        f"Job {some_of([*verdict.cancel, *verdict.hold])} may have ended since the backup, and would run again. "
        f"Slurm did not cancel or hold it: {complaint or 'it gave no reason'}. Run restore again."
    )


def _loaded_marker() -> Path:
    return switched_off.LOADING.with_name("database-loaded")


def _has_tables(head: Head, database: str) -> bool:
    if not head.systemd.unit("mariadb").active:
        return Path("/var/lib/mysql", database).exists()
    return bool(MariaDB(head.installation.runner).footprint(database)[1])


def _replace_contents(source: Path, state: Path) -> None:
    """Only what the backup has is replaced, since the folder may hold other things, as /var/spool does."""
    for path in source.iterdir():
        # A site's own JWT key lies here by Slurm's default.
        if path.suffix != ".key" or not (state / path.name).exists():
            shutil.rmtree(state / path.name, ignore_errors=True)
            path.replace(state / path.name)
    os.chown(state, source.stat().st_uid, source.stat().st_gid)
    state.chmod(source.stat().st_mode & 0o7777)

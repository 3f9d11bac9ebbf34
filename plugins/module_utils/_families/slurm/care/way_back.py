"""What each host keeps for the way back from an upgrade, until the upgrade is accepted or the time is up."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from ...._core import stored
from ...._core.codec import Format
from ...._core.errors import MusterError
from ...._core.files import make_folder, write_atomically
from ...._core.records import dataclass
from ...._drivers.slurm.installation import release_of
from ...._engine.outcome import Change, Outcome
from ...._engine.resources.services import UNIT_FOLDER
from ...care.names import WAY_BACK
from .. import package_moves
from ..head import Head
from ..package_moves import Move
from ..render import FILE_NAMES, HEADER
from . import job_state
from .backup import ARCHIVES, archive_state, verified
from .switched_off import restore_journal

FOLDER = Path("/var/lib/muster/way-back")
UNITS = Path(UNIT_FOLDER)
# In the copy of the backup: the state as the old slurmctld left it.
LAST_STATE = "last"
_TIMER, _SERVICE = "muster-way-back.timer", "muster-way-back.service"
_GRACE_SECONDS = 3600
_DAEMONS = ("slurmdbd", "slurmctld", "slurmd", "sackd", "slurmrestd")


@dataclass(frozen=True)
class WayBack:
    """One host's record. The primary controller's speaks for the cluster."""

    backup: str  # the upgrade's, which also tells one way back from another
    version: str  # Slurm's on the primary controller, before the upgrade
    to: str
    until: float
    # On the controller and the database host: the folder with their parts of the backup.
    copy: str = ""
    # The files that it had, by the names of their copies.
    files: dict[str, str] = field(default_factory=dict)
    # When a newer release came to this host. Noted only once later packages are about to hide it.
    newer_since: float = 0

    @property
    def deadline(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(self.until))

    def is_behind(self, version: str) -> bool:
        """Whether that Slurm is of a later release, whose state and messages the old one cannot read."""
        return bool(version) and release_of(version) > release_of(self.version)


WAY_BACK_RECORD_FORMAT = Format(WayBack)


@dataclass(frozen=True)
class Found:
    way: WayBack | None
    is_open: bool
    has_moved: bool  # this host's packages
    version: str  # of its slurmctld


def load() -> WayBack | None:
    return stored.load(FOLDER / "record.json", WAY_BACK_RECORD_FORMAT, "Restore it, or run accept_upgrade.")


def required() -> WayBack:
    way = load()
    if not way:
        raise MusterError("The way back has been closed meanwhile, by its time or by the playbook accept_upgrade.")
    return way


def find(head: Head) -> Found:
    """On the primary controller."""
    way, version = load(), ""
    # Its packages may be half installed.
    with suppress(MusterError):
        version = head.installation.version_of("slurmctld") or ""
    if not way:
        return Found(None, False, False, version)
    # If the kept packages have been deleted, a new try must keep its own.
    has_moved = not package_moves.is_back(head.installation.runner) if package_moves.kept() else version != way.version
    return Found(way, head.clock.now() < way.until, has_moved, version)


def keep(head: Head, way: WayBack, move: Move, backups: str, parts: list[str]) -> Outcome:
    """Before this host's packages move. `parts` are those of the backup that lie here, in the folder `backups`."""
    with head.locked():
        earlier = load()
        if earlier and earlier.backup == way.backup:
            if way.is_behind(move.version) and not earlier.newer_since:
                _save(replace(earlier, newer_since=installed_at(head)))
            return Outcome()
        _drop_record(head)
        if way.is_behind(move.version):
            # It has never had the old release, as a host that was added since.
            return Outcome()
        package_moves.keep(head.installation.runner, move)
        make_folder(FOLDER, 0o700)
        way = replace(way, copy=str(Path(backups, way.backup + WAY_BACK)) if parts else "", files=_keep_files(head))
        _set_timer(head, way)
        for part in parts:
            _link_part(Path(backups, way.backup), Path(way.copy), part)
        _save(way)
    return Outcome([Change("keep", f"Slurm {move.version} for the way back")])


def keep_last_state(head: Head) -> None:
    """Once the old slurmctld has stopped. Jobs that came while the database was dumped and converted are then in it."""
    with head.locked():
        way = load()
        if not way or not package_moves.is_back(head.installation.runner) or head.systemd.unit("slurmctld").active:
            return
        manifest, last = verified(Path(way.copy), "state"), Path(way.copy, LAST_STATE)
        (last / "state.json").unlink(missing_ok=True)
        archive_state(head, Path(manifest.state_folder), last, manifest.owner, list(manifest.running))


def kept_state(way: WayBack) -> Path:
    """The folder of the latest state that is whole."""
    last = Path(way.copy, LAST_STATE)
    return last if (last / "state.json").exists() else Path(way.copy)


def kept_header(way: WayBack) -> job_state.Header:
    return job_state.header_in(kept_state(way) / ARCHIVES["state"]) or job_state.Header(0, 0)


def installed_at(head: Head) -> float:
    """A package keeps a file's mtime, but not its ctime."""
    stepd = head.installation.find("slurmstepd")
    return Path(stepd).stat().st_ctime if stepd else 0


def keep_from_expiring() -> None:
    if FOLDER.is_dir():
        (FOLDER / "in-use").touch()


def holds_anything(head: Head) -> bool:
    return FOLDER.exists() or package_moves.kept() is not None


def free(head: Head) -> Outcome:
    if not holds_anything(head):
        return Outcome()
    with head.locked():
        _drop_record(head)
        package_moves.forget(head.installation.runner)
    return Outcome([Change("delete", "what was kept for the way back")])


def notices(head: Head) -> list[str]:
    """For doctor, on the primary controller. An open way back is no fault."""
    way = load()
    if not way or head.clock.now() >= way.until or restore_journal():
        return []
    return [
        f"The way back from Slurm {way.to} to {way.version} is open until {way.deadline}. "
        "The playbook go_back takes it, and accept_upgrade closes it."
    ]


def findings(head: Head) -> Iterator[str]:
    """For doctor, on every host."""
    way = load()
    if way and head.clock.now() > way.until + _GRACE_SECONDS and not restore_journal():
        yield (
            f"The way back to Slurm {way.version} closed at {way.deadline}, and its files are still here. "
            "Unless go_back has yet to finish, run the playbook accept_upgrade."
        )


def configuration_paths(head: Head) -> list[Path]:
    """The files that may differ from one release to the next."""
    confs = [head.installation.conf_dir / name for name in (*FILE_NAMES, "slurmdbd.conf")]
    return [*confs, *(UNITS / f"{daemon}.service" for daemon in _DAEMONS)]


def _save(way: WayBack) -> None:
    stored.save(FOLDER / "record.json", WAY_BACK_RECORD_FORMAT, way)


def _drop_record(head: Head) -> None:
    """With all but the packages. The record goes first, so that half a way back never passes for a whole one."""
    (FOLDER / "record.json").unlink(missing_ok=True)
    # Not from the record, which may be damaged or not yet written.
    link = FOLDER / "copy"
    if link.is_symlink() and link.readlink().name.endswith(WAY_BACK):
        shutil.rmtree(link.readlink(), ignore_errors=True)
    if (UNITS / _TIMER).exists():
        head.installation.runner.run(["systemctl", "disable", "--now", _TIMER], changing=True)
        for name in (_TIMER, _SERVICE):
            (UNITS / name).unlink(missing_ok=True)
        head.systemd.reload_units()
    shutil.rmtree(FOLDER, ignore_errors=True)


def _keep_files(head: Head) -> dict[str, str]:
    paths = [path for path in configuration_paths(head) if path.is_file()]
    for path in paths:
        shutil.copy2(path, FOLDER / path.name)
        os.chown(FOLDER / path.name, path.stat().st_uid, path.stat().st_gid)
    return {path.name: str(path) for path in paths}


def _link_part(backup: Path, copy: Path, part: str) -> None:
    """Old backups are deleted by their names, and this one has none of those. Links take no room."""
    verified(backup, part)
    make_folder(copy, 0o700)
    (FOLDER / "copy").unlink(missing_ok=True)
    (FOLDER / "copy").symlink_to(copy)
    for name in (ARCHIVES[part], f"{part}.json"):
        (copy / name).unlink(missing_ok=True)
        with suppress(OSError):
            os.link(backup / name, copy / name)
        try:
            if not (copy / name).exists():
                shutil.copy2(backup / name, copy / name)
        except OSError as fault:
            raise MusterError(f"Copying {backup / name} to {copy} failed: {fault.strerror}. Make room.") from None


def _set_timer(head: Head, way: WayBack) -> None:
    """No playbook need run at that time. A host that is off then catches up when it starts."""
    units = [UNITS / name for name in (_TIMER, _SERVICE, f"timers.target.wants/{_TIMER}")]
    going = [FOLDER / "record.json", *filter(None, [way.copy]), *package_moves.kept_files(), FOLDER, *units]
    moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(way.until))
    texts = {
        _SERVICE: [
            *("[Unit]", "Description=Delete what was kept for the way back from Slurm's upgrade"),
            *("After=remote-fs.target", f"ConditionPathExists=!{FOLDER / 'in-use'}"),
            *("[Service]", "Type=oneshot", f"ExecStart=/bin/rm -rf {' '.join(map(str, going))}".replace("%", "%%")),
        ],
        _TIMER: [
            *("[Unit]", "Description=Close the way back from Slurm's upgrade"),
            *("[Timer]", f"OnCalendar={moment}", "Persistent=true", "RemainAfterElapse=false"),
            *("[Install]", "WantedBy=timers.target"),
        ],
    }
    for name, lines in texts.items():
        write_atomically(UNITS / name, (HEADER + "".join(f"{line}\n" for line in lines)).encode(), 0o644)
    head.systemd.set_enabled([_TIMER], True)
    head.systemd.bring_to(_TIMER, "restarted")

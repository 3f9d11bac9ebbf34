"""One round of the timer: make what is due, prove it, copy it, and say how that went."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import locked, read_text, write_atomically
from ..._engine.machine import Machine
from ..._host import textfile
from ..care.names import AUTOMATIC, automatic_in, name_at
from ..insight import words
from ..slurm.care import backup, dump
from ..slurm.database import DEFAULT_NAME
from ..slurm.head import Head
from . import copying, keeping, proving
from .spec import FAULT, OWN_FOLDER, SETTINGS_PATH, BackupSettings, Policy

# A dump must be newer than its state. The other host's timer comes round within an hour.
_DATABASE_LAG = 3900
_GRACE_SECONDS = 3 * 3600
# What a part's mark holds once it is proven, and once the second host has it.
_PROVEN, _COPIED = "proven\n", "copied\n"


def run_round(settings: BackupSettings, machine: Machine, only_if_due: bool) -> tuple[list[str], list[str]]:
    """What it made, and what went wrong."""
    head, now = settings.host.location.open(machine), machine.clock.now()
    made, faults = [], []
    with locked(OWN_FOLDER / "lock", machine.clock, 5):
        for part in settings.host.parts:
            period = period_name(part, settings.policy, now)
            try:
                if not only_if_due or _newest(settings, part).name < period:
                    made.append(_make(head, settings, part, period if settings.policy.is_split else name_at(now)))
            except (MusterError, OSError) as fault:
                faults.append(str(fault))
            faults += _finish(head, settings, part)
        write_atomically(FAULT, "".join(f"{' '.join(fault.split())}\n" for fault in faults).encode(), 0o600)
    figures: list[textfile.Figure] = [
        ("backup_overdue_timestamp_seconds", {"part": part}, _overdue_at(settings, part))
        for part in settings.host.parts
    ]
    textfile.publish("backups", [*figures, ("backup_failing", {}, int(bool(faults)))])
    return made, faults


def period_name(part: str, policy: Policy, now: float) -> str:
    seconds = policy.every_hours * 3600
    return name_at((now - (_DATABASE_LAG if policy.is_split and part == "database" else 0)) // seconds * seconds)


def findings(settings: BackupSettings, now: float) -> Iterator[str]:
    if not (settings.host.parts and SETTINGS_PATH.exists()):
        return
    yield from (read_text(FAULT) or "").splitlines()
    for part in settings.host.parts:
        newest = _newest(settings, part)
        if (overdue := _overdue_at(settings, part)) < now:
            yield f"A backup of the {part} was due by {words.moment(overdue)}. Run `muster backup now`, which says why."
        try:
            if newest.name:
                backup.verified(newest, part)
        except MusterError:
            yield f"The backup of the {part} in {newest} is damaged. Check that disk, and run `muster backup now`."


def _newest(settings: BackupSettings, part: str) -> Path:
    """With no name, if there is none."""
    names = automatic_in(Path(settings.host.folder), part)
    return Path(settings.host.folder, names[-1]) if names else Path()


def _overdue_at(settings: BackupSettings, part: str) -> float:
    newest = _newest(settings, part)
    last = newest / f"{part}.json" if newest.name else SETTINGS_PATH
    return last.stat().st_mtime + settings.policy.every_hours * 3600 + _GRACE_SECONDS


def _make(head: Head, settings: BackupSettings, part: str, name: str) -> str:
    staged = keeping.staging(Path(settings.host.folder), part)
    with keeping.bounded(staged, part, settings.policy):
        if part == "state":
            backup.save_state_in(head, lambda: staged)
        else:
            backup.archive_database(head, staged, _database(head), settings.host.own_database_server)
    is_proven = True
    try:
        _prove(head, settings, staged, part)
    except proving.NotTriedError:
        is_proven = False
    except MusterError as fault:
        raise MusterError(
            f"The new backup of the {part} is bad, since {str(fault).rstrip('.')}. It lies in {staged}, and the "
            "earlier ones stay. Run the playbook doctor, and then `muster backup now`."
        ) from None
    kept = keeping.admit(staged, name, part, settings.policy)
    (kept / f"{part}{AUTOMATIC}").write_text(_PROVEN if is_proven else "")
    return f"The {part} is in {kept}{', and loads' if is_proven else ''}."


def _finish(head: Head, settings: BackupSettings, part: str) -> Iterator[str]:
    """Does what the newest one still lacks, and gives the faults."""
    if not (newest := _newest(settings, part)).name:
        return
    mark = newest / f"{part}{AUTOMATIC}"
    try:
        if _PROVEN not in mark.read_text():
            _prove(head, settings, newest, part)
            mark.write_text(mark.read_text() + _PROVEN)
    except MusterError as fault:
        yield f"The backup {newest.name} of the {part} is not proven: {str(fault).rstrip('.')}."
    try:
        if settings.host.copy_host and _COPIED not in mark.read_text():
            copying.send(newest, part, settings.host, head.installation.runner)
            mark.write_text(mark.read_text() + _COPIED)
    except MusterError as fault:
        yield str(fault)


def _prove(head: Head, settings: BackupSettings, folder: Path, part: str) -> None:
    if part == "state":
        proving.prove_state(head, folder / backup.ARCHIVES[part])
    else:
        proving.prove_dump(head, folder / backup.ARCHIVES[part], _database(head), settings.host.own_database_server)


def _database(head: Head) -> str:
    return dump.database_conf(head).get("StorageLoc", DEFAULT_NAME)

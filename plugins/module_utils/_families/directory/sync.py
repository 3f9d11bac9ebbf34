"""One sync: homes and Slurm's accounts follow a whole reading of the directory. A failed reading changes nothing."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.errors import MusterError, some_of
from ..._core.files import locked
from ..._core.records import dataclass
from ..._drivers.ldap import Directory
from ..._drivers.slurm.installation import Installation
from ..._engine.machine import Machine
from ..._host.mounts import mount_fault
from ..slurm import member_grants
from ..slurm.care.switched_off import check_no_restore
from ..slurm.head import Head
from . import accounts, homes, sssd_conf, status
from .connecting import local_people
from .people import People, read_people
from .spec import SYNC_FORMAT, SYNC_PATH, Sync

_LOCK, _LOCK_SECONDS, _MOUNT_SECONDS = Path("/run/muster-directory.lock"), 900, 15


@dataclass
class Synced:
    changes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def sync(machine: Machine, may_remove_many: bool = False) -> Synced:
    settings = stored.require(SYNC_PATH, SYNC_FORMAT, "Run this on the head, or on the storage host.")
    synced = Synced()
    with locked(_LOCK, machine.clock, _LOCK_SECONDS):
        try:
            _sync(settings, machine, may_remove_many, synced)
        except (MusterError, OSError) as fault:
            synced.problems.append(str(fault))
        if not machine.dry_run:
            status.note(synced.problems)
    return synced


def _sync(settings: Sync, machine: Machine, may_remove_many: bool, synced: Synced) -> None:
    domain = sssd_conf.read()
    try:
        people = read_people(Directory(machine.runner, sssd_conf.login(domain)), domain, machine.clock.now())
    except MusterError as fault:
        raise MusterError(f"{fault} Nobody was added or removed.") from None
    clashes = _clashes(people)
    if clashes:
        synced.problems.append(f"{some_of(clashes.values())}. They get no home or account until one is renumbered.")
    if settings.home_folders:
        _make_homes(settings, people, set(clashes), domain.get("override_homedir", ""), machine, synced)
    head = Head(Installation(machine.runner, settings.prefix, settings.conf_dir), machine.clock)
    if settings.accounts is not None and head.link.is_dir() and (settings.accounts or member_grants.read(head).members):
        check_no_restore()
        wanted = accounts.Wanted(settings.accounts, people, set(clashes), may_remove_many=may_remove_many)
        planned = accounts.converge(head, wanted, machine.dry_run)
        synced.changes += [f"sacctmgr {command}" for command in planned.commands]
        synced.problems += planned.problems


def _clashes(people: People) -> dict[str, str]:
    local = local_people()
    return {
        name: f"{name} has the uid {person.uid}, as the local user {local[person.uid]} does"
        for name, person in people.users.items()
        if person.uid is not None and local.get(person.uid, name).lower() != name
    }


def _make_homes(
    settings: Sync, people: People, refused: set[str], template: str, machine: Machine, synced: Synced
) -> None:
    # Homes that are made under a missing mount would be hidden by it.
    if faults := list(filter(None, (mount_fault(path, machine.runner, _MOUNT_SECONDS) for path in settings.mounts))):
        synced.problems.append(f"No home is made while {some_of(faults)}.")
        return
    everyone = {name for name, person in people.users.items() if person.is_active}
    names = everyone if settings.home_groups is None else people.members(settings.home_groups)
    due = homes.without_home(people, names - refused, template)
    made = homes.make_homes(due, settings.home_folders, machine.runner, machine.dry_run)
    synced.changes += [f"make {path}" for path in made.made]
    synced.problems += made.problems

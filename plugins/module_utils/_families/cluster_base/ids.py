"""The uids and gids that the inventory does not give. One host finds them, so that all agree."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import digest
from ..._engine.machine import Attachment, Machine
from ..._host import paths
from .spec import Ids, People

HOMES = Path("/home")
_FIRST_ID, _IDS = 20000, 40000
_OF_PEOPLE = range(1000, 2**31)


def id_for(name: str) -> int:
    """The first choice, from the name alone. This must never change."""
    return _FIRST_ID + int(digest(name.encode()), 16) % _IDS


def find_ids(machine: Machine, declared: Attachment) -> Ids:
    """On the host that serves /home. It changes nothing."""
    return with_free_ids(machine.read(declared, Ids), _uid_here, paths.gid_of, _is_held_here)


def with_free_ids(
    declared: Ids,
    uid_of: Callable[[str], int | None],
    gid_of: Callable[[str], int | None],
    is_held: Callable[[int], bool],
) -> Ids:
    """Whoever has an id keeps it. A new user's is also free as a gid, for a group of their own."""
    users, groups = (
        {name: number or _of_a_person(has(name)) for name, number in given.items()}
        for given, has in ((declared.users, uid_of), (declared.groups, gid_of))
    )
    taken = {*users.values(), *groups.values()}
    found = {name: users[name] for name in groups if users.get(name)}
    new = sorted({name for given in (users, groups) for name, number in given.items() if not number} - found.keys())
    # All get their first choice before anyone looks further, so that one clash causes no other.
    for tries in (1, _IDS):
        for name in (each for each in new if each not in found):
            choices = (_FIRST_ID + (id_for(name) - _FIRST_ID + step) % _IDS for step in range(tries))
            if free := next((each for each in choices if each not in taken and not is_held(each)), 0):
                found[name] = free
                taken.add(free)
    return Ids(*({name: number or found.get(name, 0) for name, number in given.items()} for given in (users, groups)))


def numbered(people: People, found: Ids, host: str, id_host: str) -> People:
    """Without an answer from `id_host`, only those who exist already have an id."""

    def number(name: str, *choices: int | None) -> int:
        if not any(choices):
            raise MusterError(
                f"{host} lacks {name}, and {id_host} could not say which id is free. Run site.yml with it."
            )
        return next(filter(None, choices))

    users = [
        replace(each, uid=each.uid or found.users.get(each.name) or number(each.name, _uid_here(each.name)))
        for each in people.users
    ]
    groups = {
        name: gid or found.groups.get(name) or number(name, paths.gid_of(name)) for name, gid in people.groups.items()
    }
    return People(users, groups)


def _of_a_person(number: int | None) -> int:
    """A system user who has the name is not taken over."""
    return number if number and number in _OF_PEOPLE else 0


def _uid_here(name: str) -> int | None:
    """A host that was reinstalled may have only the user's home folder."""
    if ids := paths.ids_of(name):
        return ids[0]
    owner = (HOMES / name).stat().st_uid if (HOMES / name).is_dir() else None
    return None if owner is None or paths.user_with(owner) else owner


def _is_held_here(number: int) -> bool:
    return bool(paths.user_with(number) or paths.group_with(number))

"""Who is in the directory and in its groups, at one moment. Names are in small letters, as SSSD gives them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import field

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.ldap import Directory, Entry
from . import sssd_conf
from .sssd_conf import LOCKS, Domain

_DAY = 86400
_DISABLED_FLAG = 2
# Active Directory counts tenths of a microsecond since 1601.
_TICKS_PER_SECOND, _SECONDS_BEFORE_1970 = 10**7, 11_644_473_600
_OF_A_USER = ("gidNumber", "primaryGroupID", "shadowExpire", "userAccountControl", "accountExpires", *LOCKS)
_MEMBER_ATTRIBUTES = ("member", "uniquemember", "memberuid")


@dataclass(frozen=True)
class Person:
    uid: int | None  # None where SSSD works it out
    home: str
    is_active: bool


@dataclass(frozen=True)
class Group:
    users: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)
    # The attribute that has its members, if that is not the one that SSSD reads.
    listed_elsewhere: str = ""


@dataclass(frozen=True)
class People:
    users: dict[str, Person]
    groups: dict[str, Group]

    def members(self, groups: Iterable[str]) -> set[str]:
        """The active ones, also through groups within them."""
        reached = [name for name in dict.fromkeys(groups) if name in self.groups]
        seen = set(reached)
        for name in reached:
            inner = self.groups[name].groups - seen
            seen |= inner
            reached.extend(inner)
        return {user for name in reached for user in self.groups[name].users if self.users[user].is_active}


def read_people(directory: Directory, domain: Domain, now: float) -> People:
    def entries(kind: str, condition: str, attributes: Sequence[str]) -> list[Entry]:
        return [
            each for base in sssd_conf.bases(domain, kind) for each in directory.search(base, condition, attributes)
        ]

    own = [sssd_conf.setting(domain, f"ldap_user_{key}") for key in ("name", "uid_number", "home_directory")]
    users = entries("user", sssd_conf.user_condition(domain), [*own, *_OF_A_USER])
    if not users:
        raise MusterError("The directory shows no user at all. Check what this login may read.")
    kind, name = (sssd_conf.setting(domain, f"ldap_group_{key}") for key in ("object_class", "name"))
    members = dict.fromkeys([sssd_conf.member_attribute(domain).lower(), *_MEMBER_ATTRIBUTES])
    groups = entries("group", f"(objectClass={kind})", [name, "gidNumber", "primaryGroupToken", *members])
    return people_in(users, groups, domain, now)


def people_in(users: Sequence[Entry], groups: Sequence[Entry], domain: Domain, now: float) -> People:
    keys = ("user_name", "user_uid_number", "user_home_directory", "group_name")
    user_name, uid, home, group_name = (sssd_conf.setting(domain, f"ldap_{key}").lower() for key in keys)
    maps_ids = domain.get("ldap_id_mapping", "").lower() == "true"
    # A primary group does not list its members.
    primary, group_id = ("primarygroupid", "primarygrouptoken") if maps_ids else ("gidnumber", "gidnumber")
    named = {entry[user_name][0].lower(): entry for entry in users if user_name in entry}
    people = People(
        {
            name: Person(None if maps_ids else _number(entry, uid), entry.get(home, [""])[0], is_active(entry, now))
            for name, entry in named.items()
        },
        {},
    )
    by_primary: dict[int | None, set[str]] = {}
    for name, entry in named.items():
        by_primary.setdefault(_number(entry, primary), set()).add(name)
    by_primary.pop(None, None)
    user_at = {_plain(entry["dn"][0]): name for name, entry in named.items()}
    group_at = {_plain(entry["dn"][0]): entry[group_name][0].lower() for entry in groups if group_name in entry}
    attribute = sssd_conf.member_attribute(domain).lower()
    for entry in (entry for entry in groups if group_name in entry):
        listed = list(map(_plain, entry.get(attribute, ())))
        direct = {user_at.get(each, each) for each in listed if each in user_at or each in named}
        people.groups[entry[group_name][0].lower()] = Group(
            direct | by_primary.get(_number(entry, group_id), set()),
            {group_at[each] for each in listed if each in group_at},
            "" if listed else next((key for key in _MEMBER_ATTRIBUTES if any(entry.get(key, ()))), ""),
        )
    return people


def is_active(user: Entry, now: float) -> bool:
    """Neither switched off nor expired, by the rules with which SSSD lets someone log in."""
    day, ticks = _number(user, "shadowexpire") or 0, _number(user, "accountexpires") or 0
    return not (
        any(value.lower() in map(str.lower, user.get(name.lower(), ())) for name, value in LOCKS.items())
        or (_number(user, "useraccountcontrol") or 0) & _DISABLED_FLAG
        or 0 < day <= now // _DAY
        or (ticks > 0 and ticks / _TICKS_PER_SECOND - _SECONDS_BEFORE_1970 < now)
    )


def _number(entry: Entry, key: str) -> int | None:
    text = entry.get(key, [""])[0]
    return int(text) if re.fullmatch(r"-?[0-9]{1,20}", text) else None


def _plain(dn: str) -> str:
    """A server may spell one entry's name in several ways."""
    return re.sub(r"\s*([,=])\s*", r"\1", dn.lower()) if " " in dn else dn.lower()

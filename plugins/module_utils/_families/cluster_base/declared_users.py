"""cluster_users and cluster_groups, checked."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..._core import typed
from ..._core.errors import MusterError
from ..._engine.inventory import FamilyVariables, checked
from .people import checked_key
from .spec import People, Person

_TEXT, _TEXTS = {"type": "str"}, {"type": "list", "elements": "str"}
_USER = {
    "uid": {"type": "int"},
    "ssh_keys": _TEXTS,
    "group": _TEXT,
    "groups": _TEXTS,
    "shell": _TEXT,
    "comment": _TEXT,
    "account": _TEXT,
}


def declared_users(host: FamilyVariables) -> People:
    people = []
    for name, own, where in _entries(host, "cluster_users", _USER):
        keys = [checked_key(key, f"{where}: SSH key {at}") for at, key in enumerate(own.get("ssh_keys", []), 1)]
        person = Person(
            name,
            _id_in(own, "uid", where),
            keys,
            own.get("groups", []),
            own.get("shell", "/bin/bash"),
            own.get("comment", ""),
            own.get("group", ""),
        )
        if not person.shell.startswith("/") or not re.fullmatch(r"[^:\x00-\x1f]*", person.shell + person.comment):
            raise MusterError(f"{where} has a shell that is no path, or a colon or line break in it or in the comment.")
        people.append(person)
    groups = {
        name: _id_in(own, "gid", where)
        for name, own, where in _entries(host, "cluster_groups", {"gid": {"type": "int"}})
    }
    holders: dict[int, str] = {}
    for name, number in (*((each.name, each.uid) for each in people), *groups.items()):
        if number and holders.setdefault(number, name) != name:
            raise MusterError(
                f"{holders[number]} and {name} would both have the id {number}. Give the newer one another, or none."
            )
    return People(people, groups)


def _id_in(own: Mapping[str, Any], key: str, where: str) -> int:
    """0 where none is given."""
    number: int = own.get(key, 0)
    if key in own and not 1000 <= number < 2**31:
        raise MusterError(f"{where} has the {key} {number}. Give one from 1000 up.")
    return number


def with_slurm_accounts(tree: Mapping[str, Any], host: FamilyVariables) -> dict[str, Any]:
    """A user whom slurm_accounts does not place gets the account that they name, or one of their own."""
    merged = copy.deepcopy(dict(tree))
    if not host["cluster_slurm_accounts"]:
        return merged
    accounts = dict(_accounts(merged))
    placed = {str(name).lower() for each in accounts.values() for name in _as_mapping(each.get("users"))}
    for name, own, _where in _entries(host, "cluster_users", _USER):
        if name.lower() not in placed:
            wanted = own.get("account", name)
            if wanted.lower() not in accounts:
                accounts[wanted.lower()] = merged["accounts"][wanted] = {}
            account = accounts[wanted.lower()]
            account["users"] = {**_as_mapping(account.get("users")), name: None}
    return merged


def with_accounts(tree: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Those that slurm_accounts does not place go at the top."""
    merged = copy.deepcopy(dict(tree))
    placed = dict(_accounts(merged))
    merged["accounts"] |= {name: {} for name in names if name not in placed}
    return merged


def _accounts(parent: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each as a mapping that can be added to."""
    parent["accounts"] = {name: _as_mapping(each) for name, each in _as_mapping(parent.get("accounts")).items()}
    for name, account in parent["accounts"].items():
        yield str(name).lower(), account
        yield from _accounts(account)


def _as_mapping(given: Any) -> dict[str, Any]:
    listed = typed.as_list(given)
    return dict.fromkeys(listed) if isinstance(listed, list) else dict(listed or {})


def _entries(
    host: FamilyVariables, variable: str, options: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, Any], str]]:
    seen: dict[str, str] = {}
    for name, given in (host[variable] or {}).items():
        where = f"{host.where(variable)}: {name}"
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]{0,31}", name, re.ASCII)) or name.isdecimal():
            raise MusterError(
                f"{where} is no name for Linux. Use up to 32 letters, digits and _ . -, not digits alone."
            )
        if seen.setdefault(name.lower(), name) != name:
            raise MusterError(f"{where} differs from {seen[name.lower()]} only in letter case. Keep one.")
        # A key's text is never shown, as it would be where it has the wrong type.
        yield name, checked(given or {}, {"type": "dict", "options": options, "no_log": True}, where), where

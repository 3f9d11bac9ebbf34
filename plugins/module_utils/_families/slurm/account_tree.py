"""Accounts, users and QOS, as an admin declares them in one nested mapping and as slurmdbd has them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

from ..._core import typed
from ..._core.errors import MusterError, did_you_mean
from ..._core.records import dataclass
from ..._drivers.slurm import limits
from ..._drivers.slurm.client import Slurm

ROOT = "root"
MAX_DEPTH = 10
_PARTS = ("qos", "accounts", "users")

Values = dict[str, str]
# An association: its account, and its user or "".
Key = tuple[str, str]


@dataclass(frozen=True)
class Tree:
    """Accounts, users and QOS. Names are in lower case, as slurmdbd keeps them. A parent comes before its children."""

    qos: dict[str, Values] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)
    accounts: dict[str, Values] = field(default_factory=dict)
    associations: dict[Key, Values] = field(default_factory=dict)
    users: dict[str, Values] = field(default_factory=dict)
    spelling: dict[str, str] = field(default_factory=dict)  # of users, for a slurmdbd with PreserveCaseUser
    # Of what slurmdbd has, the association that each id belongs to. Those for one partition count with it.
    ids: dict[str, Key] = field(default_factory=dict)

    def lineage(self, account: str) -> list[str]:
        names = [account]
        while (parent := self.parents.get(names[-1])) and parent not in names:
            names.append(parent)
        return names


def observe(slurm: Slurm, cluster: str) -> Tree:
    tree = Tree()
    for name, *shown in slurm.accounting_rows("qos", ["Name", *limits.QOS]):
        tree.qos[name] = _read(limits.QOS, shown)
    for name, *shown in slurm.accounting_rows("account", ["Account", *limits.ACCOUNT]):
        tree.accounts[name] = _read(limits.ACCOUNT, shown)
    for name, *shown in slurm.accounting_rows("user", ["User", *limits.USER], f"cluster={cluster}"):
        tree.users[name.lower()] = _read(limits.USER, shown)
    fields = ["ID", "Account", "User", "Partition", "ParentName", *limits.ASSOCIATION]
    rows = slurm.accounting_rows("association", fields, f"cluster={cluster}", "WOPLimits")
    for number, account, user, partition, parent, *shown in rows:
        if not partition:
            tree.associations[account, user.lower()] = _read(limits.ASSOCIATION, shown)
        if parent and not user:
            tree.parents[account] = parent
        tree.spelling[user.lower()] = user
        tree.ids[number] = (account, user.lower())
    return tree


def _read(kinds: Mapping[str, limits.Kind], shown: Sequence[str]) -> Values:
    values = {}
    for (key, kind), text in zip(kinds.items(), shown):
        try:
            values[key] = kind.read(text) if text else kind.unset
        except ValueError:
            # Set by hand to what a tree cannot say, such as QOS=+long. It differs from anything declared.
            values[key] = text
    return values


def checked_name(name: object, where: str) -> str:
    name = typed.as_name(name)
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.@-]{0,63}", name, re.ASCII):
        raise MusterError(f"{where} has the name {name!r}. Give text of up to 64 letters, digits and _ . @ -")
    return name.lower()


def declared_tree(given: Mapping[str, Any], where: str) -> Tree:
    if unknown := given.keys() - set(_PARTS):
        key = min(map(str, unknown))
        raise MusterError(f"{where} has the key {key}. Use qos, accounts and users.{did_you_mean(key, _PARTS)}")
    tree = Tree()
    for name, settings in _named(given.get("qos"), f"{where}: qos").items():
        tree.qos[name.lower()] = _values(settings, limits.QOS, f"{where}: QOS {name}")
    _add_accounts(tree, given.get("accounts"), [ROOT], where)
    for name, settings in _named(given.get("users"), f"{where}: users").items():
        tree.users[name.lower()] = values = _values(settings, limits.USER, f"{where}: user {name}")
        own = [account for account, user in tree.associations if user == name.lower()]
        if not own or values.get("DefaultAccount", own[0]) not in own:
            account = values.get("DefaultAccount", "an account")
            raise MusterError(f"{where}: user {name} is not among the users of {account}. Add the user there.")
    return tree


def _add_accounts(tree: Tree, given: Any, above: list[str], where: str) -> None:
    for spelt, settings in _named(given, f"{where}: accounts of {above[-1]}").items():
        name, here = spelt.lower(), f"{where}: account {spelt}"
        if len(above) > MAX_DEPTH:
            raise MusterError(f"{here} lies over {MAX_DEPTH} accounts deep. Flatten the tree.")
        if name in tree.parents or name == ROOT:
            raise MusterError(f"{here} is there twice, or is the root. An account has one place: rename it.")
        nested = {key.lower(): value for key, value in settings.items() if key.lower() in _PARTS[1:]}
        own = {key: value for key, value in settings.items() if key.lower() not in nested}
        values = _values(own, {**limits.ASSOCIATION, **limits.ACCOUNT}, here)
        tree.parents[name] = above[-1]
        tree.accounts[name] = {key: values.pop(key) for key in limits.ACCOUNT if key in values}
        tree.associations[name, ""] = values
        for user, its in _named(nested.get("users"), f"{here}: users").items():
            tree.associations[name, user.lower()] = _values(its, limits.ASSOCIATION, f"{here}: user {user}")
            tree.spelling[user.lower()] = user
        _add_accounts(tree, nested.get("accounts"), [*above, name], where)


def _named(given: Any, where: str) -> dict[str, dict[str, Any]]:
    """Settings by name, from a mapping of names to settings or from a list of names."""
    given = typed.as_list(given)
    if not isinstance(given, (Mapping, list, type(None))):
        raise MusterError(f"{where} is {given!r}. Give a list of names, or a mapping from names to settings.")
    named, seen = {}, set()
    for name in given or ():
        if (lower := checked_name(name, where)) in seen:
            raise MusterError(f"{where} has {name} twice, and letter case does not count. Keep one.")
        seen.add(lower)
        settings = given[name] if isinstance(given, Mapping) and given[name] is not None else {}
        if not isinstance(settings, Mapping):
            raise MusterError(f"{where}: {name} is {settings!r}. Give a mapping, such as {{MaxJobs: 10}}.")
        named[str(name)] = {str(key): value for key, value in settings.items()}
    return named


def _values(given: Mapping[str, Any], kinds: Mapping[str, limits.Kind], where: str) -> Values:
    names = {**limits.SYNONYMS, **{key.lower(): key for key in kinds}}
    values = {}
    for spelt, value in given.items():
        key = names.get(spelt.lower(), "")
        if key not in kinds:
            hint = did_you_mean(spelt, kinds) or f" Use one of {', '.join(kinds)}."
            raise MusterError(f"{where} has the setting {spelt}, which is not one for it.{hint}")
        if typed.is_blank(value) or value in ([], {}) or (typed.is_unlimited(value) and kinds[key] is not limits.TEXT):
            continue
        try:
            if kinds[key] is limits.WALL and isinstance(value, int) and value >= 60:
                raise ValueError("YAML reads 12:00:00 as a number too, so put the time in quotes")
            values[key] = kinds[key].read(_as_text(value))
        except ValueError as fix:
            raise MusterError(f"{where}: {spelt} is {value!r}. {fix}.") from None
    return values


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        raise ValueError("That is how YAML reads off, no, on and yes, so put the word in quotes")
    if isinstance(value, Mapping):
        return ",".join(f"{name}={amount}" for name, amount in value.items())
    return ",".join(map(str, value)) if isinstance(value, list) else str(value).strip()

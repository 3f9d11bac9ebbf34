"""The sacctmgr commands that lead from one tree of accounts to another."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ..._core.errors import MusterError, did_you_mean
from ..._core.records import dataclass
from ..._drivers.slurm import limits
from .account_tree import ROOT, Key, Tree, Values

# Slurm's own, and the one that the role telemetry makes.
SPARED_NAMES = (ROOT, "muster-telemetry")
_SPARED_QOS = "normal"


@dataclass(frozen=True)
class Surplus:
    """The associations and QOS that are to be removed."""

    associations: Sequence[Key] = ()
    qos: Sequence[str] = ()


def surplus(found: Tree, wanted: Tree, qos_too: bool, spared: Collection[Key] = ()) -> Surplus:
    extra = [key for key in found.associations if key not in wanted.associations and key not in spared]
    extra = [(account, user) for account, user in extra if (user or account) not in SPARED_NAMES]
    kept_users = {account for account, user in found.associations.keys() - set(extra) if user}
    moved = Tree(parents={**found.parents, **wanted.parents})
    needed = {name for account in kept_users for name in moved.lineage(account)}
    extra = [(account, user) for account, user in extra if user or account not in needed]
    named = {_SPARED_QOS, *wanted.qos, *_qos_named_in(wanted)}
    return Surplus(
        _leaves_first(extra, found),
        [name for name in found.qos if qos_too and name not in named],
    )


def withdrawn(found: Tree, wanted: Tree, granted: Tree, in_use: Collection[Key]) -> list[Key]:
    """What was granted and is no longer declared, as far as it can go now. An account stays for whatever is in it."""
    going = {key for key in granted.associations.keys() - wanted.associations.keys() if key in found.associations}
    going -= set(in_use)
    moved = Tree(parents={**found.parents, **wanted.parents})
    staying = {*found.ids.values(), *found.associations, *wanted.associations} - going
    needed = {name for account, user in staying for name in moved.lineage(account)}
    return _leaves_first([(account, user) for account, user in going if user or account not in needed], found)


def _leaves_first(keys: Iterable[Key], found: Tree) -> list[Key]:
    """The keys in an order for removal: users before their account, and an account before its parent."""
    return sorted(keys, key=lambda key: (not key[1], -len(found.lineage(key[0])), key))


def plan(found: Tree, wanted: Tree, pruned: Surplus, cluster: str) -> list[list[str]]:
    """The commands, in batches, since one sacctmgr process does not see the QOS that it has added."""
    if unknown := _qos_named_in(wanted) - {*found.qos, *wanted.qos}:
        name = min(unknown)
        raise MusterError(
            f"There is no QOS {name}. Declare it under qos.{did_you_mean(name, [*found.qos, *wanted.qos])}"
        )
    changes = [
        f"modify user where name={found.spelling[user]} set NewName={name}"
        for user, name in wanted.spelling.items()
        if found.spelling.get(user, name) != name
    ]
    changes += [
        f"modify qos where name={name} set {assignments}"
        for name, values in wanted.qos.items()
        if (assignments := _assignments(limits.QOS, found.qos.get(name, {}), values))
    ]
    changes += [*_association_changes(found, wanted, cluster), *_user_changes(found, wanted, pruned, cluster)]
    removals = [f"delete {_selection(*key, found, cluster)}" for key in pruned.associations]
    removals += [f"delete qos where name={name}" for name in pruned.qos]
    return [[f"add qos {name}" for name in wanted.qos if name not in found.qos], changes, removals]


def _association_changes(found: Tree, wanted: Tree, cluster: str) -> Iterator[str]:
    for (account, user), values in wanted.associations.items():
        old = found.associations.get((account, user))
        assignments = _assignments(limits.ASSOCIATION, old or {}, values)
        parent = "" if user or found.parents.get(account) == wanted.parents[account] else wanted.parents[account]
        if old is None:
            what = f"user {wanted.spelling[user]} Account={account}" if user else f"account {account} Parent={parent}"
            yield f"add {what} Cluster={cluster} {assignments}".rstrip()
        else:
            changes = filter(None, [parent and f"Parent={parent}", assignments])
            selection = _selection(account, user, found, cluster) + (' partition=""' if user else "")
            yield from (f"modify {selection} set {each}" for each in changes)
    for name, values in wanted.accounts.items():
        if assignments := _assignments(limits.ACCOUNT, found.accounts.get(name, {}), values):
            yield f"modify account where name={name} set {assignments}"


def _user_changes(found: Tree, wanted: Tree, pruned: Surplus, cluster: str) -> Iterator[str]:
    gone = set(pruned.associations)
    staying = [key for key in (*wanted.associations, *found.associations) if key[1] and key not in gone]
    first_account = {user: account for account, user in reversed(staying)}
    for user in dict.fromkeys([*first_account, *(name for name in wanted.users if name in found.users)]):
        account = first_account.get(user, "")
        old = found.users.get(user, {"DefaultAccount": account})
        values = {"AdminLevel": old.get("AdminLevel", "None"), **wanted.users.get(user, {})}
        # sacctmgr does not remove a user's default account while there is another.
        if account and (values.get("DefaultAccount", old.get("DefaultAccount")), user) in gone:
            values["DefaultAccount"] = account
        name = wanted.spelling.get(user) or found.spelling.get(user, user)
        for key, scope in (("DefaultAccount", f" cluster={cluster}"), ("AdminLevel", "")):
            if assignment := _assignments({key: limits.USER[key]}, old, values):
                yield f"modify user where name={name}{scope} set {assignment}"


def _selection(account: str, user: str, found: Tree, cluster: str) -> str:
    what = f"user where name={found.spelling[user]} account={account}" if user else f"account where name={account}"
    return f"{what} cluster={cluster}"


def _assignments(kinds: Mapping[str, limits.Kind], old: Values, new: Values) -> str:
    return " ".join(
        kind.assignment(key, old.get(key, kind.unset), new.get(key, kind.unset))
        for key, kind in kinds.items()
        if (key in new or kind.clear is not None) and old.get(key, kind.unset) != new.get(key, kind.unset)
    )


def _qos_named_in(tree: Tree) -> set[str]:
    settings = [*tree.associations.values(), *tree.qos.values()]
    lists = (values.get(key, "") for values in settings for key in ("QOS", "DefaultQOS", "Preempt"))
    return {name for listed in lists for name in listed.split(",") if name}

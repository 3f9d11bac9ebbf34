"""What Muster has granted in slurmdbd. Exactly that is taken back once it is no longer declared, and the rest stays."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import some_of
from ..._core.files import make_folder
from ..._core.records import dataclass
from ..._drivers.slurm import limits
from .account_tree import Key, Tree, Values
from .head import Head

# On a host that is not the primary controller.
_ELSEWHERE = Path("/var/lib/muster")
# Slurm deletes no association that has jobs. A QOS's own limit can override either of these, so both are set.
_NO_NEW_JOBS = {"MaxSubmitJobs": "0", "GrpSubmitJobs": "0"}


@dataclass(frozen=True)
class Grants:
    qos: dict[str, Values]
    associations: list[tuple[str, str, Values]]  # each an account, a user or "", and its limits
    users: dict[str, Values]


GRANTS_FORMAT = Format(Grants)


@dataclass(frozen=True)
class Ledger:
    path: Path

    @classmethod
    def of(cls, head: Head, from_inventory: bool) -> Ledger:
        folder = head.link if head.link.is_dir() else _ELSEWHERE
        return cls(folder / ("grants.json" if from_inventory else "grants-of-tasks.json"))

    def read(self) -> Tree | None:
        fix = "Restore it. Without it, nothing that was granted so far is taken back."
        kept = stored.load(self.path, GRANTS_FORMAT, fix)
        if not kept:
            return None
        associations = {(account, user): values for account, user, values in kept.associations}
        return Tree(qos=kept.qos, associations=associations, users=kept.users)

    def write(self, granted: Tree) -> None:
        if self.read() != granted:
            make_folder(self.path.parent, 0o755)
            associations = [(*key, values) for key, values in granted.associations.items()]
            stored.save(self.path, GRANTS_FORMAT, Grants(granted.qos, associations, granted.users))


def renewed(granted: Tree, wanted: Tree, found: Tree, leavers: Collection[Key], whole: bool) -> Tree:
    """What is declared now, and what was and is still there. If `wanted` is the `whole`, no other user has a level."""
    associations = {key: values for key, values in granted.associations.items() if key in found.associations}
    associations |= {key: {**associations[key], **_NO_NEW_JOBS} for key in leavers}
    return Tree(
        qos={name: values for name, values in granted.qos.items() if name in found.qos} | wanted.qos,
        associations=associations | wanted.associations,
        users=({} if whole else granted.users) | wanted.users,
    )


def is_leaving(granted: Values) -> bool:
    """Whether the association is kept only until its jobs have ended."""
    return _NO_NEW_JOBS.items() <= granted.items()


def together(earlier: Tree, now: Tree) -> Tree:
    """Both sets of grants in one, for the time of a change, in which slurmdbd may have either."""
    return Tree(
        qos=earlier.qos | {name: {**earlier.qos.get(name, {}), **own} for name, own in now.qos.items()},
        associations=earlier.associations
        | {key: {**earlier.associations.get(key, {}), **own} for key, own in now.associations.items()},
        users=earlier.users | {name: {**earlier.users.get(name, {}), **own} for name, own in now.users.items()},
    )


def without(granted: Tree, removed: Collection[Key]) -> Tree:
    gone = set(removed)
    return replace(granted, associations={key: own for key, own in granted.associations.items() if key not in gone})


def target(found: Tree, earlier: Tree, now: Tree, wanted: Tree, leavers: Collection[Key]) -> Tree:
    """Each thing that is declared or leaving, with every setting that it is to have."""
    qos = {
        name: _settled(limits.QOS, found.qos.get(name, {}), earlier.qos.get(name, {}), declared)
        for name, declared in wanted.qos.items()
    }
    associations = {
        key: _settled(limits.ASSOCIATION, found.associations.get(key, {}), earlier.associations.get(key, {}), declared)
        for key, declared in wanted.associations.items()
    }
    associations |= {key: {**found.associations[key], **_NO_NEW_JOBS} for key in leavers}
    demoted = {
        name: {"AdminLevel": "None"}
        for name, own in earlier.users.items()
        if "AdminLevel" in own
        and "AdminLevel" not in now.users.get(name, {})
        and found.users.get(name, {}).get("AdminLevel") == own["AdminLevel"]
    }
    users = demoted | {name: {**demoted.get(name, {}), **own} for name, own in wanted.users.items()}
    return replace(wanted, qos=qos, associations=associations, users=users)


def undeclared(found: Tree, wanted: Tree, spared: Collection[str]) -> list[str]:
    """A warning of what slurmdbd has beyond the inventory, for a cluster with no record of who granted it."""
    things = some_of(_undeclared(found, wanted, spared), 50, "; ")
    fix = "Muster leaves them, now and later. Declare them, or remove them with sacctmgr."
    return [f"slurmdbd has what the inventory does not declare: {things}. {fix}"] if things else []


def _undeclared(found: Tree, wanted: Tree, spared: Collection[str]) -> Iterator[str]:
    for (account, user), values in found.associations.items():
        name = f"{user} in {account}" if user else f"the account {account}"
        if (account, user) in wanted.associations:
            yield from _set_beyond(limits.ASSOCIATION, values, wanted.associations[account, user], name)
        elif (user or account) not in spared:
            yield name
    for name in wanted.qos.keys() & found.qos.keys():
        yield from _set_beyond(limits.QOS, found.qos[name], wanted.qos[name], f"the QOS {name}")
    for name in found.users.keys() - set(spared):
        yield from _set_beyond(limits.USER, found.users[name], wanted.users.get(name, {}), name)


def _set_beyond(kinds: Mapping[str, limits.Kind], has: Values, declared: Values, whose: str) -> Iterator[str]:
    for key, value in has.items():
        if key not in declared and kinds[key].clear is not None and value != kinds[key].unset:
            yield f"{key}={value} of {whose}"


def _settled(kinds: Mapping[str, limits.Kind], has: Values, granted: Values, declared: Values) -> Values:
    """The values to have: those declared, and those that an admin has set or changed since they were granted."""
    values = {}
    for key, kind in kinds.items():
        if kind is limits.RESOURCES:
            # sacctmgr sets each resource by itself, and so may an admin.
            now, ours, new = (limits.amounts(each.get(key, "")) for each in (has, granted, declared))
            kept = {name: amount for name, amount in now.items() if ours.get(name) != amount} | new
            value = ",".join(f"{name}={amount}" for name, amount in sorted(kept.items()))
            values[key] = has.get(key, "") if kept == now else value
        elif kind is limits.FLAGS:
            there, given, asked = (set(each.get(key, "").split(",")) - {""} for each in (has, granted, declared))
            values[key] = ",".join(sorted(there - given | asked))
        elif key in declared:
            values[key] = declared[key]
        elif key in has and has[key] != granted.get(key) and kind.clear is not None:
            values[key] = has[key]
    return values

"""Brings Slurm's associations to the directory's groups, by comparing the two states.

A leaver's association is barred and never deleted, so their jobs run on, and whoever comes back has their usage and
limits again.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace

from ..._core import stored
from ..._core.batches import batched
from ..._core.errors import MusterError, some_of
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import SlurmConf
from ..._engine.mass_removal import Removal
from ..slurm import budgets, grants, member_grants
from ..slurm.account_tree import Key
from ..slurm.head import Head
from ..slurm.member_grants import MEMBER_GRANTS_FORMAT, MemberGrants
from .people import People
from .spec import Account

Limits = tuple[str, str]
# A QOS's own limit can override either, so both are set.
_BARRED: Limits = ("0", "0")
_NAME = re.compile(r"\w[\w.@-]{0,63}", re.ASCII)
# sacctmgr reads lines of up to 4,096 bytes.
_NAMES_PER_COMMAND = 50
_NAMES_PER_LOOKUP = 1000
# Each command has slurmdbd and slurmctld go through all associations, so newcomers in more are loaded in one go.
_MANY_ACCOUNTS = 20


@dataclass(frozen=True)
class Found:
    """What slurmdbd has."""

    accounts: set[str]
    limits: dict[Key, Limits]  # of each user's association
    defaults: dict[str, str]  # each user's account
    coordinators: set[Key]

    @classmethod
    def of(cls, slurm: Slurm, cluster: str) -> Found:
        fields = ["Account", "User", "Partition", "MaxSubmitJobs", "GrpSubmitJobs"]
        rows = slurm.accounting_rows("association", fields, f"cluster={cluster}", "WOPLimits")
        # `show user` has them too, in a time that grows with the square of the users.
        users = slurm.accounting_rows("association", ["User", "Account"], f"cluster={cluster}", "OnlyDefaults")
        led = slurm.accounting_rows("account", ["Account", "Coordinators"], "WithCoord")
        return cls(
            {row[0] for row in rows},
            {(row[0], row[1].lower()): (row[3], row[4]) for row in rows if row[1] and not row[2]},
            {user.lower(): account for user, account in users},
            {(account, user.lower()) for account, names in led for user in names.split(",") if user},
        )


@dataclass
class Plan:
    commands: list[str] = field(default_factory=list)
    # With whoever is being let in again or is losing a role, so that a sync which is cut short is finished.
    during: MemberGrants = field(default_factory=MemberGrants)
    after: MemberGrants = field(default_factory=MemberGrants)
    problems: list[str] = field(default_factory=list)
    # By account, those who have no association yet. The commands add them too.
    newcomers: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Wanted:
    accounts: Mapping[str, Account]
    people: People
    # The users who get no account, and the places that the inventory gives, which are not ours to take.
    refused: Collection[str] = ()
    declared: Collection[Key] = ()
    may_remove_many: bool = False


def plan(wanted: Wanted, found: Found, granted: MemberGrants, cluster: str) -> Plan:
    planned, people = Plan(), wanted.people
    had = granted.keys & found.limits.keys()
    barred = {(account, user): own for account, users in granted.barred.items() for user, own in users.items()}
    barred = {key: own for key, own in barred.items() if key in had}
    members, leading = _places(wanted, found, had - barred.keys(), _keys(granted.coordinators), planned.problems)
    leaving = had - members - barred.keys() - set(wanted.declared)
    absent = {key for key in leaving if key[1] not in people.users or people.users[key[1]].is_active}
    removal = Removal(
        "users", sorted({key[1] for key in absent}), sorted({key[1] for key in had - barred.keys()}), True
    )
    if removal.is_large and not wanted.may_remove_many:
        leaving -= absent
        leading |= _keys(granted.coordinators) & absent
        planned.problems.append(
            f"{len(removal.going)} of {removal.of} users ({some_of(removal.going, 5)}) would lose an account at once, "
            "so none does. If the directory is right, run `muster directory sync --allow-removals` on the head."
        )
    returning = {key: barred[key] for key in barred.keys() & members if found.limits[key] == _BARRED}
    now_barred = {
        **{key: found.limits[key] for key in leaving},
        **{key: barred[key] for key in barred.keys() - members},
    }
    demoted = (_keys(granted.coordinators) - leading) & found.coordinators
    planned.commands += _commands(
        members - found.limits.keys(), f"add user {{users}} Account={{account}} Cluster={cluster}"
    )
    present = {user for account, user in found.limits} | found.defaults.keys()
    planned.newcomers = _by_account(key for key in members if key[1] not in present)
    whose = f'modify user where name={{users}} account={{account}} cluster={cluster} partition="" set'
    setting = {**returning, **{key: _BARRED for key in now_barred if found.limits[key] != _BARRED}}
    for own in sorted(set(setting.values())):
        keys = [key for key in setting if setting[key] == own]
        planned.commands += _commands(keys, f"{whose} MaxSubmitJobs={own[0] or -1} GrpSubmitJobs={own[1] or -1}")
    moved = {user: account for account, user in sorted(members) if (found.defaults.get(user), user) in now_barred}
    new_defaults = [(account, user) for user, account in moved.items()]
    planned.commands += _commands(
        new_defaults, f"modify user where name={{users}} cluster={cluster} set DefaultAccount={{account}}"
    )
    planned.commands += _commands(leading - found.coordinators, "add coordinator Account={account} Names={users}")
    planned.commands += _commands(demoted, "delete coordinator Account={account} Names={users}")
    planned.problems += _still_submitting(found, members, now_barred, people)
    planned.during = _grants(had | members, {**returning, **now_barred}, leading | demoted)
    planned.after = _grants(had | members, now_barred, leading)
    return planned


def converge(head: Head, wanted: Wanted, dry_run: bool) -> Plan:
    """In the same few calls of sacctmgr whatever the size. With nothing to change it writes nothing."""
    with head.locked():
        slurm = head.slurm
        conf = SlurmConf.parse(head.files_on_disk({"slurm.conf": ""}).get("slurm.conf", ""))
        cluster, granted = conf.get("ClusterName").lower(), member_grants.read(head)
        declared = grants.Ledger.of(head, from_inventory=True).read()
        wanted = replace(wanted, declared=declared.associations.keys() if declared else ())
        planned = plan(wanted, found := Found.of(slurm, cluster), granted, cluster)
        newcomers = {user for users in planned.newcomers.values() for user in users}
        if unknown := _unknown_here(sorted(newcomers), head.installation.runner):
            wanted = replace(wanted, refused={*wanted.refused, *unknown})
            planned = plan(wanted, found, granted, cluster)
            planned.problems.append(
                f"This host does not know {some_of(unknown)} of the directory, who gets an account once it does. "
                "If that lasts, look at `journalctl -u sssd`, and at whether their uid is below SSSD's min_id."
            )
        if planned.after.barred and "limits" not in budgets.enforced(conf.get("AccountingStorageEnforce")):
            planned.problems.append(
                "Those who have left can still submit, since AccountingStorageEnforce lacks limits. Set it to safe."
            )
        if planned.commands and not dry_run:
            stored.save(member_grants.path_on(head), MEMBER_GRANTS_FORMAT, granted := planned.during)
            commands = planned.commands
            if len(planned.newcomers) > _MANY_ACCOUNTS:
                slurm.load_users(cluster, planned.newcomers)
                commands = plan(wanted, Found.of(slurm, cluster), granted, cluster).commands
            said = slurm.change_accounting(commands)
            if left := plan(wanted, Found.of(slurm, cluster), granted, cluster).commands:
                raise MusterError(f"sacctmgr did not carry out: {some_of(left, 3, '; ')}. It said: {said}")
        if planned.after != granted and not dry_run:
            stored.save(member_grants.path_on(head), MEMBER_GRANTS_FORMAT, planned.after)
        return planned


def _unknown_here(users: Sequence[str], runner: Runner) -> list[str]:
    """Slurm looks a new user up while it answers nobody, and after a miss not again for an hour. So we ask first."""
    batches = batched(users, _NAMES_PER_LOOKUP)
    replies = (runner.run(["getent", "passwd", "--", *batch], timeout=300) for batch in batches)
    known = {row.partition(":")[0].lower() for reply in replies for row in reply.stdout.splitlines()}
    return [user for user in users if user not in known]


def _places(
    wanted: Wanted, found: Found, members_so_far: set[Key], leading_so_far: set[Key], problems: list[str]
) -> tuple[set[Key], set[Key]]:
    """The members and the coordinators. An account that cannot be mapped keeps those who are still there."""
    people, members, leading, unmapped = wanted.people, set[Key](), set[Key](), set[str]()
    for name, account in wanted.accounts.items():
        if problem := _why_unmapped(name, account, people, found):
            problems.append(problem)
            unmapped.add(name)
        if name in found.accounts:
            leading |= {(name, user) for user in people.members(account.coordinators)}
            members |= {(name, user) for user in people.members(account.groups)}
    for now, earlier in ((members, members_so_far), (leading, leading_so_far)):
        kept = (key for key in earlier if key[0] in unmapped and key[1] in people.users)
        now.update(key for key in kept if people.users[key[1]].is_active)
    unusable = {user for account, user in members | leading if not _NAME.fullmatch(user)}
    if unusable:
        problems.append(f"Slurm cannot use the name {some_of(map(ascii, sorted(unusable)))}, who gets no account.")
    left_out = unusable.union(wanted.refused)
    return {key for key in members | leading if key[1] not in left_out}, {
        key for key in leading if key[1] not in left_out
    }


def _why_unmapped(name: str, account: Account, people: People, found: Found) -> str:
    if name not in found.accounts:
        return f"Slurm has no account {name}. Run site.yml."
    for group in (*account.groups, *account.coordinators):
        if group not in people.groups:
            return (
                f"The directory has no group {group}, so the account {name} stays as it is. Correct directory_accounts."
            )
        if attribute := people.groups[group].listed_elsewhere:
            schema = "rfc2307" if attribute == "memberuid" else "rfc2307bis"
            fix = f"Set directory_schema: {schema}."
            return f"The group {group} has its members in {attribute}, where SSSD does not look. {fix}"
    return ""


def _still_submitting(found: Found, members: set[Key], barred: Collection[Key], people: People) -> list[str]:
    gone = {user for account, user in barred} - {user for account, user in members}
    gone = {user for user in gone if user not in people.users or not people.users[user].is_active}
    others = [
        f"{user} in {account}"
        for (account, user), own in found.limits.items()
        if user in gone and own != _BARRED and (account, user) not in barred
    ]
    fix = "Take that out of slurm_accounts, or delete it with sacctmgr."
    return (
        [f"{some_of(sorted(others))} has left, and has a place that the directory did not give. {fix}"]
        if others
        else []
    )


def _keys(by_account: Mapping[str, Iterable[str]]) -> set[Key]:
    return {(account, user) for account, users in by_account.items() for user in users}


def _by_account(keys: Iterable[Key]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for account, user in sorted(keys):
        found.setdefault(account, []).append(user)
    return found


def _grants(members: set[Key], barred: Mapping[Key, Limits], leading: set[Key]) -> MemberGrants:
    limits = {
        account: {user: barred[account, user] for user in users} for account, users in _by_account(barred).items()
    }
    return MemberGrants(_by_account(members), limits, _by_account(leading))


def _commands(keys: Iterable[Key], form: str) -> Iterator[str]:
    for account, users in _by_account(keys).items():
        for batch in batched(users, _NAMES_PER_COMMAND):
            yield form.format(account=account, users=",".join(batch))

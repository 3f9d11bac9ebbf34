"""The accounts, QOS and limits under which a queued job can never start, as Slurm's acct_policy.c applies them.

A limit that only makes a job wait its turn does not count.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import field
from functools import cached_property

from ..._core.records import dataclass
from ..._drivers.slurm import limits
from ..._drivers.slurm.commitments import WALL, Scope
from ..._drivers.slurm.replies import Job
from . import budgets
from .account_needs import allowed_qos
from .account_tree import ROOT, Key, Tree, Values

_JOB_COUNTS = ("GrpJobs", "MaxJobs", "MaxJobsPerUser", "MaxJobsPerAccount")
_AMOUNTS = ("GrpTRES", "MaxTRESPerJob", "MaxTRESPerUser", "MaxTRESPerAccount")
_MINUTES = ("MaxTRESMinsPerJob", "GrpTRESRunMins")
_BUDGETS = ("GrpTRESMins", "GrpWall")
_KEYS = (*_JOB_COUNTS, *_AMOUNTS, *_MINUTES, *_BUDGETS, "MaxWall", "MaxTRESPerNode", "MinTRESPerJob")
# A QOS has no MaxJobs. Either of these takes the place of an association's.
_INSTEAD_OF_MAX_JOBS = {("MaxJobsPerUser", ""), ("MaxJobsPerAccount", "")}
# From here on AllowAccounts and DenyAccounts cover the accounts below, and count only if associations are enforced.
_FIRST_WITH_SUB_ACCOUNTS = (23, 2)
# The settings of a partition that are read here, besides MaxTime.
OF_PARTITIONS = ("qos", "allowqos", "denyqos", "allowaccounts", "denyaccounts")


@dataclass(frozen=True)
class Limit:
    scope: Scope
    key: str
    resource: str  # empty for a count of jobs
    amount: int

    def __str__(self) -> str:
        kind, name, user = self.scope
        whose = f"{user} in {name}" if user else f"the {kind.replace('qos', 'QOS')} {name}"
        if self.resource == WALL:
            return f"{self.key}={limits.WALL.read(str(self.amount)).removeprefix('0-')} of {whose}"
        return f"{self.key}={f'{self.resource}=' if self.resource else ''}{self.amount} of {whose}"


@dataclass(frozen=True)
class Policy:
    tree: Tree
    enforce: str
    partitions: Mapping[str, Mapping[str, str]]  # with their keys in lower case
    # The minutes used so far, where they never decay.
    spent: Mapping[Scope, Mapping[str, float]] = field(default_factory=dict)
    release: tuple[int, int] = _FIRST_WITH_SUB_ACCOUNTS

    def why_never(self, job: Job, minutes: float, resources: Mapping[str, int]) -> str:
        """Empty if the job can start in any of its partitions, QOS and, if it has none yet, its user's accounts."""
        user = job.user.lower()
        accounts = [job.account]
        if "associations" in self._enforced:
            accounts = [each for each in self._accounts.get(user, ()) if job.account in ("", each)]
        reasons = [
            self._why_never_as((account, user), qos, self.partitions.get(partition, {}), minutes, resources)
            for account in accounts
            for qos in job.qos.split(",")
            for partition in job.partitions or [""]
        ] or [f"{user} has no account {job.account}".rstrip()]
        return reasons[0] if all(reasons) else ""

    @cached_property
    def _enforced(self) -> set[str]:
        return budgets.enforced(self.enforce)

    @cached_property
    def _accounts(self) -> dict[str, list[str]]:
        accounts = {ROOT: [ROOT]}
        for account, user in sorted({*self.tree.associations, *self.tree.ids.values()}):
            accounts.setdefault(user, []).append(account)
        return accounts

    def _why_never_as(
        self, key: Key, qos: str, partition: Mapping[str, str], minutes: float, resources: Mapping[str, int]
    ) -> str:
        if "qos" in self._enforced and qos and qos not in allowed_qos(self.tree, key):
            return f"{key[1]} is not granted the QOS {qos}"
        if _keeps_out(partition, "qos", {qos}):
            return f"its partition does not take the QOS {qos}"
        is_old = self.release < _FIRST_WITH_SUB_ACCOUNTS
        accounts = {key[0]} if is_old else set(self.tree.lineage(key[0]))
        if (is_old or "associations" in self._enforced) and _keeps_out(partition, "accounts", accounts):
            return f"its partition does not take the account {key[0]}".rstrip()
        own = self.tree.qos.get(qos, {})
        flags = own.get("Flags", "").split(",")
        longest = limits.minutes_or_none(partition.get("maxtime", ""))
        if longest and minutes > longest and "partitiontimelimit" not in flags:
            return f"the QOS {qos} lacks the flag PartitionTimeLimit"
        if "limits" not in self._enforced:
            return ""
        if "usagefactorsafe" in flags:
            minutes *= float(own.get("UsageFactor") or 1)
        names = [partition.get("qos", "").lower(), qos]
        binding = self._binding(key, names[::-1] if "overpartqos" in flags else names)
        return next((str(limit) for limit in binding if self._forbids(limit, minutes, resources)), "")

    def _binding(self, key: Key, qos: list[str]) -> Iterator[Limit]:
        """The first to set a limit counts. But those for a group count at each level of accounts."""
        settled: set[tuple[str, str]] = set()
        for name in qos:
            found = list(_limits_in(("qos", name, ""), self.tree.qos.get(name, {})))
            yield from (each for each in found if (each.key, each.resource) not in settled)
            settled |= {(each.key, each.resource) for each in found}
        if settled & _INSTEAD_OF_MAX_JOBS:
            settled.add(("MaxJobs", ""))
        for account, user in (key, *((name, "") for name in self.tree.lineage(key[0]))):
            found = list(_limits_in(("account", account, user), self.tree.associations.get((account, user), {})))
            yield from (each for each in found if (each.key, each.resource) not in settled)
            settled |= {(each.key, each.resource) for each in found if not each.key.startswith("Grp")}

    def _forbids(self, limit: Limit, minutes: float, resources: Mapping[str, int]) -> bool:
        asked = 1 if limit.resource in ("", WALL) else resources.get(limit.resource, 0)
        if limit.key in _BUDGETS:
            left = limit.amount - self.spent.get(limit.scope, {}).get(limit.resource, 0)
            return bool(asked) and (left <= 0 or ("safe" in self._enforced and asked * minutes > left))
        if limit.key in (*_MINUTES, "MaxWall"):
            return asked * minutes > limit.amount
        if limit.key == "MaxTRESPerNode":
            return asked // (resources.get("node") or 1) > limit.amount
        if limit.key == "MinTRESPerJob":
            return asked < limit.amount
        return asked > limit.amount


def _keeps_out(partition: Mapping[str, str], what: str, names: set[str]) -> bool:
    """A list of those allowed makes the other one void."""
    allowed, denied = (set(partition.get(f"{verb}{what}", "").lower().split(",")) - {""} for verb in ("allow", "deny"))
    return names.isdisjoint(allowed) if allowed - {"all"} else not names.isdisjoint(denied)


def _limits_in(scope: Scope, values: Values) -> Iterator[Limit]:
    for key in filter(values.get, _KEYS):
        if "TRES" in key:
            yield from (Limit(scope, key, name, amount) for name, amount in limits.amounts(values[key]).items())
        elif "Wall" in key and (minutes := limits.minutes_or_none(values[key])) is not None:
            yield Limit(scope, key, WALL, minutes)
        elif values[key].isdecimal():
            yield Limit(scope, key, "", int(values[key]))

"""The limits at which Slurm ends a job that is already running, and the jobs that a new one would end."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from ..._core.errors import some_of
from ..._core.records import dataclass
from ..._drivers.slurm import limits
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.commitments import WALL, Allocation, Scope
from ..._drivers.slurm.replies import Job
from .account_tree import ROOT, Tree, Values

WAY_THROUGH = "Add safe to AccountingStorageEnforce, with which limits hold back only jobs that have not started."
_PER_JOB = "MaxTRESMinsPerJob"

# Whose it is, its name, and its resource.
Limit = tuple[Scope, str, str]


def enforced(setting: str) -> set[str]:
    """What AccountingStorageEnforce comes to, since one word implies others."""
    words = {{"1": "associations", "2": "limits"}.get(word, word) for word in setting.lower().split(",")}
    if "all" in words:
        words |= {"safe", "qos"}
    if "safe" in words:
        words.add("limits")
    if words & {"limits", "qos", "wckeys"}:
        words.add("associations")
    return words


def ends_running_jobs(enforce: str) -> bool:
    return "limits" in enforced(enforce) and "safe" not in enforced(enforce)


@dataclass(frozen=True)
class Rules:
    tree: Tree
    enforce: str
    partition_qos: Mapping[str, str]

    def binding(self, job: Job) -> dict[Limit, int]:
        """The limits that can end this job, in minutes.

        A QOS's limit takes the place of the same one of any association.
        """
        if not ends_running_jobs(self.enforce):
            return {}
        names = {job.qos, *(self.partition_qos.get(each, "").lower() for each in job.partitions)}
        found = {key: most for name in names for key, most in _limits(("qos", name, ""), self.tree.qos.get(name, {}))}
        replaced = {limit[1:] for limit in found}
        above = [(account, "") for account in self.tree.lineage(job.account) if account != ROOT]
        for account, user in [(job.account, job.user.lower()), *above]:
            own = _limits(("account", account, user), self.tree.associations.get((account, user), {}))
            found.update((limit, most) for limit, most in own if limit[1:] not in replaced)
        return found


def ended_by(before: Rules, after: Rules, jobs: Sequence[Job], slurm: Slurm) -> str:
    """The running jobs that can reach a new or lower limit within their time limits, in words."""
    ended, where = reaching(before, after, jobs, slurm)
    return f"end job {some_of(job.label for job in ended)}, {where}" if ended else ""


def reaching(before: Rules, after: Rules, jobs: Sequence[Job], slurm: Slurm) -> tuple[list[Job], str]:
    """The running jobs that can reach one new or lower limit, and that limit in words."""
    sharing: dict[tuple[Limit, int], list[Job]] = {}
    newly_bound = set()
    for job in (each for each in jobs if each.nodes):
        old = before.binding(job)
        for limit, most in after.binding(job).items():
            sharing.setdefault((limit, most), []).append(job)
            if most < old.get(limit, math.inf):
                newly_bound.add((limit, most))
    if not newly_bound:
        return [], ""
    allocations, usage = slurm.allocations(), slurm.usage()
    for limit, most in sorted(newly_bound):
        scope, key, resource = limit
        running = [(job, allocations[job.id]) for job in sharing[limit, most] if job.id in allocations]
        if key == _PER_JOB:
            ended = [job for job, given in running if _minutes(job, given, resource, since=0) > most]
        else:
            to_come = sum(_minutes(job, given, resource, since=given.used_seconds) for job, given in running)
            ended = [job for job, given in running] if usage.get(scope, {}).get(resource, 0) + to_come >= most else []
        if ended:
            amount = f"{most} minutes" if resource == WALL else f"{resource}={most}"
            whose = f"{scope[2]} in {scope[1]}" if scope[2] else f"the {scope[0].replace('qos', 'QOS')} {scope[1]}"
            return ended, f"at the {key} of {whose} ({amount})"
    return [], ""


def _limits(scope: Scope, values: Values) -> Iterator[tuple[Limit, int]]:
    for key in ("GrpTRESMins", _PER_JOB):
        yield from (((scope, key, name), most) for name, most in limits.amounts(values.get(key, "")).items())
    if values.get("GrpWall"):
        yield (scope, "GrpWall", WALL), limits.minutes(values["GrpWall"])


def _minutes(job: Job, given: Allocation, resource: str, since: int) -> float:
    """What the job takes of a resource from that second of its run to its time limit."""
    amount = 1 if resource == WALL else given.resources.get(resource, 0)
    seconds = math.inf if job.time_limit_seconds is None else max(job.time_limit_seconds - since, 0)
    return amount and amount * seconds / 60

"""Whom it would harm if a built cluster began to enforce its accounts because of Muster's default."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..._core.errors import MusterError, some_of
from ..._drivers.slurm import limits
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.replies import Job
from ..._host.paths import ids_of
from . import budgets
from .account_needs import allowed_qos, preempted_qos
from .account_tree import ROOT, Key, Tree, observe
from .hazards import Queue
from .settings import Settings

_RECENT_DAYS = 30


def check_nobody_is_shut_out(queue: Queue, before: SlurmConf, after: SlurmConf, own: Settings, wanted: Tree) -> None:
    """`own` are the admin's settings. What those enforce was asked for, and is only checked as any change is."""
    key = "AccountingStorageEnforce"
    begun = budgets.enforced(after.get(key)) - budgets.enforced(before.get(key))
    if key not in own and begun & {"associations", "limits", "qos"}:
        has_database = before.get("AccountingStorageType").endswith("slurmdbd") and not queue.slurm.database_fault()
        found = observe(queue.slurm, before.get("ClusterName").lower()) if has_database else Tree()
        recent = queue.slurm.recent_users(_RECENT_DAYS) if has_database and "associations" in begun else set()
        if harms := list(_harms(_together(found, wanted), queue.jobs, recent, begun)):
            raise MusterError(
                f"Refused: the declared accounts would now be enforced, which would {'; and '.join(harms)}. "
                f"Declare them in slurm_accounts, or change those jobs. If that is meant, or to enforce nothing yet, "
                f"set {key} in slurm_conf yourself."
            )
    if "PreemptType" not in own and after.get("PreemptType") not in ("", before.get("PreemptType")):
        _check_no_job_is_preempted(queue, wanted)


def _check_no_job_is_preempted(queue: Queue, wanted: Tree) -> None:
    victims = preempted_qos(wanted)
    if running := [job.label for job in queue.jobs if job.nodes and job.qos in victims]:
        raise MusterError(
            f"Refused: Preempt in slurm_accounts would now take effect, and could end job {some_of(running)}. "
            "Wait for those jobs. If that is meant, set PreemptType: preempt/qos in slurm_conf yourself."
        )


def _together(found: Tree, wanted: Tree) -> Tree:
    keys = {*found.ids.values(), *found.associations, *wanted.associations}
    return replace(
        wanted,
        qos={name: {**found.qos.get(name, {}), **wanted.qos.get(name, {})} for name in {*found.qos, *wanted.qos}},
        parents={**found.parents, **wanted.parents},
        associations={key: {**found.associations.get(key, {}), **wanted.associations.get(key, {})} for key in keys},
    )


def _harms(tree: Tree, jobs: list[Job], recent: set[str], begun: set[str]) -> Iterator[str]:
    accounts_of: dict[str, list[str]] = {ROOT: [ROOT]}
    for account, user in tree.associations:
        accounts_of.setdefault(user, []).append(account)
    users = {*recent, *(job.user for job in jobs)} if "associations" in begun else set()
    if unplaced := sorted(name for name in users if name.lower() not in accounts_of and ids_of(name)):
        yield f"shut out {some_of(unplaced, 50)}, who has run jobs within {_RECENT_DAYS} days and has no account"
    stranded = {}
    for job in (each for each in jobs if not each.nodes and each.user.lower() in accounts_of):
        keys = [
            (account, job.user.lower()) for account in accounts_of[job.user.lower()] if job.account in ("", account)
        ]
        faults = [_why_it_cannot_start(tree, key, job, begun) for key in keys] or [f"has no account {job.account}"]
        if all(faults):
            stranded[job.label] = f"{job.user} {faults[0]}"
    if stranded:
        yield f"strand job {some_of(f'{label} ({why})' for label, why in stranded.items())}"


def _why_it_cannot_start(tree: Tree, key: Key, job: Job, begun: set[str]) -> str:
    if "qos" in begun and job.qos and job.qos not in allowed_qos(tree, key):
        return f"is not granted the QOS {job.qos}"
    if "limits" not in begun:
        return ""
    # The first that sets a limit counts.
    above = [(account, "") for account in tree.lineage(key[0])]
    levels = [tree.qos.get(job.qos, {}), *(tree.associations.get(each, {}) for each in (key, *above))]
    wall = next(filter(None, (each.get("MaxWall") for each in levels)), "")
    if job.time_limit_seconds and job.time_limit_seconds > 60 * (
        limits.minutes_or_none(wall) or job.time_limit_seconds
    ):
        return f"has a MaxWall of {wall}"
    for name in ("MaxTRESPerJob", "MaxTRESPerUser", "MaxTRESPerAccount", "GrpTRES"):
        amounts = (limits.amounts(each.get(name, "")) for each in levels)
        if (most := next((each["cpu"] for each in amounts if "cpu" in each), job.cpus)) < job.cpus:
            return f"has a {name} of {most} CPUs"
    return ""

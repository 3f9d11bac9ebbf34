"""Whom it would harm if a built cluster began to enforce its accounts because of Muster's default."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from ..._core.errors import MusterError, some_of
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.replies import Job
from ..._host.paths import groups_of_user, ids_of
from . import budgets
from .account_needs import preempted_qos
from .account_tree import ROOT, Tree, observe
from .hazards import Queue
from .settings import Settings

_RECENT_DAYS = 30


def check_nobody_is_shut_out(
    queue: Queue,
    before: SlurmConf,
    after: SlurmConf,
    own: Settings,
    wanted: Tree,
    allow_stranding: bool = False,
    placed_groups: Collection[str] = (),
) -> None:
    """`own` are the admin's settings. What those enforce was asked for, and is only checked as any change is.

    The members of `placed_groups` get their accounts from the directory.
    """
    key = "AccountingStorageEnforce"
    begun = budgets.enforced(after.get(key)) - budgets.enforced(before.get(key))
    if key not in own and begun & {"associations", "limits", "qos"}:
        has_database = before.get("AccountingStorageType").endswith("slurmdbd") and not queue.slurm.database_fault()
        found = observe(queue.slurm, before.get("ClusterName").lower()) if has_database else Tree()
        recent = queue.slurm.recent_users(_RECENT_DAYS) if has_database and "associations" in begun else set()
        tree = _together(found, wanted)
        users = {*recent, *(job.user for job in queue.jobs)} if "associations" in begun else set()
        if groups := set(placed_groups):
            users = {user for user in users if groups.isdisjoint(map(str.lower, groups_of_user(user)))}
        harms = list(_shut_out(tree, users))
        if not (allow_stranding or has_database):
            # With a database, the plan of the accounts names these jobs, and knows more about them.
            harms += _stranded(tree, queue.jobs, after.get(key))
        if harms:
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


def _shut_out(tree: Tree, users: set[str]) -> Iterator[str]:
    placed = {ROOT, *(user for account, user in tree.associations)}
    if unplaced := sorted(name for name in users if name.lower() not in placed and ids_of(name)):
        yield f"shut out {some_of(unplaced, 50)}, who has run jobs within {_RECENT_DAYS} days and has no account"


def _stranded(tree: Tree, jobs: list[Job], enforce: str) -> Iterator[str]:
    from .account_limits import Policy

    policy, placed = Policy(tree, enforce, {}), {ROOT, *(user for account, user in tree.associations)}
    queued = (job for job in jobs if not job.nodes and job.user.lower() in placed)
    reasons = {
        job.label: policy.why_never(job, (job.time_limit_seconds or 0) / 60, {"cpu": job.cpus}) for job in queued
    }
    if stranded := [f"{label} ({why})" for label, why in reasons.items() if why]:
        yield f"strand job {some_of(stranded)}"

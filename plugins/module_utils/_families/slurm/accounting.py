"""Brings slurmdbd's accounts, users and QOS to a declared tree, with a few sacctmgr processes whatever its size."""

from __future__ import annotations

import pwd
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import field, replace
from typing import Any

from ..._core.errors import MusterError, RefusedError, some_of
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.commitments import Reservation
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.replies import Job
from ..._engine.mass_removal import Removal
from ..._host.paths import ids_of
from . import budgets, grants, member_grants
from .account_needs import as_meant, void_declarations
from .account_plan import SPARED_NAMES, Surplus, plan, surplus, withdrawn
from .account_tree import Key, Tree, observe
from .hazards import RELEASE_RESERVATION, Queue
from .head import Head
from .plan import Plan as ShownPlan
from .rehearsal.findings import AffectedJob, Findings


@dataclass(frozen=True)
class Request:
    tree: Tree
    prune: bool = False
    # An inventory is the whole of what its admin wants. A task of slurm_accounting may be one of several.
    from_inventory: bool = False
    # The run holds AccountingStorageEnforce back until these accounts are there.
    is_enforced_next: bool = False
    allow_stranding: bool = False
    # The places that the directory gives, which are neither pruned nor taken back.
    members: Collection[Key] = ()


@dataclass(frozen=True)
class Plan:
    found: Tree
    granted: Tree  # as it is to be recorded
    target: Tree
    removed: Surplus
    batches: list[list[str]]
    warnings: list[str]
    jobs: list[AffectedJob] = field(default_factory=list)
    refusal: str = ""  # for stranding them

    @property
    def commands(self) -> list[str]:
        return [command for batch in self.batches for command in batch]


def converge(head: Head, request: Request, dry_run: bool) -> dict[str, Any]:
    with head.locked():
        slurm, ledger = head.slurm, grants.Ledger.of(head, request.from_inventory)
        config = slurm.config()
        if not config.get("AccountingStorageType", "").endswith("slurmdbd"):
            raise MusterError("This cluster has no accounting. Add a host to slurm_database, and run site.yml.")
        cluster, earlier = config["ClusterName"], ledger.read()
        partitions = {name: _in_lower_case(shown) for name, shown in slurm.partition_settings().items()}
        request = replace(request, members=member_grants.read(head).keys)
        planned = prepare(slurm, request, earlier, cluster, config.get("AccountingStorageEnforce", ""), partitions)
        _check_case_is_kept(slurm, planned)
        if planned.refusal:
            if not dry_run:
                _record_refusal(head, planned)
            raise RefusedError(planned.refusal, _shown(planned))
        if not dry_run:
            with _recording(head, planned):
                # First, so that a run which is killed leaves nothing granted and unrecorded.
                ledger.write(grants.together(earlier or Tree(), planned.granted))
                _carry_out(slurm, planned, cluster)
                ledger.write(grants.without(planned.granted, planned.removed.associations))
    running_on = {**_in_lower_case(config), **({"accountingstorageenforce": "all"} if request.is_enforced_next else {})}
    void = void_declarations(request.tree, running_on, partitions)
    return {
        "changed": bool(planned.commands),
        **_shown(planned),
        "unknown_users": (unknown := unknown_users(request.tree)),
        "void": void,
        "warnings": planned.warnings + unknown + void,
    }


def _recording(head: Head, planned: Plan) -> AbstractContextManager[object]:
    if not planned.commands:
        return nullcontext()
    from . import timeline

    return timeline.recording(head, "accounts", timeline.commands_diff(planned.commands), "sacctmgr", planned.jobs)


def _record_refusal(head: Head, planned: Plan) -> None:
    from . import timeline

    diff = timeline.commands_diff(planned.commands)
    timeline.refused(head, diff, planned.refusal, planned.jobs, "sacctmgr", "accounts")


def _shown(planned: Plan) -> dict[str, Any]:
    """Also of a change that is refused."""
    effect = replace(ShownPlan.of("none", Findings(jobs=planned.jobs)), refusal=planned.refusal)
    commands = planned.commands
    return {"commands": commands, "diff": {"prepared": "\n".join([*commands, ""])}, "plan": effect.as_data()}


def _in_lower_case(settings: Mapping[str, str]) -> dict[str, str]:
    return {key.lower(): value for key, value in settings.items()}


def prepare(
    slurm: Slurm,
    request: Request,
    earlier: Tree | None,
    cluster: str,
    enforce: str,
    partitions: Mapping[str, Mapping[str, str]],
    proposed: SlurmConf | None = None,
) -> Plan:
    """Plans the change, and refuses one that would end a job. One that would strand jobs is planned with its refusal.

    `earlier` is what was granted before, and `proposed` the slurm.conf that comes with the change, if another does.
    """
    found = observe(slurm, cluster)
    granted = grants.without(earlier or Tree(), set(request.members) - request.tree.associations.keys())
    wanted = replace(request.tree, spelling={user: _login(name) for user, name in request.tree.spelling.items()})
    wanted = as_meant(wanted, found, granted, partitions)
    queue, removed, leavers = Queue(slurm), Surplus(), []
    kept: list[str] = []
    if request.prune and not wanted.accounts:
        raise MusterError("prune with no account declared would remove every account. Declare those that stay.")
    if request.prune:
        # A QOS belongs to every cluster in the database.
        removed = surplus(found, wanted, len(slurm.accounting_rows("cluster", ["Cluster"])) == 1, request.members)
        if removed.associations or removed.qos:
            check_unused(removed, slurm.partition_qos(), queue.reservations)
            if request.allow_stranding:
                removed, kept = _without_those_in_use(removed, _with_owners(queue, found), found, wanted)
    elif request.from_inventory and (left := granted.associations.keys() - wanted.associations.keys()):
        in_use = {(job.account, user) for job in _with_owners(queue, found) for user in (job.user.lower(), "")}
        in_use |= {(account, "") for each in queue.reservations for account in each.accounts}
        removed = Surplus(withdrawn(found, wanted, granted, in_use))
        leavers = sorted(key for key in left & in_use & found.associations.keys() if key[1])
    now_granted = grants.renewed(granted, wanted, found, leavers, request.from_inventory)
    target = grants.target(found, granted, now_granted, wanted, leavers)
    batches = plan(found, target, removed, cluster)
    after = _after(found, target, removed)
    if batches[1] and budgets.ends_running_jobs(enforce):
        _check_budgets(queue, found, after, enforce)
    jobs, refusal = [], ""
    if any(batches) or (proposed and _enforces_more(slurm, enforce)):
        # A rerun with no change does not need these.
        from . import account_effects
        from .account_limits import Policy

        owned = _with_owners(queue, found)
        waiting = account_effects.stranded(slurm, owned, found, Policy(after, enforce, partitions))
        jobs = [*waiting, *account_effects.exposed(slurm, owned, after, proposed)]
        refusal = "" if request.allow_stranding else pruning_refusal(removed, owned) or _limits_refusal(waiting)
    warnings = list(_about_leavers(leavers, removed, "all" if request.is_enforced_next else enforce))
    if kept:
        warnings.append(f"Slurm removes nothing that a job uses, so a later run prunes {some_of(kept)}.")
    if earlier is None and request.from_inventory and not request.prune:
        warnings += grants.undeclared(found, wanted, SPARED_NAMES)
    return Plan(found, now_granted, target, removed, batches, warnings, jobs, refusal)


def removals(planned: Plan, wanted: Tree, earlier: Tree | None) -> list[Removal]:
    """The users and accounts that go, for the check of mass removals.

    Those who began to leave in an earlier run were counted then. An account that goes with a user is not counted.
    """
    granted, removed = (earlier or Tree()).associations, set(planned.removed.associations)
    had = {key for key in granted if not grants.is_leaving(granted[key])} | (removed - granted.keys())
    had = {key for key in (*had, *wanted.associations) if key in planned.found.associations}
    accounts = {account for account, user in had if not user}
    vacated = {account for account, user in removed if user and user not in wanted.spelling}
    going = {account for account, user in removed if not user} - vacated
    return [
        Removal.between("users", {user for account, user in had if user}, wanted.spelling),
        Removal.between("accounts", accounts, accounts - going),
    ]


def unknown_users(tree: Tree) -> list[str]:
    names = [name for name in tree.spelling.values() if not ids_of(name) and not ids_of(name.lower())]
    fix = "Correct the name, or add the user to cluster_users or to the directory."
    return [f"The controller knows no user {some_of(names)}, who cannot submit in any account. {fix}"] if names else []


def check_unused(pruned: Surplus, partition_qos: Collection[str], reservations: Sequence[Reservation]) -> None:
    gone = set(pruned.associations)
    if named := set(pruned.qos).intersection(partition_qos):
        name = min(named)
        raise MusterError(f"Refused: a partition names the QOS {name}, so it cannot be pruned. Declare it under qos.")
    for reservation in reservations:
        if accounts := [each for each in reservation.accounts if (each, "") in gone]:
            raise MusterError(
                f"Refused: pruning {accounts[0]} would delete the reservation {reservation.name}, which names it. "
                f"Nothing is changed. {RELEASE_RESERVATION}"
            )


def pruning_refusal(pruned: Surplus, jobs: Sequence[Job]) -> str:
    gone = set(pruned.associations)
    stranded: dict[str, list[str]] = {}
    for job in jobs:
        if job.qos in pruned.qos or gone & {(job.account, job.user.lower()), (job.account, "")}:
            what = f"the QOS {job.qos}" if job.qos in pruned.qos else f"{job.user} from {job.account}"
            stranded.setdefault(what, []).append(job.label)
    if not stranded:
        return ""
    harms = (f"pruning {what} would strand job {some_of(labels)}" for what, labels in stranded.items())
    return (
        f"Refused: {some_of(harms, 5, '; ')}. Nothing is changed. "
        f"Keep it, with MaxSubmitJobs: 0 to stop new jobs, until its jobs have ended. "
        "To prune all the rest meanwhile, run with -e slurm_allow_stranding=true."
    )


def _limits_refusal(jobs: Sequence[AffectedJob]) -> str:
    by_reason: dict[str, list[str]] = {}
    for job in jobs:
        by_reason.setdefault(job.reason, []).append(job.label)
    if not by_reason:
        return ""
    harms = (f"job {some_of(labels)} ({reason})" for reason, labels in by_reason.items())
    return (
        f"Refused: the declared accounts would strand {some_of(harms, 5, '; ')}. Nothing is changed. "
        f"Wait until those jobs have started, or change them with scontrol. "
        "If that is meant, run once with -e slurm_allow_stranding=true."
    )


def _without_those_in_use(pruned: Surplus, jobs: Sequence[Job], found: Tree, wanted: Tree) -> tuple[Surplus, list[str]]:
    """What slurmdbd will remove, and the names of what it will not."""
    moved = Tree(parents={**found.parents, **wanted.parents})
    in_use = {(job.account, job.user.lower()) for job in jobs}
    in_use |= {(name, "") for account in {job.account for job in jobs} for name in moved.lineage(account)}
    qos = {name for job in jobs for name in job.qos.split(",")}
    going = Surplus(
        [key for key in pruned.associations if key not in in_use], [name for name in pruned.qos if name not in qos]
    )
    owners = (key for key in pruned.associations if key in in_use)
    kept = [f"{user} in {account}" if user else account for account, user in owners]
    return going, [*kept, *(f"the QOS {name}" for name in pruned.qos if name in qos)]


def _after(found: Tree, target: Tree, removed: Surplus) -> Tree:
    gone = set(removed.associations)
    return Tree(
        qos={name: values for name, values in {**found.qos, **target.qos}.items() if name not in removed.qos},
        parents={**found.parents, **target.parents},
        associations={
            key: own for key, own in {**found.associations, **target.associations}.items() if key not in gone
        },
        ids={number: key for number, key in found.ids.items() if key not in gone},
    )


def _enforces_more(slurm: Slurm, enforce: str) -> bool:
    today = budgets.enforced(slurm.config().get("AccountingStorageEnforce", ""))
    return bool({"associations", "limits", "qos", "safe"} & budgets.enforced(enforce) - today)


def _with_owners(queue: Queue, found: Tree) -> list[Job]:
    """The jobs, with the account and user of their associations.

    squeue gives no name for a user who no longer resolves.
    """
    owners = {number: found.ids.get(given.association) for number, given in queue.slurm.allocations().items()}
    return [replace(job, account=own[0], user=own[1]) if (own := owners.get(job.id)) else job for job in queue.jobs]


def _login(name: str) -> str:
    """The user's name in the letter case that this host has.

    slurmctld finds a user by the name that slurmdbd has, letter for letter.
    """
    try:
        known = pwd.getpwnam(name).pw_name
    except KeyError:
        return name.lower()
    # A directory may answer with a longer name, such as name@domain.
    return known if known.lower() == name.lower() else name.lower()


def _check_case_is_kept(slurm: Slurm, planned: Plan) -> None:
    known = planned.found.spelling
    new = [name for user, name in planned.target.spelling.items() if name not in (user, known.get(user))]
    if new and not slurm.database_keeps_case():
        raise MusterError(
            f"Refused: slurmdbd would keep {some_of(new)} in small letters, under which no job can be submitted. "
            "Add PreserveCaseUser to Parameters in slurm_dbd_conf, and run site.yml with the database host."
        )


def _check_budgets(queue: Queue, found: Tree, after: Tree, enforce: str) -> None:
    qos = {name: shown.get("QoS", "") for name, shown in queue.slurm.partition_settings().items()}
    rules = budgets.Rules(found, enforce, qos), budgets.Rules(after, enforce, qos)
    if harm := budgets.ended_by(*rules, _with_owners(queue, found), queue.slurm):
        raise MusterError(f"Refused: the declared limits would {harm}. Nothing is changed. {budgets.WAY_THROUGH}")


def _about_leavers(leavers: Sequence[Key], removed: Surplus, enforce: str) -> Iterator[str]:
    if leavers:
        whom = some_of(f"{user} in {account}" for account, user in leavers)
        yield f"{whom} still has jobs, and is limited to no new ones. A run after they have ended removes the rest."
    needed = "limits" if leavers else "associations"
    names = sorted({user for account, user in (*leavers, *removed.associations) if user})
    if names and needed not in budgets.enforced(enforce):
        yield (
            f"Slurm takes jobs from {some_of(names)} all the same, since AccountingStorageEnforce lacks {needed}. "
            "Set it to safe in slurm_conf."
        )


def _carry_out(slurm: Slurm, planned: Plan, cluster: str) -> None:
    if not planned.commands:
        return
    said = " ".join(slurm.change_accounting(batch) for batch in planned.batches if batch)
    found, removed = observe(slurm, cluster), planned.removed
    still_there = Surplus(
        [key for key in removed.associations if key in found.associations],
        [name for name in removed.qos if name in found.qos],
    )
    if left := [command for batch in plan(found, planned.target, still_there, cluster) for command in batch]:
        raise MusterError(f"sacctmgr did not carry out: {some_of(left, 3, '; ')}. It said: {said}")

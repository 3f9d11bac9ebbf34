"""What a run calls on the primary controller and on the database host."""

from __future__ import annotations

import base64
from dataclasses import field
from pathlib import Path
from typing import Any

from ..._core.codec import decode
from ..._core.errors import MusterError
from ..._core.files import digest
from ..._core.hiding import hidden
from ..._core.hostlist import expand
from ..._core.records import dataclass
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Diff, Outcome
from . import configure, keys
from .care.switched_off import check_no_restore
from .database import Database
from .head import Head
from .live import Live, survey
from .plan import Plan, PlanRefusedError, Terms
from .preview import Preview, Proposal, preview, pruned_from, with_known_hardware
from .record import Record
from .request import check_order, check_partition_hosts
from .spec import Accounts, HostSpec, SlurmCluster

DAEMON_SECONDS = 120


@dataclass(frozen=True)
class Expected:
    """What the inventory says that can be checked against the cluster's record."""

    slurm_user: str
    state_folder: str
    supplied_keys: dict[str, str]  # their digests
    partitions: dict[str, Any]
    listed_nodes: str
    ordered: dict[str, Any]  # the other options that check_order reads


@dataclass(frozen=True)
class Looked:
    live: Live
    preview: Preview


@dataclass(frozen=True)
class Planned:
    plan: Plan = field(default_factory=Plan)
    diffs: list[Diff] = field(default_factory=list)

    @classmethod
    def of(cls, plan: Plan, diff: list[dict[str, str]]) -> Planned:
        """The run keeps it in a file, so it holds no password."""
        return cls(plan, [Diff(each["after_header"], each["before"], each["after"]) for each in hidden(diff, ())])


@dataclass(frozen=True)
class Configured:
    outcome: Outcome
    failed_nodes: dict[str, str]
    live: Live
    enforcement_is_held: bool = False
    # If it is refused, the rest says nothing.
    planned: Planned = field(default_factory=Planned)


def look(head: Head, expected: Expected, proposal: Proposal | None) -> Looked:
    """Changes nothing, and refuses now what would otherwise be refused after other hosts have changed."""
    if proposal:
        check_no_restore()
    home = head.home(expected.state_folder)
    record = head.record_in(home)
    check_order(record or Record(), {**expected.ordered, "partitions": expected.partitions})
    known = {*expand(expected.listed_nodes), *(record or Record()).nodes, *(record or Record()).removed}
    check_partition_hosts(expected.partitions, known, "slurm_partitions")
    for name, key in keys.read_keys(home).items():
        if expected.supplied_keys.get(name, digest(key)) != digest(key):
            raise MusterError(
                f"slurm_{name}_key is not the key that the cluster has, and hosts on different keys cannot talk. "
                f"Run the playbook rotate_keys, or set it to the output of `base64 -w0 {home}/{name}.key`."
            )
    if record and (built := configure.slurm_user_of(record)) != expected.slurm_user:
        raise MusterError(
            f"Refused: SlurmUser would change from {built} to {expected.slurm_user}, who owns no state. Keep {built}."
        )
    foreseen = preview(head, home, record, proposal) if record and proposal else Preview()
    return Looked(survey(head, home, record, expected.slurm_user), foreseen)


def plan(head: Head, state_folder: str, asked: Proposal) -> Planned:
    """Changes nothing. It is the run's transaction and its pruning, with what the hosts have shown."""
    old = head.record_in(head.home(state_folder))
    if not old:
        return Planned()
    with head.client_on(old.files) as slurm:
        # The run mends that, and its transaction then makes the plan.
        if head.systemd.unit("slurmctld").active and not slurm.primary_answers():
            return Planned()
    # A node with a fault will fail alone and keep its definition, unless the run mends it first.
    staying = old.nodes.keys() & set(asked.config.get("faulty_nodes", ()))
    nodes = {name: given for name, given in asked.config["nodes"].items() if name not in staying}
    options = {**with_known_hardware({**asked.config, "nodes": nodes}, old), "leaving": pruned_from(old, asked).going}
    try:
        result = configure.configure(head, {**options, "timeout": DAEMON_SECONDS}, dry_run=True)
    except PlanRefusedError as refused:
        return Planned.of(refused.plan, refused.diff)
    except MusterError as fault:
        return Planned(Plan(refusal=str(fault)))
    return Planned.of(decode(Plan, result["plan"]), result["diff"])


def record_refusal(head: Head, planned: Planned, subject: str) -> None:
    """For one that the preview has made, and so no transaction has seen."""
    from . import timeline

    before = {Path(each.name).name: each.before for each in planned.diffs}
    after = {Path(each.name).name: each.after for each in planned.diffs}
    plan = planned.plan
    diff = (
        timeline.commands_diff(plan.account_commands) if subject == "accounts" else timeline.files_diff(before, after)
    )
    timeline.refused(head, diff, plan.refusal, plan.recorded_jobs, plan.action, subject)


def plan_removal(head: Head, names: list[str], options: dict[str, Any]) -> Planned:
    from .nodes import SlurmNodes

    nodes = SlurmNodes(head, terms=Terms.of(options))
    try:
        diff = nodes.plan_removal(names)
    except PlanRefusedError as refused:
        return Planned.of(refused.plan, refused.diff)
    return Planned.of(nodes.plan, diff)


def make_keys(machine: Machine, cluster: SlurmCluster) -> bool:
    """Those that the admin supplies are the call's secrets."""
    supplied = {name: keys.decode_key(text, f"slurm_{name}_key") for name, text in machine.secrets.items()}
    return keys.make_keys(cluster.location.open(machine), cluster.state_folder, cluster.shared.slurm_user, supplied)


def reveal_keys(head: Head, state_folder: str) -> dict[str, str]:
    return {name: base64.b64encode(key).decode() for name, key in keys.read_keys(head.home(state_folder)).items()}


def run_slurmdbd(machine: Machine, cluster: SlurmCluster, host: HostSpec) -> Outcome:
    database = Database.of(host.location.open(machine), cluster, DAEMON_SECONDS)
    verb = "restart" if machine.systemd.unit("slurmdbd").active else "start"
    result = database.converge(host.dbd_conf, machine.secrets.get("password"), machine.dry_run)
    return Outcome.of_module(result, Change(verb, "slurmdbd"))


def run_slurmctld(head: Head, options: dict[str, Any], dry_run: bool) -> Configured:
    """`options` are those of the module slurm_config."""
    start = "restart" if head.systemd.unit("slurmctld").active else "start"
    try:
        result = configure.configure(head, {**options, "timeout": DAEMON_SECONDS}, dry_run)
    except PlanRefusedError as refused:
        return Configured(Outcome(), {}, Live(), planned=Planned.of(refused.plan, refused.diff))
    if result["action"] == "none":
        change = Change("update", "Slurm's record")
    else:
        change = Change("reconfigure" if result["action"] == "reconfigure" else start, "slurmctld")
    live, is_held = decode(Live, result["live"]), result.get("enforcement_is_held", False)
    planned = Planned.of(decode(Plan, result["plan"]), result["diff"])
    return Configured(Outcome.of_module(result, change), result["failed_nodes"], live, is_held, planned)


def apply_accounts(head: Head, accounts: Accounts, dry_run: bool, is_enforced_next: bool) -> Outcome:
    result = configure.apply_accounts(head, accounts, dry_run, is_enforced_next)
    if accounts.groups and result["commands"] and not dry_run:
        # Before they are enforced. The timer would shut people out of a new account for minutes.
        from ..directory.sync import sync

        result["warnings"] += sync(Machine(head.installation.runner, head.clock)).problems
    return Outcome.of_module(result, *(Change("have sacctmgr", command) for command in result["commands"]))

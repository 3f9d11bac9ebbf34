"""What the primary controller can say of a run before any host has been looked at."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.hostlist import expand, fold
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import SlurmConf
from ..._engine.mass_removal import Removal
from ..._host.network import short_hostname
from . import accounting, changes, grants, member_grants, programs
from .account_needs import as_meant
from .account_tree import Tree, declared_tree
from .accountless import sparing_accountless_jobs
from .changes import Configuration
from .configure import on_this_host
from .hazards import Queue, check_harmless, reserved
from .head import Head, check_has_queue, check_room
from .host import SCRIPTS
from .plan import Plan
from .record import Record
from .rehearsal.findings import Findings
from .render import render
from .request import Edit, merge
from .settings import Settings
from .shutting_out import check_nobody_is_shut_out
from .spec import Accounts


@dataclass(frozen=True)
class Proposal:
    """The run as far as it is known before any host has been looked at."""

    config: dict[str, Any]  # slurm_config's options, for the nodes of the run and with no hardware
    prune_nodes: bool
    accounts: Accounts | None


@dataclass(frozen=True)
class Preview:
    removals: list[Removal] = field(default_factory=list)
    new_programs: list[str] = field(default_factory=list)
    jobs_by_node: dict[str, list[str]] = field(default_factory=dict)
    refusal: str = ""
    # Whether the run may change what slurmctld runs, and so needs a plan.
    may_change: bool = False
    accounts: Plan = field(default_factory=Plan)  # the jobs that the changed accounts and limits affect


def preview(head: Head, home: Path, old: Record, asked: Proposal) -> Preview:
    check_room(home.parent)
    runs = head.systemd.unit("slurmctld").active
    if not runs:
        check_has_queue(home.parent)
    new = merge(old, with_known_hardware(on_this_host(asked.config, old), old), pmix=False, resolves=bool).record
    before, after = head.configuration(old.files), head.configuration(render(new, head.abilities()))
    changes.check_identity(before, after)
    pruned = pruned_from(old, asked)
    removals = [pruned, *removed_from(old, new, before, after)]
    busy, refusal, of_accounts = {}, "", Plan()
    with head.client_on(old.files) as slurm:
        try:
            # One that does not answer is mended by the run, whose transaction then asks it.
            if runs and slurm.primary_answers():
                busy = slurm.jobs_by_node()
                if going := set(pruned.going):
                    held = reserved(f"pruning {fold(going)}", lambda each: not going.isdisjoint(each.nodes))
                    check_harmless([held], Queue(slurm))
                if after.files != before.files:
                    wanted = declared_tree(asked.accounts.tree if asked.accounts else {}, "slurm_accounts")
                    own, allows = Settings(new.conf), bool(asked.config.get("allow_stranding"))
                    groups = asked.accounts.groups if asked.accounts else ()
                    check_nobody_is_shut_out(Queue(slurm), before.conf, after.conf, own, wanted, allows, groups)
                    sparing_accountless_jobs(Edit(new), slurm, before.conf, head.abilities())
                if asked.accounts and before.conf.get("AccountingStorageType").endswith("slurmdbd"):
                    gone, of_accounts = _plan_accounts(head, slurm, before.conf, after.conf, asked.accounts)
                    removals, refusal = [*removals, *gone], of_accounts.refusal
        except MusterError as fault:
            # The gate gives it after any mass removal, which would be its real cause.
            refusal = str(fault)
    may_shrink = any(node.get("accept_hardware") for node in asked.config["nodes"].values())
    may_change = bool(pruned.going) or may_shrink or not after.files == old.files == head.files_on_disk(old.files)
    return Preview(removals, list(programs.added(before.conf, after.conf)), busy, refusal, may_change, of_accounts)


def pruned_from(old: Record, asked: Proposal) -> Removal:
    listed = expand(asked.config["listed_nodes"])
    return Removal.between("nodes", old.nodes, listed if asked.prune_nodes and listed else old.nodes, True)


def removed_from(old: Record, new: Record, before: Configuration, after: Configuration) -> list[Removal]:
    """A setting whose line has gone, and whose value stays as it is, does not count."""
    had, has = dict(_settings(old, new)), dict(_settings(new, old))
    altered = changes.changed_keys(before, after)
    idle = {name for name in had.keys() - has.keys() if had[name] and had[name] not in altered}
    # Muster sets this one for a node's readiness. It would stay when all of the admin's are forgotten.
    idle |= {key.lower() for key, value in new.conf.items() if value == [SCRIPTS["prolog"][1]]}
    return [
        Removal.between("partitions", old.partitions, new.partitions),
        Removal.between("settings", had.keys() - idle, has),
    ]


def _settings(record: Record, other: Record) -> Iterator[tuple[str, str]]:
    """Each declared one, with its name among `changed_keys` if it has one. A partition takes its own along."""
    yield from ((key.lower(), key.lower()) for key in record.conf)
    yield from ((key.lower(), "cgroup.conf") for key in record.cgroup_conf)
    for name in record.partitions.keys() & other.partitions.keys():
        keys = Settings(record.partitions[name].conf).without("Nodes").as_dict()
        yield from ((f"{key.lower()} of {name}", "") for key in keys)
    for part in ("topology_conf", "plugstack_conf", "shared_gres_conf", "job_submit_lua"):
        if getattr(record, part):
            yield f"slurm_{part}", ""
    yield from ((name, name) for name in record.more_files)


def with_known_hardware(config: Mapping[str, Any], old: Record) -> dict[str, Any]:
    """For a run that has yet to name the hosts. The record stands in for a node that has shown no hardware."""
    nodes = {}
    for name, given in config["nodes"].items():
        is_given = given.get("exclusive") or given.get("hardware")
        known = encode(old.nodes[name]) if name in old.nodes and not is_given else {}
        nodes[name] = {
            **given,
            **{key: known[key] for key in ("hardware", "gpus", "scratch") if known},
            "resolve": False,
        }
    primary, *backups = config["controllers"]
    # This host may have a new name in the inventory, and is the same machine.
    return {**config, "nodes": nodes, "controllers": [{**primary, "hostname": short_hostname()}, *backups]}


def _plan_accounts(
    head: Head, slurm: Slurm, before: SlurmConf, after: SlurmConf, asked: Accounts
) -> tuple[list[Removal], Plan]:
    wanted = declared_tree(asked.tree, "slurm_accounts")
    request = accounting.Request(wanted, asked.prune, from_inventory=True, allow_stranding=asked.allow_stranding)
    earlier = grants.Ledger.of(head, from_inventory=True).read()
    meant = as_meant(wanted, Tree(), Tree(), after.partitions)
    applied = earlier and (earlier.associations, earlier.qos) == (meant.associations, meant.qos)
    keys = ("AccountingStorageEnforce", "PreemptType", "PreemptMode")
    has_same_effect = all(before.get(key) == after.get(key) for key in keys)
    if (applied and has_same_effect and not request.prune) or slurm.database_fault():
        return [], Plan()
    cluster, enforce = after.get("ClusterName").lower(), after.get("AccountingStorageEnforce")
    request = replace(request, members=member_grants.read(head).keys)
    planned = accounting.prepare(slurm, request, earlier, cluster, enforce, after.partitions, proposed=after)
    plan = replace(
        Plan.of("none", Findings(jobs=planned.jobs)), refusal=planned.refusal, account_commands=planned.commands
    )
    return accounting.removals(planned, wanted, earlier), plan

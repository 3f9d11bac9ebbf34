"""What the primary controller can say against a run before it has changed any host. The transaction asks again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.hostlist import expand, fold
from ..._drivers.slurm.client import Slurm
from ..._engine.mass_removal import Removal
from ..._host.network import short_hostname
from . import accounting, changes, grants, programs
from .account_needs import as_meant
from .account_tree import Tree, declared_tree
from .accountless import sparing_accountless_jobs
from .changes import Configuration
from .configure import on_this_host, with_enforcement_held
from .hazards import Queue, check_harmless, hazards, reserved
from .head import Head, check_has_queue, check_room
from .record import Record
from .render import render
from .request import Edit, merge
from .settings import Settings
from .shutting_out import check_nobody_is_shut_out
from .spec import Accounts
from .validation import check_syntax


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


def preview(head: Head, home: Path, old: Record, asked: Proposal) -> Preview:
    check_room(home.parent)
    runs = head.systemd.unit("slurmctld").active
    if not runs:
        check_has_queue(home.parent)
    new = merge(old, _with_known_hardware(on_this_host(asked.config, old), old), pmix=False, resolves=bool).record
    before, after = head.configuration(old.files), head.configuration(render(new, head.abilities()))
    changes.check_identity(before, after)
    listed = expand(asked.config["listed_nodes"])
    pruned = Removal.between("nodes", old.nodes, listed if asked.prune_nodes and listed else old.nodes, True)
    removals = [pruned, *removed_from(old, new, before, after)]
    busy, refusal = {}, ""
    with head.client_on(old.files) as slurm:
        try:
            # One that does not answer is mended by the run, whose transaction then asks it.
            if runs and slurm.primary_answers():
                busy = slurm.jobs_by_node()
                if after.files != before.files or pruned.going:
                    held = head.configuration(render(with_enforcement_held(new, old), head.abilities()))
                    _check_configuration(head, slurm, before, held, pruned)
                    wanted = declared_tree(asked.accounts.tree if asked.accounts else {}, "slurm_accounts")
                    check_nobody_is_shut_out(Queue(slurm), before.conf, after.conf, Settings(new.conf), wanted)
                    sparing_accountless_jobs(Edit(new), slurm, before.conf, head.abilities())
                    unasked = old.nodes.keys() - asked.config["nodes"].keys()
                    programs.check_nodes_were_asked(
                        programs.added(before.conf, after.conf, ["compute"]), unasked, slurm
                    )
                if asked.accounts and before.conf.get("AccountingStorageType").endswith("slurmdbd"):
                    removals += _removed_from_accounts(head, slurm, after, asked.accounts)
        except MusterError as fault:
            # The gate gives it after any mass removal, which would be its real cause.
            refusal = str(fault)
    return Preview(removals, list(programs.added(before.conf, after.conf)), busy, refusal)


def removed_from(old: Record, new: Record, before: Configuration, after: Configuration) -> list[Removal]:
    """A setting whose line has gone, and whose value stays as it is, does not count."""
    had, has = dict(_settings(old, new)), dict(_settings(new, old))
    altered = changes.changed_keys(before, after)
    idle = {name for name in had.keys() - has.keys() if had[name] and had[name] not in altered}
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


def _with_known_hardware(config: Mapping[str, Any], old: Record) -> dict[str, Any]:
    nodes = {}
    for name, given in config["nodes"].items():
        known = encode(old.nodes[name]) if name in old.nodes and not given.get("exclusive") else {}
        nodes[name] = {
            **given,
            **{key: known[key] for key in ("hardware", "gpus", "scratch") if known},
            "resolve": False,
        }
    primary, *backups = config["controllers"]
    # This host may have a new name in the inventory, and is the same machine.
    return {**config, "nodes": nodes, "controllers": [{**primary, "hostname": short_hostname()}, *backups]}


def _check_configuration(
    head: Head, slurm: Slurm, before: Configuration, after: Configuration, pruned: Removal
) -> None:
    check_syntax(head, after, slurm.config())
    found = hazards(changes.as_running(slurm, before), after) if after.files != before.files else []
    if going := set(pruned.going):
        found.append(reserved(f"pruning {fold(going)}", lambda each: not going.isdisjoint(each.nodes)))
    check_harmless(found, Queue(slurm))


def _removed_from_accounts(head: Head, slurm: Slurm, after: Configuration, asked: Accounts) -> list[Removal]:
    request = accounting.Request(declared_tree(asked.tree, "slurm_accounts"), asked.prune, from_inventory=True)
    earlier, wanted = grants.Ledger.of(head, from_inventory=True).read(), request.tree
    meant = as_meant(wanted, Tree(), Tree(), after.conf.partitions)
    applied = earlier and (earlier.associations, earlier.qos) == (meant.associations, meant.qos)
    if (applied and not request.prune) or slurm.database_fault():
        return []
    cluster, enforce = after.conf.get("ClusterName").lower(), after.conf.get("AccountingStorageEnforce")
    planned = accounting.prepare(slurm, request, earlier, cluster, enforce, after.conf.partitions)
    return accounting.removals(planned, wanted, earlier)

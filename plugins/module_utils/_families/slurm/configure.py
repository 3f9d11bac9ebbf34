"""A change to the cluster's configuration or accounts, with its result in a module's shape."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ..._drivers.slurm.conffile import SlurmConf
from ..._host.names import is_loopback
from ..._host.network import addresses_of, own_address_toward
from ..cluster_base.people import locked_out_uids
from . import accounting, budgets, defaults
from .account_tree import checked_name, declared_tree
from .amending import without_nodes
from .head import Head
from .live import survey
from .plan import Terms
from .record import Record
from .request import Edit, cluster_conf, merge
from .settings import Settings
from .spec import Accounts
from .transaction import transact


def apply_accounts(head: Head, asked: Accounts, dry_run: bool, is_enforced_next: bool = False) -> dict[str, Any]:
    tree = declared_tree(asked.tree, "slurm_accounts")
    request = accounting.Request(tree, asked.prune, True, is_enforced_next, asked.allow_stranding)
    return accounting.converge(head, request, dry_run)


def on_this_host(asked: Mapping[str, Any], record: Record) -> dict[str, Any]:
    """A run's options, with what only the primary controller can tell."""
    options = {**asked, "barred": locked_out_uids()}
    # slurmdbd tells every client that slurmctld is at the address from which that has connected.
    found = addresses_of(asked["database_address"]) if asked.get("database_address") else []
    if found and all(map(is_loopback, found)) and asked.get("defaults"):
        others = [*asked.get("other_hosts", []), *(node.address for node in record.nodes.values())]
        options["database_address"] = own_address_toward(others) or asked["database_address"]
    return options


def with_enforcement_held(new: Record, old: Record) -> Record:
    """On a built cluster, nothing more is enforced until the declared accounts are in the database."""
    if not old.files:
        return new
    so_far = budgets.enforced(SlurmConf.parse(old.files["slurm.conf"]).get("AccountingStorageEnforce"))
    return replace(new, needs=replace(new.needs, enforce=[word for word in new.needs.enforce if word in so_far]))


def configure(head: Head, asked: Mapping[str, Any], dry_run: bool) -> dict[str, Any]:
    """`asked` has the options of slurm_config, and may have any field of Terms."""
    state_folder = cluster_conf(asked["conf"] or {}, "conf").get("StateSaveLocation", defaults.STATE_FOLDER)
    terms, is_held = Terms.of(asked), False

    def change(old: Record) -> Edit:
        nonlocal is_held
        options = on_this_host(asked, old) if asked.get("nodes_were_probed") else asked
        base = without_nodes(old, terms.leaving) if terms.leaving else old
        edit = merge(base, options, pmix=asked["pmix"], resolves=lambda address: bool(addresses_of(address)))
        new = with_enforcement_held(edit.record, old) if asked.get("holds_enforcement") else edit.record
        is_held = new.needs != edit.record.needs
        return replace(edit, record=new)

    outcome = transact(
        head,
        change,
        state_folder=state_folder,
        timeout=asked["timeout"],
        dry_run=dry_run,
        asked_nodes={*asked["nodes"], *asked.get("faulty_nodes", ())} if asked.get("nodes_were_probed") else None,
        qos=[checked_name(name, "qos") for name in asked["qos"]],
        terms=terms,
    )
    record = outcome.edit.record
    return {
        "changed": outcome.changed,
        "action": outcome.action.name.lower(),
        "failed_nodes": outcome.edit.failed_nodes,
        "warnings": outcome.edit.warnings,
        "diff": outcome.diff,
        "plan": asdict(outcome.plan) if asked.get("nodes_were_probed") else outcome.plan.as_data(),
        **({"enforcement_is_held": is_held} if asked.get("holds_enforcement") else {}),
        "live": asdict(survey(head, head.home(state_folder), record, slurm_user_of(record))),
    }


def slurm_user_of(record: Record) -> str:
    return Settings(record.conf).get("SlurmUser", record.built_with["SlurmUser"])

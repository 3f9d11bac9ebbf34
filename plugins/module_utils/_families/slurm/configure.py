"""A change to the cluster's configuration or accounts, with its result in a module's shape."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ..._host.network import addresses_of
from . import accounting, defaults
from .account_tree import checked_name, declared_tree
from .head import Head
from .live import survey
from .record import Record
from .request import cluster_conf, merge
from .settings import Settings
from .spec import Accounts
from .transaction import transact


def apply_accounts(head: Head, asked: Accounts, dry_run: bool) -> dict[str, Any]:
    request = accounting.Request(declared_tree(asked.tree, "slurm_accounts"), asked.prune, from_inventory=True)
    return accounting.converge(head, request, dry_run)


def configure(head: Head, asked: Mapping[str, Any], dry_run: bool) -> dict[str, Any]:
    state_folder = cluster_conf(asked["conf"] or {}, "conf").get("StateSaveLocation", defaults.STATE_FOLDER)
    outcome = transact(
        head,
        lambda record: merge(record, asked, pmix=asked["pmix"], resolves=lambda address: bool(addresses_of(address))),
        state_folder=state_folder,
        timeout=asked["timeout"],
        dry_run=dry_run,
        asked_nodes=asked["nodes"] if asked.get("nodes_were_probed") else None,
        qos=[checked_name(name, "qos") for name in asked["qos"]],
    )
    record = outcome.edit.record
    return {
        "changed": outcome.changed,
        "action": outcome.action.name.lower(),
        "failed_nodes": outcome.edit.failed_nodes,
        "warnings": outcome.edit.warnings,
        "diff": outcome.diff,
        "live": asdict(survey(head, head.home(state_folder), record, slurm_user_of(record))),
    }


def slurm_user_of(record: Record) -> str:
    return Settings(record.conf).get("SlurmUser", record.built_with["SlurmUser"])

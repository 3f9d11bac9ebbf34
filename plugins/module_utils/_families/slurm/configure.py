"""What a run asks of the primary controller: a look at the cluster, a change to it, and the join of its nodes."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.errors import MusterError
from ..._core.files import digest
from ..._core.hostlist import expand
from ..._engine.lifecycle import Node, Wanted, converge
from ..._host.network import addresses_of
from . import accounting, defaults
from .account_tree import checked_name, declared_tree
from .head import Head
from .keys import read_keys
from .live import survey
from .nodes import SlurmNodes
from .preview import preview
from .record import Record
from .request import check_partition_hosts, cluster_conf, merge
from .settings import Settings
from .transaction import transact

# Longer than the 100 s between two of slurmctld's pings.
JOIN_SECONDS = 150


def look(head: Head, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Changes nothing, and refuses now what would otherwise be refused after other hosts have changed."""
    home = head.home(asked["state_folder"])
    record = head.record_in(home)
    known = {*expand(asked["listed_nodes"]), *(record or Record()).nodes, *(record or Record()).removed}
    check_partition_hosts(asked["partitions"], known, "slurm_partitions")
    for name, key in read_keys(home).items():
        if asked["supplied_keys"].get(name, digest(key)) != digest(key):
            raise MusterError(
                f"slurm_{name}_key is not the key that the cluster has, and hosts on different keys cannot talk. "
                f"Run the playbook rotate_keys, or set it to the output of `base64 -w0 {home}/{name}.key`."
            )
    if record and (built := _slurm_user(record)) != asked["slurm_user"]:
        raise MusterError(
            f"Refused: SlurmUser would change from {built} to {asked['slurm_user']}, who owns no state. Keep {built}."
        )
    foreseen = preview(head, home, record, asked["run"]) if record and asked.get("run") else {}
    return {"changed": False, "live": survey(head, home, record, asked["slurm_user"]), **foreseen}


def apply_accounts(head: Head, asked: Mapping[str, Any], dry_run: bool) -> dict[str, Any]:
    request = accounting.Request(declared_tree(asked["tree"], "slurm_accounts"), asked["prune"], from_inventory=True)
    return accounting.converge(head, request, dry_run)


def reveal_keys(head: Head, state_folder: str) -> dict[str, Any]:
    keys = read_keys(head.home(state_folder))
    return {"changed": False, "secrets": {name: base64.b64encode(key).decode() for name, key in keys.items()}}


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
        "live": survey(head, head.home(state_folder), record, _slurm_user(record)),
    }


def are_online(head: Head, names: Sequence[str]) -> bool:
    """Then a join has nothing to do or to report."""
    observed = SlurmNodes(head).observe(names) if names else []
    return all(node == Node(node.name, jobs=node.jobs, keeps=node.keeps) for node in observed)


def join(head: Head, hostlist: str, dry_run: bool) -> dict[str, Any]:
    names = expand(hostlist)
    result = converge(SlurmNodes(head), names, Wanted("present"), head.clock, wait=JOIN_SECONDS, dry_run=dry_run)
    return {key: value for key, value in result.items() if key != "nodes"}


def _slurm_user(record: Record) -> str:
    return Settings(record.conf).get("SlurmUser", record.built_with["SlurmUser"])

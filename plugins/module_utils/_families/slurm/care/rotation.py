"""New master copies of the cluster's keys. The role then hands them out as it repairs any wrong key."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...._core.errors import MusterError
from ...._core.files import write_atomically
from ...._core.hostlist import fold
from ..defaults import JWT_KEY_FILE
from ..head import Head
from ..keys import decode_key, new_key, read_keys
from .common import built_cluster
from .switched_off import check_no_restore, still_stopped


def check(head: Head, names: Sequence[str], nodes: Sequence[str]) -> dict[str, Any]:
    """`nodes` are those that this run reaches."""
    check_no_restore()
    record = built_cluster(head)[1]
    conf, ours = head.configuration(record.files).conf, f"jwt_key={head.installation.conf_dir}/{JWT_KEY_FILE}"
    if "jwt" in names and conf.get("AuthAltTypes") and ours not in conf.get("AuthAltParameters").split(","):
        raise MusterError(f"slurmctld reads its JWT key from a file of yours. Set {ours} in AuthAltParameters first.")
    if "munge" not in names:
        return {"busy": []}
    busy = _nodes_in_use(head)
    if cut_off := busy - set(nodes):
        raise MusterError(
            f"Refused: this run does not reach {fold(cut_off)}, which would keep the old munge key and lose its jobs. "
            "Nothing is changed. Include it, or drain it until it is empty."
        )
    return {"busy": sorted(busy)}


def replace_keys(head: Head, names: Sequence[str], secrets: Mapping[str, str]) -> dict[str, Any]:
    home = built_cluster(head)[0]
    with head.locked():
        old = read_keys(home)
        new = {
            name: decode_key(secrets[name], f"slurm_{name}_key") if name in secrets else new_key(name) for name in names
        }
        for name in names:
            if new[name] != old[name]:
                write_atomically(home / f"{name}.key", new[name], 0o600)
    same = [name for name in names if new[name] == old[name]]
    warnings = [f"slurm_{name}_key is the key that the cluster has. Give a new one to rotate it." for name in same]
    return {"changed": len(same) < len(names), "warnings": warnings}


def _nodes_in_use(head: Head) -> set[str]:
    stopped = still_stopped(head).get("slurmctld")
    if stopped and stopped.busy is not None:
        return set(stopped.busy)
    awake = {node.name for node in head.slurm.nodes() if node.takes_jobs and "POWERED_DOWN" not in node.flags}
    return awake | {name for job in head.slurm.jobs() for name in job.nodes}

"""From the checked inventory and the probes' answers to the options of Slurm's modules."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .remote import remote_user


def probe_options(action: Any, member: Mapping[str, Any], live: Mapping[str, Any]) -> dict[str, Any]:
    """Only this host's share of the cluster, or the run's traffic would grow with the square of its size."""
    own_devices = {member["node_name"]: live["devices"].get(member["node_name"], [])}
    needs_files = member["parts"] != ["compute"] or not member["configless"]
    return {
        "member": {**member, "ansible_user": remote_user(action)},
        "live": {**live, "nodes": "", "devices": own_devices, "files": live["files"] if needs_files else {}},
    }


def config_options(
    cluster: Mapping[str, Any], seen: Mapping[str, Mapping[str, Any]], unnamed: Collection[str] = ()
) -> dict[str, Any]:
    """`seen` has the probe's answer for each host that is still in the run."""
    nodes = {}
    for name, probe in seen.items():
        host = cluster["hosts"][name]
        if "node" in host:
            detected = probe.get("node", {}) if host["detect"] else {"exclusive": True}
            nodes[host["member"]["node_name"]] = {**host["node"], **detected, "resolve": name not in unnamed}
    controllers = [
        {**each, "hostname": seen.get(each["name"], {}).get("hostname")} for each in cluster["config"]["controllers"]
    ]
    for_users = [name for name in seen if {"compute", "login"} & set(cluster["hosts"][name]["member"]["parts"])]
    pmix = bool(for_users) and all(seen[name].get("pmix") for name in for_users)
    return {**cluster["config"], "controllers": controllers, "nodes": nodes, "pmix": pmix, "nodes_were_probed": True}

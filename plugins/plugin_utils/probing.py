"""From a family's checked inventory to the probe's options for one host."""

from __future__ import annotations

from typing import Any

from .hostname_inventory import still_unnamed
from .remote import remote_user
from .slurm_options import probe_options


def standing_options(action: Any, task_vars: dict[str, Any]) -> dict[str, Any]:
    """A role that is used alone knows only its own family."""
    host, controller = task_vars["inventory_hostname"], task_vars.get("muster_controller", {})
    families = ["cluster_base", *["slurm"] * ("live" in controller), "pbs", "gridengine", "hpcpack"]
    asked = {
        family: family_options(action, family, task_vars)
        for family in families
        if host in task_vars.get(f"muster_{family}", {}).get("hosts", {})
    }
    asked["cluster_base"]["member"]["addresses"] = {}
    if slurm := asked.get("slurm"):
        slurm["live"] |= {"nodes": controller["live"]["nodes"], "files": {}}
        slurm["new_programs"] = controller.get("new_programs", [])
        slurm["node_jobs"] = controller.get("jobs_by_node", {}).get(slurm["member"]["node_name"], [])
        slurm["dbd_conf"] = task_vars["muster_slurm"]["hosts"][host].get("dbd_conf", {})
    wanted = task_vars.get("muster_names", {}).get("hosts", {}).get(host, {}).get("register", {}).get("name") or ""
    return {"family": "standing", "member": {"families": asked, "hostname": wanted}}


def family_options(action: Any, family: str, task_vars: dict[str, Any]) -> dict[str, Any]:
    if family == "standing":
        return standing_options(action, task_vars)
    cluster, unnamed = task_vars[f"muster_{family}"], still_unnamed(action, task_vars)
    member = cluster["hosts"][task_vars["inventory_hostname"]]["member"]
    if family == "slurm":
        options = probe_options(action, member, task_vars["muster_controller"]["live"])
        if member["primary"] in unnamed:
            options["member"]["controller_addresses"] = []
        return {"family": family, **options}
    if family in ("pbs", "gridengine"):
        member = {**member, "head_resolves": cluster["head"] not in unnamed}
    if family == "cluster_base":
        addresses = cluster["addresses"] if "groups" in member else {}
        member = {**member, **cluster["shared"], "addresses": addresses, "ansible_user": remote_user(action)}
    if family == "autoscale":
        member = {
            **member,
            "slurm_ids": task_vars.get("muster_controller", {}).get("live", {}).get("slurm_ids", []),
        }
    return {"family": family, "member": member}

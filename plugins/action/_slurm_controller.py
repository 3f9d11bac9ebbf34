"""The cluster-wide steps of the role, each run once on the primary controller with the whole list of hosts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.errors import MusterError
from ..module_utils._core.hostlist import expand, fold
from ..plugin_utils.hostname_inventory import still_unnamed
from ..plugin_utils.remote import connect_as, run_module
from ..plugin_utils.slurm_options import config_options

_DAEMON_SECONDS = 120


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        cluster, step = task_vars["muster_slurm"], self._task.args["step"]
        if step == "look" and (earlier := dict(task_vars.get("muster_controller", {}))).pop("ahead", False):
            return earlier
        try:
            connect_as(self, cluster["primary"])
            if step == "look_ahead":
                return {**self._look(cluster, "look", task_vars, run=_outline(cluster)), "ahead": True}
            if whole := {"configure": self._configure, "join": self._join, "accounts": self._accounts}.get(step):
                return whole(cluster, task_vars)
            return self._look(cluster, step, task_vars)
        except MusterError as error:
            return {"failed": True, "msg": str(error)}
        except AnsibleConnectionFailure as error:
            # Left to Ansible, this would mark the first host of the play as unreachable, and go on.
            return {"failed": True, "msg": f"The primary controller {cluster['primary']} cannot be reached: {error}"}

    def _look(self, cluster: Mapping[str, Any], step: str, task_vars: dict[str, Any], **more: Any) -> dict[str, Any]:
        options = {key: cluster[key] for key in ("slurm_user", "state_folder", "supplied_keys")} | more
        options |= {key: cluster["config"][key] for key in ("partitions", "listed_nodes")}
        if task_vars.get("muster_new_keys"):
            options["supplied_keys"] = {}
        return self._take(step, options, task_vars)

    def _take(self, step: str, given: Mapping[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        options = {"step": step, "given": given, **task_vars["muster_slurm"]["location"]}
        return run_module(self, "_slurm_controller", options, task_vars)

    def _configure(self, cluster: Mapping[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        pruned = self._prune(cluster, task_vars) if cluster["prune_nodes"] else {}
        if pruned.get("failed"):
            return pruned
        seen = {name: task_vars["hostvars"][name]["muster_host"] for name in _still_in_run(cluster, task_vars)}
        options = config_options(cluster, seen, still_unnamed(self, task_vars))
        options["cloud"] = task_vars["hostvars"][cluster["primary"]].get("muster_nodearrays", {}).get("cloud")
        result = self._take("configure", {**options, "timeout": _DAEMON_SECONDS}, task_vars)
        return _by_host(cluster, {**result, "changed": bool(result.get("changed") or pruned.get("changed"))})

    def _prune(self, cluster: Mapping[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Waits for no job: a busy node stays drained, and a later run removes it."""
        live, listed = task_vars["muster_controller"]["live"], cluster["config"]["listed_nodes"]
        left = fold(set(expand(live["nodes"])) - set(expand(listed)))
        if left and not listed:
            Display().warning(f"The inventory has no compute node at all, so {left} is not pruned.")
        if not (left and listed and live["running"]):
            return {}
        options = {"name": [left], "state": "absent", "wait": False, "reason": "left the inventory"}
        result = run_module(self, "slurm_node", {**options, **cluster["location"]}, task_vars)
        busy = [name for name, node in result.get("nodes", {}).items() if node["state"] in ("draining", "drained")]
        if not busy or set(result["failed_nodes"]) - set(busy):
            return result
        Display().warning(f"{fold(busy)} is drained, and is pruned by a later run. {result.get('msg', '')}")
        return {"changed": result["changed"]}

    def _accounts(self, cluster: Mapping[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        controller = task_vars["muster_controller"]
        if self._task.check_mode and controller["changed"]:
            Display().warning("slurm_accounts is not previewed, since it depends on the change to slurm.conf.")
            return {"changed": False}
        return self._take("accounts", cluster["accounts"], task_vars)

    def _join(self, cluster: Mapping[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        hosts, controller = _still_in_run(cluster, task_vars), task_vars["muster_controller"]
        names = {_node_name(cluster, host) for host in hosts} - {""}
        if self._task.check_mode:
            live = controller["live"]
            names &= set() if controller["changed"] else {*expand(live["nodes"]), *expand(live["removed"])}
        untouched = not any(task_vars["hostvars"][host]["muster_host"]["daemons_due"] for host in hosts)
        if not names or (controller["all_online"] and untouched and not controller["changed"]):
            return {"changed": False, "failed_hosts": {}}
        return _by_host(cluster, self._take("join", {"names": fold(names)}, task_vars))


def _outline(cluster: Mapping[str, Any]) -> dict[str, Any]:
    """The run as far as it is known before any host has been looked at."""
    config = config_options(cluster, {name: {} for name in cluster["hosts"]})
    return {"config": config, "prune_nodes": cluster["prune_nodes"], "accounts": cluster["accounts"]}


def _still_in_run(cluster: Mapping[str, Any], task_vars: Mapping[str, Any]) -> list[str]:
    return [name for name in task_vars["ansible_play_batch"] if name in cluster["hosts"]]


def _node_name(cluster: Mapping[str, Any], host: str) -> str:
    return str(cluster["hosts"][host]["member"]["node_name"])


def _by_host(cluster: Mapping[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    """A failed run_once task stops every host, so the faults of single nodes are left for a later task."""
    faults = result.get("failed_nodes") or {}
    failed_hosts = {host: faults[node] for host in cluster["hosts"] if (node := _node_name(cluster, host)) in faults}
    if faults:
        result = {key: value for key, value in result.items() if key not in ("failed", "msg", "exception")}
    return {**result, "failed_hosts": failed_hosts}

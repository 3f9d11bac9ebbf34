"""Joins all HPC Pack nodes of the run in one batch, from one of them, since each has the certificate."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.remote import failed_hosts, run_module


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        hosts = task_vars["muster_hpcpack"]["hosts"]
        probes = {
            name: task_vars["hostvars"][name]["muster_host"]
            for name in task_vars["ansible_play_batch"]
            if name in hosts
        }
        if self._task.check_mode and any(probe["changed"] for probe in probes.values()):
            return {
                "changed": True,
                "failed_hosts": {},
                "msg": "The agents are not set up yet, so the join cannot be previewed.",
            }
        per_node = {
            probe["hostname"]: {**hosts[name]["node"], "marked": probe["marked"]} for name, probe in probes.items()
        }
        options = {
            "name": list(per_node),
            "per_node": per_node,
            "wait_timeout": task_vars["muster_hpcpack"]["join_timeout"],
        }
        result = run_module(self, "hpcpack_node", options, task_vars)
        kept: dict[str, Any] = {key: result[key] for key in ("changed", "warnings", "diff") if key in result}
        return {
            **kept,
            "failed_hosts": failed_hosts(result, {name: probe["hostname"] for name, probe in probes.items()}),
        }

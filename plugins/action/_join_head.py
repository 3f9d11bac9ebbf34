"""Prepares the head, and joins all nodes of the run in one batch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import MusterError
from ..plugin_utils.remote import connect_as, failed_hosts, run_module

_JOIN_SECONDS = 120


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        family = self._task.args["family"]
        cluster = task_vars[f"muster_{family}"]
        in_run = {name: cluster["hosts"][name] for name in task_vars["ansible_play_batch"] if name in cluster["hosts"]}
        probes = {name: task_vars["hostvars"][name]["muster_host"] for name in in_run}
        nodes = {name: host for name, host in in_run.items() if host["member"]["is_node"]}
        if self._task.check_mode and probes.get(cluster["head"], {}).get("changed"):
            return {
                "changed": True,
                "failed_hosts": {},
                "msg": "The head is not set up yet, so the join cannot be previewed.",
            }
        try:
            connect_as(self, cluster["head"])
            head = {"family": family, "member": cluster["hosts"][cluster["head"]]["member"]}
            prepared = run_module(self, "_join_head", head, task_vars)
            joined = (
                self._join(family, cluster, nodes, probes, task_vars) if nodes and not prepared.get("failed") else {}
            )
        except (MusterError, AnsibleConnectionFailure) as error:
            prepared, joined = {"failed": True, "msg": f"{cluster['head']} cannot be reached: {error}"}, {}
        failed = failed_hosts(
            prepared if prepared.get("failed") else joined, {name: host["name"] for name, host in in_run.items()}
        )
        return {
            "changed": bool(prepared.get("changed") or joined.get("changed")),
            "failed_hosts": failed,
            "warnings": [*prepared.get("warnings", []), *joined.get("warnings", [])],
            "diff": [*prepared.get("diff", []), *([joined["diff"]] if "diff" in joined else [])],
        }

    def _join(
        self,
        family: str,
        cluster: Mapping[str, Any],
        nodes: Mapping[str, Any],
        probes: Mapping[str, Any],
        task_vars: dict[str, Any],
    ) -> dict[str, Any]:
        # A MoM reports its own processors, and Grid Engine must be told.
        detected = {name: {"slots": probes[name]["cpus"]} if family == "gridengine" else {} for name in nodes}
        per_node = {host["name"]: {**detected[name], **host["node"]} for name, host in nodes.items()}
        options = {"name": list(per_node), "per_node": per_node, "wait_timeout": _JOIN_SECONDS, **cluster["options"]}
        options["check_dns"] = not (self._task.check_mode and task_vars.get("muster_names", {}).get("hosts"))
        return run_module(self, f"{family}_node", options, task_vars)

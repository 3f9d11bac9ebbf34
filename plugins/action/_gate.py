"""Stops the whole run, before its first change, if the hosts are not this cluster's or too much would go."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import MusterError
from ..module_utils._engine.mass_removal import Removal
from ..module_utils._families.gate import Run, check_run
from ..module_utils._families.standing import Standing


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        machines, controller = task_vars["muster_cluster_base"], task_vars.get("muster_controller", {})
        asked = [name for name in task_vars["ansible_play_batch"] if name in machines["hosts"]]
        heads = {family: task_vars.get(f"muster_{family}", {}).get("head", "") for family in ("pbs", "gridengine")}
        run = Run(
            standings={
                name: Standing.from_dict(task_vars["hostvars"][name]["muster_host"]["standing"]) for name in asked
            },
            heads={**heads, "slurm": task_vars.get("muster_slurm", {}).get("primary", "")},
            slurm_is_built="live" not in controller or bool(controller["live"]["slurm_conf_digest"]),
            removals=[Removal(**each) for each in controller.get("removals", [])],
            refusal=controller.get("refusal", ""),
            may_take=set(machines["may_take"]),
            may_remove=machines["may_remove"],
        )
        try:
            check_run(run)
        except MusterError as refusal:
            return {"failed": True, "msg": str(refusal)}
        return {"changed": False}

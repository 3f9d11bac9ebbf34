"""The playbook doctor, for every family but Slurm, and the report on them all."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ..module_utils._engine.manifest import drift_findings
from ..plugin_utils.probing import family_options
from ..plugin_utils.remote import run_module

_FAMILIES = ("cluster_base", "autoscale", "pbs", "gridengine", "hpcpack", "apps", "telemetry")


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if self._task.args["step"] == "examine":
            return {"changed": False, "findings": self._examine(task_vars)}
        seen = {name: task_vars["hostvars"][name] for name in task_vars["ansible_play_batch"]}
        slurms: list[str] = next(
            (each["muster_report"]["findings"] for each in seen.values() if "muster_report" in each), []
        )
        others = [f"{name}: {text}" for name, each in seen.items() for text in each["muster_findings"]["findings"]]
        return {
            "changed": False,
            "findings": sorted(dict.fromkeys([*slurms, *others]), key=lambda text: text.partition(":")[0]),
        }

    def _examine(self, task_vars: dict[str, Any]) -> list[str]:
        """It never fails, so that every host has its part in the report."""
        host, findings = task_vars["inventory_hostname"], list[str]()
        for family in _FAMILIES:
            if host in task_vars[f"muster_{family}"]["hosts"]:
                options = family_options(self, family, task_vars)
                options["member"] = {**options["member"], **({"examine": True} if family == "hpcpack" else {})}
                try:
                    seen = run_module(self, "_probe", {**options, "later": []}, task_vars)
                except AnsibleConnectionFailure as error:
                    told = host in task_vars["muster_slurm"]["hosts"]
                    return (
                        []
                        if told
                        else [f"Ansible cannot reach it: {error}. Check that it is up, and its SSH settings."]
                    )
                findings += [seen["msg"].partition(": ")[2]] if seen.get("failed") else seen.get("findings", [])
                stages = (seen.get("steps", {}).get(stage) for stage in ("install", "daemons", "mounts", "people"))
                findings += [finding for steps in stages if steps for finding in drift_findings(steps)]
        return findings

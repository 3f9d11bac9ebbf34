"""Hands the probe this host's share of the cluster, and turns its plan into check mode's result.

One call also looks for the families whose turn comes later, and their tasks then find the answer under `ahead`.
"""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import MusterError
from ..module_utils._families.slurm.member import Member
from ..module_utils._families.slurm.preflight import check_clock
from ..plugin_utils.probing import family_options
from ..plugin_utils.remote import run_module

# As site.yml takes them.
_ORDER = ("standing", "cluster_base", "autoscale", "slurm", "pbs", "gridengine", "hpcpack", "apps", "telemetry")
_NOTHING_DUE: dict[str, Any] = {"ready": True, "steps": {"install": {}, "base": {}, "daemons": {}}}


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        family, host = self._task.args.get("family", "slurm"), task_vars["inventory_hostname"]
        earlier = task_vars.get("muster_host", {})
        ahead = {} if family == "standing" else dict(earlier.get("ahead", {}))
        # Read here and not passed as options: templating the whole cluster for each host would be quadratic.
        # Every host of any family is one of the machines.
        if host not in task_vars["muster_cluster_base" if family == "standing" else f"muster_{family}"]["hosts"]:
            kept = {"ahead": ahead, "complete": earlier.get("complete", [])}
            return {"changed": False, "daemons_due": False, **kept, **_NOTHING_DUE}
        try:
            result = {**ahead.pop(family), "ahead": ahead} if family in ahead else self._call(family, task_vars)
            if family == "slurm" and not result.get("failed"):
                member = Member(**task_vars["muster_slurm"]["hosts"][host]["member"])
                check_clock(member, result["clock_offset"], task_vars["muster_controller"]["clock_offset"])
                result["parts"] = member.parts
        except MusterError as error:
            return {"failed": True, "msg": str(error)}
        return result if result.get("failed") else self._outcome(host, result)

    def _outcome(self, host: str, result: dict[str, Any]) -> dict[str, Any]:
        diffs = result.pop("diffs")
        if self._task.args.get("installed") and not result["ready"]:
            due = result["steps"]["install"]
            missing = ", ".join([*due.get("packages", []), *due.get("package_files", [])]) or "its users or keys"
            fix = "Name real packages, not virtual ones, that hold the daemons."
            return {"failed": True, "msg": f"{host} still needs {missing} after installing. {fix}"}
        # A key or a unit that the base stage writes is read by a daemon, which then needs its restart.
        result["daemons_due"] = bool(result["steps"].get("daemons") or result["steps"].get("base"))
        result["complete"] = [name for name, each in result["ahead"].items() if not any(each["steps"].values())]
        if not self._task.check_mode:
            return {"changed": False, **result}
        shown = [diff for stage in self._task.args.get("stages", []) for diff in diffs[stage]]
        return {**result, **_NOTHING_DUE, "unready": not result["ready"], "changed": bool(shown), "diff": shown}

    def _call(self, family: str, task_vars: dict[str, Any]) -> dict[str, Any]:
        host, controller = task_vars["inventory_hostname"], task_vars.get("muster_controller", {})
        has_cluster = bool(controller.get("live", {}).get("slurm_conf_digest"))
        primary = task_vars.get("muster_slurm", {}).get("primary")
        if family == "slurm" and not has_cluster and primary not in task_vars["ansible_play_batch"]:
            raise MusterError(
                f"{host} cannot be set up: the controller {primary} has no cluster yet, and has "
                "failed or is not in this run. Run site.yml with it."
            )
        later = []
        # Names that are still to be registered change what the others find.
        awaits_names = family == "standing" and task_vars.get("muster_names", {}).get("hosts")
        for name in () if awaits_names else _ORDER[_ORDER.index(family) + 1 :]:
            described = task_vars.get(f"muster_{name}", {}).get("hosts", {}).get(host)
            if described and (described.get("looks_alone") or (name == "slurm" and not has_cluster)):
                break
            later += [family_options(self, name, task_vars)] if described else []
        result = run_module(self, "_probe", {**family_options(self, family, task_vars), "later": later}, task_vars)
        if "slurm" in result.get("ahead", {}):
            result["ahead"]["slurm"]["clock_offset"] = result["clock_offset"]
        return result

"""The role telemetry's steps, other than the probe."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import MusterError
from ..plugin_utils.remote import connect_as, run_module
from ..plugin_utils.slurm_host import location_of
from ..plugin_utils.telemetry_inventory import TelemetryInventory
from ..plugin_utils.variables import HostVariables


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        step = self._task.args["step"]
        try:
            return run_module(self, "_telemetry", {"step": step, **self._options(step, task_vars)}, task_vars)
        except MusterError as error:
            return {"failed": True, "msg": str(error)}
        except AnsibleConnectionFailure as error:
            return {"failed": True, "msg": f"The step {step} lost its connection: {error}"}

    def _options(self, step: str, task_vars: dict[str, Any]) -> dict[str, Any]:
        cluster = task_vars["muster_telemetry"]
        configs = cluster["hosts"][task_vars["inventory_hostname"]]["member"]["collectors"]
        if step == "secrets":
            # Read here, so that it is in no registered result.
            inventory = TelemetryInventory(task_vars["groups"], partial(HostVariables, self))
            return {"configs": configs, "database_url": inventory.database_url()}
        secrets = task_vars["muster_secrets"]
        if step == "grant":
            connect_as(self, cluster["primary"])
            location = location_of(HostVariables(self, cluster["primary"]))
            return {"configs": configs, "public_key": secrets["public_key"], **location}
        granted = task_vars["muster_granted"]
        refresh = secrets["changed"] or granted["changed"]
        return {"configs": configs, "host_keys": granted.get("host_keys", []), "refresh": refresh}

"""The role autoscale's steps, other than the probe."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import MusterError
from ..plugin_utils.remote import connect_as, run_module
from ..plugin_utils.variables import HostVariables, RoleVariables


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        step, name = self._task.args["step"], task_vars["inventory_hostname"]
        host, options = task_vars["muster_autoscale"]["hosts"][name], {}
        try:
            if step == "head":
                # Read here, so that it is in no registered result.
                password = RoleVariables(HostVariables(self, name), "autoscale")["autoscale_password"]
                options = {"config": host["member"]["config"], "password": password}
            elif step == "certificate":
                connect_as(self, host["head"])
            else:
                options = {"certificate": task_vars["muster_certificate"]["certificate"]}
            return run_module(self, "_autoscale", {"step": step, **options}, task_vars)
        except MusterError as error:
            return {"failed": True, "msg": str(error)}
        except AnsibleConnectionFailure as error:
            return {"failed": True, "msg": f"The step {step} lost its connection: {error}"}

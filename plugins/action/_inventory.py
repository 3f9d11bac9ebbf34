"""Checks one family's part of the inventory once, before any host is contacted."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import MusterError
from ..plugin_utils.families import DESCRIBERS
from ..plugin_utils.variables import HostVariables, Inventory


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        in_run = set(task_vars["ansible_play_batch"])
        inventory = Inventory(task_vars["groups"], partial(HostVariables, self), in_run)
        try:
            return {"changed": False, **DESCRIBERS[self._task.args["family"]](inventory)}
        except MusterError as error:
            return {"failed": True, "msg": str(error)}

"""Keeps a session's password out of Ansible's output, also where the task lacks no_log."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.internals import run_unseen


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if self._task.args.get("state") == "connected":
            return run_unseen(self, task_vars)
        return dict(self._execute_module(task_vars=task_vars))

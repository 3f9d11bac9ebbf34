"""Keeps the token out of Ansible's output, also where the task lacks no_log."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.internals import run_unseen


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_unseen(self, task_vars)

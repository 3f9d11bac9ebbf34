"""Runs the module again when publishing the name has cut the connection."""

from __future__ import annotations

from functools import partial
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils.common.validation import check_type_int
from ansible.plugins.action import ActionBase

from ..module_utils._core.clock import Clock
from ..module_utils._families.hostname.reconnecting import despite_lost_connections, never_came_back
from ..plugin_utils.link import reconnect


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        # A host that is down from the start is unreachable at once, as for any other task.
        self._low_level_execute_command("true", sudoable=False)
        timeout = check_type_int(self._task.args.get("wait_timeout", 120))

        def attempt(seconds: int) -> dict[str, Any]:
            options = {**self._task.args, "wait_timeout": seconds}
            return dict(self._execute_module(module_args=options, task_vars=task_vars))

        done = despite_lost_connections(attempt, AnsibleConnectionFailure, partial(reconnect, self), Clock(), timeout)
        if not done:
            raise AnsibleConnectionFailure(never_came_back(timeout))
        result, was_lost = done
        return {**result, "changed": bool(result.get("changed") or (was_lost and not self._task.check_mode))}

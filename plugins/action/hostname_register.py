"""Runs the module again when publishing the name has cut the connection."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils.common.validation import check_type_int
from ansible.plugins.action import ActionBase

from ..module_utils._core.clock import Clock

# One for each publish that fits in a long wait.
_MOST_LOSSES = 10


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        # A host that is down from the start is unreachable at once, as for any other task.
        self._low_level_execute_command("true", sudoable=False)
        clock, timeout = Clock(), check_type_int(self._task.args.get("wait_timeout", 120))
        deadline = clock.monotonic() + timeout
        for losses in range(_MOST_LOSSES):
            # All tries share one wait, so that a publish that is lost each time still ends in a message.
            options = {
                **self._task.args,
                "wait_timeout": max(0, round(deadline - clock.monotonic())) if losses else timeout,
            }
            with suppress(AnsibleConnectionFailure):
                result: dict[str, Any] = self._execute_module(module_args=options, task_vars=task_vars)
                return {**result, "changed": bool(result.get("changed") or (losses and not self._task.check_mode))}
            if not any(self._reconnects() for poll in clock.polls(timeout)):
                break
        raise AnsibleConnectionFailure(
            f"The connection was lost while the hostname was published, and did not come back to stay within {timeout} "
            "s."
        )

    def _reconnects(self) -> bool:
        with suppress(AnsibleConnectionFailure):
            self._connection.reset()
            return bool(self._low_level_execute_command("true", sudoable=False)["rc"] == 0)
        return False

"""Hands a step of a day-two playbook to its job."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import MusterError
from ..plugin_utils.slurm_care.adopt import Adopt
from ..plugin_utils.slurm_care.backup import Backup, Restore
from ..plugin_utils.slurm_care.doctor import Doctor
from ..plugin_utils.slurm_care.image import Image
from ..plugin_utils.slurm_care.rolling import Rolling
from ..plugin_utils.slurm_care.rotation import Rotation
from ..plugin_utils.slurm_care.upgrade import Upgrade

_JOBS = {job.__name__.lower(): job for job in (Adopt, Backup, Doctor, Image, Restore, Rolling, Rotation, Upgrade)}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        job, step = self._task.args["step"].split(".")
        try:
            return {"changed": False, **getattr(_JOBS[job](self, task_vars), step)()}
        except MusterError as error:
            return {"failed": True, "msg": str(error)}

"""The playbook image."""

from __future__ import annotations

from ...module_utils._core.errors import MusterError
from ..slurm_host import GROUPS
from .job import Job, Result


class Image(Job):
    def look(self) -> Result:
        """An image belongs to no cluster yet, so the inventory needs no controller."""
        groups, host = self.task_vars["group_names"], self.variables_of(self.host)
        if not set(groups) & set(GROUPS):
            raise MusterError(
                f"{self.host} is in none of {', '.join(GROUPS)}. Add it to those that its copies will be in."
            )
        host.check_names(set())
        result = self.here("image.look", member=host.describe(groups, host.accounts_and_delivery())["member"])
        shown = [diff for stage in result.pop("diffs").values() for diff in stage]
        return {**result, "changed": bool(shown), "diff": shown} if self.dry_run else result

"""The playbook rotate_keys."""

from __future__ import annotations

from ...module_utils._core.errors import MusterError
from ...module_utils._core.hostlist import fold
from ...module_utils._families.slurm.keys import KEY_NAMES
from .job import Job, Result


class Rotation(Job):
    def choose(self) -> Result:
        names = self.given["rotate"].replace(",", " ").lower().split()
        if not names or set(names) - set(KEY_NAMES):
            raise MusterError(f"rotate is {self.given['rotate']!r}. Give munge, jwt, or munge,jwt.")
        return {"names": names}

    def check(self) -> Result:
        names = self.choose()["names"]
        heads = [*self.task_vars["groups"]["slurm_controller"], self.cluster["database"]]
        self.need(heads, "No key is changed. Run rotate_keys with every controller and the database host.")
        return {**self.on_primary("rotation.check", names=names, nodes=self.nodes_of(self.in_run)), "names": names}

    def stop_controller(self) -> Result:
        busy = self.task_vars["muster_rotation"]["busy"]
        return self.here("common.stop", daemons=["slurmctld"], playbook="rotate_keys", busy=busy)

    def replace(self) -> Result:
        primary, names = self.cluster["primary"], self.task_vars["muster_rotation"]["names"]
        supplied = {name: key for name in names if (key := self.variables_of(primary)[f"slurm_{name}_key"])}
        return self.on(primary, "rotation.replace_keys", supplied, names=names)

    def confirm(self) -> Result:
        if lost := set(self.task_vars["muster_rotation"]["busy"]) - set(self.nodes_of(self.in_run)):
            raise MusterError(
                f"{fold(lost)} did not get the new munge key, so slurmctld stays stopped, and ends no job there. "
                "Repair the host, and run rotate_keys or site.yml to finish."
            )
        return {}

"""The playbook doctor."""

from __future__ import annotations

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._core.errors import MusterError
from ...module_utils._families.slurm.member import Member
from ...module_utils._families.slurm.preflight import check_clock
from ..slurm_options import config_options, probe_options
from .job import Job, Result


class Doctor(Job):
    def examine_cluster(self) -> Result:
        return self.on_primary("doctor.examine_cluster")

    def examine(self) -> Result:
        """It never fails, so that every host has its part in the report."""
        controller = self.task_vars["muster_controller"]
        node = self.task_vars["muster_diagnosis"]["nodes"].get(self.member["node_name"], {})
        seen: Result = {"findings": []}
        try:
            options = probe_options(self.action, self.member, controller["live"])
            seen = self.here("doctor.examine", **options, node=node, database=self._database())
            check_clock(Member(**self.member), seen["clock_offset"], controller["clock_offset"])
        except AnsibleConnectionFailure as error:
            seen["findings"] = [f"Ansible cannot reach it: {error}. Check that it is up, and its SSH settings."]
        except MusterError as fault:
            seen["findings"] = [*seen["findings"], str(fault)]
        return seen

    def _database(self) -> Result:
        described = self.cluster["hosts"][self.task_vars["inventory_hostname"]]
        keeps_case = self.cluster["accounts"].get("keeps_case", False)
        return {"conf": described["dbd_conf"], "keeps_case": keeps_case} if "dbd_conf" in described else {}

    def report(self) -> Result:
        seen, diagnosis = self.answers("muster_examined"), self.task_vars["muster_diagnosis"]
        answered = {name: each for name, each in seen.items() if "hostname" in each}
        options, accounts = config_options(self.cluster, answered), self.cluster["accounts"]
        drift = self.on_primary("doctor.compare_configuration", options=options, accounts=accounts)
        found = [(self.cluster["primary"], text) for each in (diagnosis, drift) for text in each["findings"]]
        found += [(name, text) for name, node in diagnosis["nodes"].items() for text in node["findings"]]
        found += [(name, text) for name, each in seen.items() for text in each["findings"]]
        return {"findings": [f"{name}: {text}" for name, text in sorted(found, key=lambda each: each[0])]}

"""Stands in for the shadow slurmctld, which a unit test cannot start."""

from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.findings import Findings


class Shadow:
    """Finds what a test has put in `findings`, which may be a function of the two configurations."""

    def __init__(self):
        self.findings, self.asked = Findings(), []

    def __call__(self, head, before, after, state_folder, live, coming_qos=None):
        self.asked.append((before, after))
        return self.findings(before, after) if callable(self.findings) else self.findings

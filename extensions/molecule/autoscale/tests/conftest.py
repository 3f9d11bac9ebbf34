"""Three CycleCloud clusters. Slurm's has a backup controller, a second VM size, and an array of dynamic nodes."""

import pytest
from lab.fleet import AZURE_DNS, running_azure

HOSTS = {"slurm": ("shead", "simage"), "gridengine": ("ghead", "gimage"), "pbs": ("phead", "pimage")}
SIZES = ["Standard_F2s_v2", "Standard_D2s_v5"]
DYNAMIC = {**AZURE_DNS, "slurm": {"role": "execute", "hpc": False, "dynamic_feature": "dyn", "max_node_count": 20}}


@pytest.fixture(scope="session", name="azure")
def three_fleets(cluster):
    with running_azure(cluster, HOSTS) as azure:
        cluster.variables["slurm_conf"]["StateSaveLocation"] = "/shared/state"
        arrays = azure.fleets["slurm"].cloud.arrays
        arrays["htc"]["sizes"] = SIZES
        arrays["dynamic"] = {"Configuration": DYNAMIC, "sizes": SIZES}
        yield azure

"""One cluster goes through all files: refusals on the old release, the upgrade, the new release, and the way back."""

import pytest
from lab.other_suites import newer_slurm

BUILT = "/root/lab-is-built"


@pytest.fixture(scope="session", name="new")
def the_release_to_upgrade_to():
    return newer_slurm()


@pytest.fixture(scope="session", name="built", autouse=True)
def a_cluster_on_the_old_release_whose_repository_has_the_new(cluster, new):
    """A lab that was kept is left as it is, so that one file's tests can be run again."""
    # Debian builds the new release without PMIx.
    cluster.variables["slurm_conf"] = {"MpiDefault": "none", "SlurmdTimeout": 30, "SlurmctldTimeout": 60}
    # Each node has room for several jobs at once, however few cores this machine has.
    cluster.variables["slurm_conf"]["SlurmdParameters"] = "config_overrides"
    cluster.variables["slurm_node_conf"] = {"Sockets": 1, "CoresPerSocket": 6, "ThreadsPerCore": 1, "CPUs": 6}
    is_built = cluster.host("head").file(BUILT).exists
    if not is_built:
        cluster.site().succeeded()
    cluster.variables["slurm_repository"] = new.copy_to(cluster)
    if not is_built:
        cluster.site().succeeded()
        cluster.root("head", f"touch {BUILT}")

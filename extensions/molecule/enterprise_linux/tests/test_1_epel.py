"""A cluster from EPEL's packages, and a Debian node that joins it from a signed repository."""

from lab import enterprise
from lab.enterprise import locked, repository, slurm_rpms

ENTERPRISE = ("head", "login1", "c01")


def test_a_cluster_is_built_through_dnf_and_runs_a_job(cluster):
    enterprise.serve_repositories(cluster)
    enterprise.enable(cluster, "epel", ENTERPRISE)

    cluster.site("--limit", ",".join(ENTERPRISE)).succeeded()

    assert set(slurm_rpms(cluster, "c01")) == {"slurm", "slurm-libs", "slurm-slurmd"}
    assert cluster.user("srun --nodelist=c01 hostname") == "c01"


def test_every_package_is_held_so_that_dnf_upgrades_the_host_though_a_newer_slurm_is_offered(cluster):
    cluster.root("c01", "dnf --assumeyes install slurm-devel")
    cluster.site("--limit", "c01").succeeded()
    enterprise.enable(cluster, "epel-updates", ENTERPRISE)
    before = slurm_rpms(cluster, "c01")

    cluster.root("c01", "dnf --assumeyes upgrade")

    assert "slurm-devel" in before
    assert slurm_rpms(cluster, "c01") == before == locked(cluster, "c01")


def test_logrotate_skips_none_of_our_logs_for_epels_file(cluster):
    for host, log in (("head", "slurmctld.log"), ("c01", "slurmd.log")):
        said = cluster.root(host, "logrotate --debug /etc/logrotate.conf 2>&1")
        assert log in said
        assert "duplicate log entry" not in said


def test_apt_takes_nothing_from_a_repository_that_another_key_signed(cluster):
    variables = {"slurm_package_source": "schedmd", "slurm_repository": repository(cluster, "apt", key="other")}

    run = cluster.site("--limit", "c02", host_variables={"c02": variables})

    run.refused("No repository of c02 offers slurm-smd", "is not signed")
    assert not cluster.host("c02").exists("slurmd")


def test_a_new_node_gets_the_controllers_release_though_a_newer_one_is_offered(cluster):
    cluster.site(host_variables={"c02": {"slurm_repository": repository(cluster, "apt")}}).succeeded()

    assert "Candidate: 25.05" in cluster.root("c02", "apt-cache policy slurmd")
    assert cluster.host("c02").package("slurm-wlm-basic-plugins").version.startswith("24.11")
    assert cluster.user("srun --nodelist=c02 hostname") == "c02"


def test_a_rerun_changes_and_restarts_nothing(cluster):
    started = cluster.start_times()

    assert cluster.site().succeeded().changed == set()
    assert cluster.start_times() == started

"""The same hosts from bare, with OpenHPC's names and its two repositories."""

import pytest
from lab import enterprise
from lab.enterprise import locked, releases, repository, slurm_rpms

ENTERPRISE = ("head", "login1", "c01")


@pytest.fixture(scope="module", autouse=True)
def bare_hosts(cluster):
    lab = cluster.lab
    # At an old address, a new host stays out of reach until this machine's ARP entry has lapsed.
    hosts = {host: {**lab.hosts[host], "address": address} for host, address in zip(ENTERPRISE, lab.free_addresses())}
    lab.discard(*lab.hosts)
    lab.add("trixie", hosts)
    enterprise.serve_repositories(cluster)
    # Else rpm would know the right key from that repository.
    cluster.root("head", "sed -i s/^gpgkey.*/gpgcheck=0/ /etc/yum.repos.d/system.repo")
    cluster.variables = {"slurm_package_source": "openhpc"}


def test_dnf_installs_nothing_that_would_take_the_place_of_a_sites_package(cluster):
    cluster.root("head", "rpm --install --nosignature /srv/repositories/obsoleting/*/site-rotator-*.rpm")
    repositories = [repository(cluster, name) for name in ("openhpc", "obsoleting")]

    run = cluster.site("--limit", "head", variables={"slurm_repositories": repositories})

    run.refused("would remove site-rotator, so nothing is installed")
    assert cluster.host("head").run("rpm --query site-rotator").succeeded
    assert slurm_rpms(cluster, "head") == {}


def test_dnf_installs_nothing_that_another_key_signed(cluster):
    run = cluster.site("--limit", "head", variables={"slurm_repository": repository(cluster, "openhpc", key="other")})

    run.refused("GPG check FAILED")
    assert slurm_rpms(cluster, "head") == {}


def test_a_cluster_is_built_with_openhpcs_names(cluster):
    cluster.variables["slurm_repository"] = repository(cluster, "openhpc")

    cluster.site("--limit", "head,c01").succeeded()

    assert "slurm-ohpc-slurmrestd" in slurm_rpms(cluster, "head")
    assert cluster.host("head").service("slurmrestd").is_running


def test_a_new_login_node_gets_sackd_of_the_controllers_release_from_a_second_repository(cluster):
    cluster.variables["slurm_repositories"] = [repository(cluster, "openhpc-updates")]

    cluster.site().succeeded()

    assert set(slurm_rpms(cluster, "login1")) == {"slurm-ohpc", "slurm-sackd-ohpc"}
    assert (releases(cluster, ["login1"]), releases(cluster, ["head", "c01"])) == ({"2.el9"}, {"1.el9"})
    assert cluster.host("login1").service("sackd").is_running
    assert cluster.user("srun hostname") == "c01"


def test_the_packages_are_held_until_upgrade_moves_them(cluster):
    job = cluster.start_job()
    cluster.root("head", "dnf --assumeyes upgrade")
    assert releases(cluster, ["head"]) == {"1.el9"}

    cluster.playbook("upgrade", upgrade_to="24.11").succeeded()

    assert releases(cluster, ENTERPRISE) == {"2.el9"}
    assert all(locked(cluster, host) == slurm_rpms(cluster, host) for host in ENTERPRISE)
    cluster.finish_job(job)


def test_a_rerun_changes_and_restarts_nothing(cluster):
    started = cluster.start_times()

    assert cluster.site().succeeded().changed == set()
    assert cluster.start_times() == started

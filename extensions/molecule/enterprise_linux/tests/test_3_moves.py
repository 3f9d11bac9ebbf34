"""`upgrade` within EPEL's packages, and then from EPEL's and Debian's to SchedMD's, under running jobs."""

from lab.enterprise import locked, releases, repository, slurm_rpms

ENTERPRISE = ("head", "login1", "c01")
CONFIGURATION = "grep -ls muster.hpc /etc/slurm/*.conf /etc/logrotate.d/slurm* | xargs --no-run-if-empty sha256sum"


def configuration(cluster):
    return {host: cluster.root(host, CONFIGURATION) for host in ENTERPRISE}


def test_an_upgrade_moves_all_packages_holds_them_again_and_brings_no_slurm_conf_back(cluster):
    job, before = cluster.start_job("--nodelist=c01"), configuration(cluster)

    cluster.playbook("upgrade", upgrade_to="24.11").succeeded()

    assert releases(cluster, ENTERPRISE) == {"2.el9"}
    assert "slurm-devel" in slurm_rpms(cluster, "c01")
    assert all(locked(cluster, host) == slurm_rpms(cluster, host) for host in ENTERPRISE)
    assert not cluster.host("c01").file("/etc/slurm/slurm.conf").exists
    assert configuration(cluster) == before
    cluster.finish_job(job)


def test_site_yml_leaves_the_move_to_another_source_to_upgrade(cluster):
    cluster.root("c02", "apt-get install -qq libslurm42t64=$(dpkg-query --show --showformat='${Version}' slurmd)")
    by_host = {"c02": repository(cluster, "apt"), **dict.fromkeys(ENTERPRISE, repository(cluster, "schedmd"))}
    cluster.variables["lab_repositories"] = by_host
    cluster.variables["slurm_repository"] = "{{ lab_repositories[inventory_hostname] }}"
    cluster.variables["slurm_package_source"] = "schedmd"

    run = cluster.site().succeeded()

    assert all(f"{host}: its Slurm is not from schedmd" in run.text for host in ("c01", "c02"))
    assert releases(cluster, ENTERPRISE) == {"2.el9"}
    assert cluster.host("c02").package("slurmd").is_installed


def test_upgrade_moves_to_schedmds_packages_and_keeps_the_jobs_and_the_configuration(cluster):
    jobs, before = [cluster.start_job(f"--nodelist={node}") for node in ("c01", "c02")], configuration(cluster)

    cluster.playbook("upgrade", upgrade_to="24.11").succeeded()

    assert releases(cluster, ENTERPRISE) == {"0.el9"}
    assert set(slurm_rpms(cluster, "c01")) == set(locked(cluster, "c01")) == {"slurm", "slurm-devel", "slurm-slurmd"}
    assert cluster.root("c02", "apt-mark showhold").split() == ["slurm-smd", "slurm-smd-client", "slurm-smd-slurmd"]
    assert configuration(cluster) == before
    assert all(cluster.host(node).service("slurmd").is_enabled for node in ("c01", "c02"))
    for job in jobs:
        cluster.finish_job(job)
    assert sorted(cluster.user("srun --nodes=2 hostname").split()) == ["c01", "c02"]


def test_site_yml_is_content_with_schedmds_packages(cluster):
    run = cluster.site().succeeded()

    assert (run.changed, "is not from schedmd" in run.text) == (set(), False)


def test_the_way_back_returns_to_epels_and_debians_packages_with_no_repository(cluster):
    """The first upgrade was not accepted, so it leads to the packages from before that."""
    job, before = cluster.start_job("--nodelist=c01"), configuration(cluster)
    cluster.root("head", "systemctl stop repositories")

    cluster.playbook("go_back").succeeded()

    assert releases(cluster, ENTERPRISE) == {"1.el9"}
    assert "slurm-libs" in locked(cluster, "c01")
    assert "slurmd" in cluster.root("c02", "apt-mark showhold").split()
    assert configuration(cluster) == before
    cluster.finish_job(job)

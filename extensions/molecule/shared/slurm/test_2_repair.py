"""Drift is repaired, and nothing else is touched."""

import pytest


@pytest.mark.each_version
def test_an_edited_file_a_stopped_service_a_removed_package_and_a_changed_key_are_repaired(cluster):
    job = cluster.start_job("-w c01")
    conf = cluster.root("head", "cat /etc/slurm/slurm.conf")
    cluster.root("head", "echo 'not even a setting' >> /etc/slurm/slurm.conf; systemctl stop slurmrestd")
    cluster.root("c01", "echo edited >> /etc/logrotate.d/slurmd; systemctl disable --now slurmd")
    cluster.root("c02", "apt-get remove -qq --allow-change-held-packages slurmd")
    cluster.root("login1", "head -c 128 /dev/urandom > /etc/munge/munge.key; systemctl restart munge")

    run = cluster.site("-vvv", "--diff").succeeded()

    assert run.changed == {"head", "c01", "c02", "login1"}
    assert "put in place the munge key" in run.summary
    assert not [secret for secret in cluster.secrets() if secret in run.output]
    assert cluster.root("head", "cat /etc/slurm/slurm.conf") == conf
    assert cluster.host("head").service("slurmrestd").is_running
    assert cluster.host("c01").service("slurmd").is_enabled
    assert not cluster.host("c01").file("/etc/logrotate.d/slurmd").contains("edited")
    assert len(cluster.user("srun -N2 --mem=50 hostname").split()) == 2
    cluster.finish_job(job)
    assert cluster.site().succeeded().changed == set()


def test_a_changed_key_on_the_controller_is_not_spread_to_the_others(cluster):
    key, started = cluster.host("c01").file("/etc/munge/munge.key").sha256sum, cluster.start_times()
    cluster.root("head", "head -c 128 /dev/urandom > /etc/munge/munge.key; systemctl restart munge")
    assert cluster.site().succeeded().changed == {"head"}
    assert cluster.host("head").file("/etc/munge/munge.key").sha256sum == key
    assert cluster.start_times()["c01"] == started["c01"]


@pytest.mark.each_version
def test_a_stopped_controller_and_database_are_started(cluster):
    job = cluster.start_job()
    cluster.root("head", "systemctl stop slurmctld")
    cluster.root(cluster.hosts_in("slurm_database")[0], "systemctl stop slurmdbd mariadb")
    cluster.site().succeeded()
    cluster.finish_job(job)


def test_a_file_that_an_interrupted_run_wrote_still_gets_its_restart(cluster):
    before = cluster.start_times()
    cluster.root("c01", "touch /etc/munge/munge.key")
    assert cluster.site("--limit=c01").succeeded().changed == {"c01"}
    assert cluster.start_times()["c01"] != before["c01"]


@pytest.mark.each_version
def test_a_drain_by_hand_outlasts_a_run_and_a_restart_of_slurmd(cluster):
    cluster.root("head", "scontrol update NodeName=c01 State=DRAIN Reason='bad DIMM'")
    cluster.root("c01", "systemctl stop slurmd")
    assert "c01 stays drained (bad DIMM)" in cluster.site("--limit=c01").succeeded().text
    assert (cluster.node("c01")["State"], cluster.node("c01")["Reason"]) == ("IDLE+DRAIN", "bad DIMM")
    cluster.root("head", "scontrol update NodeName=c01 State=RESUME")

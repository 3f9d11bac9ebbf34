"""Hosts that are added to a running cluster, rightly and wrongly."""

import re

import pytest
import yaml
from lab.cluster import Run, eventually


def node_lines(cluster):
    return cluster.root("head", "grep ^NodeName /etc/slurm/slurm.conf").splitlines()


@pytest.fixture(scope="module", autouse=True)
def new_hosts(cluster):
    cluster.lab.add(
        cluster.suite,
        {"c09": {"groups": ["slurm_compute"]}, "login2": {"groups": ["slurm_login"]}},
    )


def test_a_host_that_cannot_confine_is_refused_before_any_change(cluster):
    run = cluster.site("--limit", "c09", variables={"slurm_confinement": True})
    assert run.refused("c09 cannot confine jobs", "slurm_confinement: false").changed == set()


def test_a_slurm_user_with_another_uid_fails_that_host_alone(cluster):
    cluster.root("c09", "useradd --system --uid 990 slurm")
    run = cluster.site("--limit", "c01,c09").refused("slurm has the uid 990 on c09 and 64030 on head", "usermod")
    assert (run.failed, run.changed) == ({"c09"}, set())
    cluster.root("c09", "userdel slurm")


def test_a_node_that_cannot_resolve_or_reach_the_controller_says_so(cluster):
    cluster.root("c09", "cp /etc/nsswitch.conf /etc/hosts /root; sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf")
    assert cluster.site("--limit", "c09").refused("c09 cannot resolve head", "slurm_address").changed == set()
    cluster.root("c09", f"echo {cluster.lab.hosts['c01']['address']} head >> /etc/hosts")
    assert cluster.site("--limit", "c09").refused("c09 cannot reach slurmctld at head: port 6817").changed == set()
    cluster.root("c09", "cp /root/nsswitch.conf /root/hosts /etc")


@pytest.mark.each_version
def test_a_node_joins_under_limit_and_the_others_keep_their_definitions(cluster):
    job, before = cluster.start_job("-w c01"), node_lines(cluster)
    own = {"c09": {"slurm_node_conf": {"Weight": 5}, "slurm_node_conf_small": {"realmemory": 900, "CPUs": 1}}}
    assert cluster.site("--limit", "c09", "--check", "--diff", host_variables=own).succeeded().changed == {"c09"}
    assert not cluster.host("c09").package("munge").is_installed

    cluster.site("--limit", "c09", host_variables=own).succeeded()

    *others, new = node_lines(cluster)
    assert others == before
    assert re.fullmatch(r"NodeName=c09 RealMemory=900 TmpDisk=\d+ Weight=5 CPUs=1", new)
    assert cluster.user("srun -w c01,c09 --mem=50 hostname | sort", name="c01").split() == ["c01", "c09"]
    cluster.finish_job(job)


@pytest.mark.each_version
def test_a_new_login_node_gets_the_clusters_key_and_no_other_host_restarts(cluster):
    cluster.root("login2", "apt-get update -qq && apt-get install -qq munge && systemctl start munge")
    started, before = cluster.start_times(), node_lines(cluster)

    cluster.site("--limit", "login2").succeeded()

    assert len({cluster.host(name).file("/etc/munge/munge.key").sha256sum for name in cluster.lab.hosts}) == 1
    assert {name for name, times in cluster.start_times().items() if times != started[name]} == {"login2"}
    assert node_lines(cluster) == before
    assert cluster.user("srun -w c09 hostname", name="login2") == "c09"


def test_hosts_that_are_down_or_have_left_the_inventory_stay_and_stop_nobody(cluster):
    before = node_lines(cluster)
    cluster.lab.halt("login2")
    inventory = yaml.safe_load(cluster.lab.inventory.read_text())
    inventory["all"]["children"]["slurm_compute"]["hosts"] = {"c01": None}
    del inventory["all"]["children"]["slurm_database"]

    run = Run.of(["ansible-playbook", "-i", cluster.write(inventory), "site.yml"])

    cluster.lab.discard("login2")
    assert (run.hosts_with("unreachable"), run.failed) == ({"login2"}, set())
    assert "c[02,09] left the inventory and stays in Slurm" in run.text
    assert node_lines(cluster) == before
    assert cluster.setting("AccountingStorageType") == "accounting_storage/slurmdbd"


@pytest.mark.each_version
def test_the_state_folder_moves_with_its_content_when_the_queue_is_empty(cluster):
    last = int(cluster.user("srun printenv SLURM_JOB_ID"))
    eventually(lambda: not cluster.user("squeue --noheader"))
    # The timeout is for the next test: when the primary returns, 22.05's slurmd may stall for half of it.
    cluster.variables["slurm_conf"] = {"StateSaveLocation": "/shared/state", "SlurmctldTimeout": 30}
    cluster.site().succeeded()
    assert int(cluster.user("srun printenv SLURM_JOB_ID")) > last
    assert cluster.host("head").file("/etc/slurm/muster").linked_to == "/shared/state/muster"


@pytest.mark.each_version
def test_a_backup_is_refused_until_it_sees_the_state_folder(cluster):
    cluster.lab.add(cluster.suite, {"head2": {"groups": ["slurm_controller"], "preinstalled": "head"}})
    run = cluster.site().refused("head2 does not see the same /shared/state as head")
    assert (run.failed, run.changed) == ({"head2"}, set())

    cluster.lab.discard("head2")
    cluster.lab.add(
        cluster.suite, {"head2": {"groups": ["slurm_controller"], "shared": "/shared", "preinstalled": "head"}}
    )
    job = cluster.start_job("-w c01")
    cluster.site().succeeded()
    assert cluster.site().succeeded().changed == set()

    assert cluster.user("scontrol ping").count("is UP") == 2
    cluster.root("head", "scontrol takeover")
    eventually(lambda: "taking over" in cluster.root("head2", "cat /var/log/slurm/slurmctld.log").lower())
    assert job in cluster.user("squeue --noheader --format=%A").split()
    cluster.site().succeeded()
    cluster.finish_job(job)


def test_a_join_that_is_killed_with_the_primary_stopped_is_finished_through_the_backup(cluster, scheduler):
    """The only GPU node brings a new GRES type, so its join restarts slurmctld. The wait is for the takeover."""
    assert not scheduler.ensure("absent", "c02")["failed_nodes"]
    assert scheduler.ensure("online", "c02", wait=None, fatal_moment=1) == {"died": True}
    assert not cluster.host("head").service("slurmctld").is_running

    rerun = scheduler.ensure("online", "c02", wait=None)

    assert (rerun["nodes"]["c02"]["state"], rerun["failed_nodes"]) == ("online", {})
    assert not scheduler.ensure("present", "c02", wait=None)["changed"]

"""From bare hosts to a job, and on to a node's removal, with the playbooks alone."""

import importlib

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._families.registry import scheduler_named
from lab.monitor import Monitor


@pytest.mark.usefixtures("site_variables")
def test_site_yml_builds_a_cluster_that_runs_a_job_and_a_second_run_changes_nothing(cluster, scheduler):
    assert cluster.site("--check", "--diff").succeeded().changed == {"head", "n1", "n2"}
    cluster.site().succeeded()
    scheduler.shorten_intervals()
    scheduler.finish_job("n1", scheduler.start_job("n1"))
    assert cluster.site().succeeded().changed == set()


def test_telemetry_has_its_nodes_and_jobs(cluster, scheduler):
    monitor = Monitor(cluster, "head")
    variables = {"telemetry_interval": 2, "telemetry_node_exporter": False}
    cluster.site("--limit", "head", variables=variables, groups={"telemetry": ["head"]}).succeeded()
    job = scheduler.start_job("n1")
    scheduler.ensure("drained", "n2")
    waiting = scheduler.queue_job("n2")

    monitor.comes_to({"running": 1, "pending": 1}, "muster_jobs", "state")
    monitor.comes_to({"n1": 1}, 'muster_node_cpus{state="allocated"}', "node")
    monitor.comes_to({"n2 drained": 1}, "muster_node_unavailable_info", "node", "state")
    assert [row["user"] for row in monitor.history("node n1 --at now")] == ["researcher"]
    assert monitor.history("node n2 --at now") == []

    scheduler.ensure("online", "n2")
    scheduler.finish_job("n1", job)
    scheduler.finish_job("n2", waiting)
    monitor.comes_to({}, "muster_jobs", "state")
    monitor.root(f"systemctl stop prometheus muster-collect-{scheduler.family}")


def test_a_node_drained_during_a_job_stays_so_finishes_it_and_is_removed(cluster, scheduler):
    job = scheduler.start_job("n2")
    draining = cluster.playbook("drain", nodes="n*:!n1", reason="firmware").succeeded()
    assert "n2 still runs job" in draining.summary
    assert "n2 stays drained (muster: firmware)" in cluster.site("--limit=n2").succeeded().text
    assert (scheduler.is_usable("n1"), scheduler.is_usable("n2")) == (True, False)
    cluster.playbook("remove", nodes="n2", wait_timeout="1").refused("Cannot remove n2", "still runs there")

    scheduler.finish_job("n2", job)
    cluster.playbook("remove", nodes="n2").succeeded()

    assert not cluster.host("n2").service(scheduler_named(scheduler.family).node_service).is_running
    rerun = cluster.site().succeeded()
    assert "n2 was removed" in rerun.text
    assert rerun.changed == set()
    cluster.playbook("resume", nodes="n2", wait="true").succeeded()
    assert scheduler.is_usable("n2")


def test_a_node_whose_name_no_longer_resolves_is_removed(cluster, scheduler):
    cluster.lab.halt("n2")
    cluster.root("head", "cp /etc/hosts /root/hosts; sed -i '/ n2$/d' /etc/hosts")
    cluster.playbook("remove", node_names="n2").succeeded()
    assert "does not resolve" in scheduler.ensure("online", "n2")["failed_nodes"]["n2"]
    cluster.root("head", "cp /root/hosts /etc/hosts")
    cluster.lab.boot("n2")
    assert not scheduler.ensure("online", "n2")["failed_nodes"]


def test_a_new_vm_with_an_old_name_replaces_the_entry_once_that_is_empty(cluster, scheduler):
    def join(name, node_id, **options):
        return cluster.module(f"{scheduler.family}_node", name=name, per_node={name: {"node_id": node_id}}, **options)

    assert join("n2", "first-vm")["changed"]
    assert "node id first-vm is held by n2" in join("n1", "first-vm")["failed_nodes"]["n1"]
    job = scheduler.start_job("n2")
    assert "Cannot replace the earlier machine" in join("n2", "second-vm", wait=False)["failed_nodes"]["n2"]
    scheduler.finish_job("n2", job)
    assert join("n2", "second-vm")["nodes"]["n2"]["state"] == "online"
    assert not join("n2", "second-vm")["changed"]
    cluster.site().succeeded()


def test_the_documented_examples_run(cluster, scheduler):
    kinds = ("node", "info", {"pbs": "resource", "gridengine": "complex"}[scheduler.family])
    modules = [
        importlib.import_module(f"ansible_collections.muster.hpc.plugins.modules.{scheduler.family}_{kind}")
        for kind in kinds
    ]
    assert (
        cluster.play([task for each in modules for task in yaml.safe_load(each.EXAMPLES)], "--diff").succeeded().changed
    )

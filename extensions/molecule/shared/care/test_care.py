"""rolling, backup and restore under PBS and Grid Engine, with one job that runs through all of it."""

import re

import pytest
from lab.cluster import eventually, kill_when
from lab.openpbs import real_packages

pytestmark = pytest.mark.usefixtures("site_variables")


@pytest.fixture(scope="module", name="long_job")
def a_job_on_n1(scheduler):
    assert not scheduler.ensure("online", *scheduler.nodes, override_drain=True)["failed_nodes"]
    job = scheduler.start_job("n1")
    yield job
    scheduler.finish_job("n1", job)
    eventually(lambda: not scheduler.queue())


def test_rolling_takes_the_empty_node_waits_for_the_job_and_takes_the_head_last(cluster, scheduler):
    tasks = cluster.write([{"ansible.builtin.shell": "ls /tmp/*.done > /root/turn; date +%s%N >> /root/turn"}])
    job = scheduler.start_job("n1")
    rolling = {"nodes": "head,n1,n2", "task_file": tasks, "max_out": 1}

    kill_when(cluster.command("rolling", **rolling), lambda: not scheduler.is_usable("n1"))
    assert [cluster.host(name).file("/root/turn").exists for name in ("n1", "n2", "head")] == [False, True, False]
    waiting = scheduler.queue_job("n1")
    scheduler.finish_job("n1", job)
    assert "n2 had its turn in an earlier run" in cluster.playbook("rolling", **rolling).succeeded().text

    assert f"{job}.done" in cluster.root("n1", "cat /root/turn")
    times = [int(cluster.root(name, "tail -1 /root/turn")) for name in ("n2", "n1", "head")]
    assert times == sorted(times)
    scheduler.finish_job("n1", waiting)


@pytest.mark.usefixtures("long_job")
def test_going_back_keeps_the_jobs_and_the_drains_and_runs_no_job_twice(cluster, scheduler):
    ends = scheduler.start_job("n2")
    scheduler.ensure("drained", "n2", wait=None)
    runs_once = scheduler.queue_job("n2")
    scheduler.ensure("drained", "n1", wait=None)
    on_n1, on_n2, _queued = sorted(scheduler.queue())
    # The stand-in has no dependencies.
    follows = scheduler.queue_job("n1", after=on_n2 if scheduler.family != "pbs" or real_packages() else None)
    follower = max(scheduler.queue())
    cluster.playbook("backup").succeeded()
    scheduler.ensure("online", "n2")
    for job in (ends, runs_once):
        scheduler.finish_job("n2", job)
    newer = scheduler.start_job("n2")
    newest = max(scheduler.queue())

    cluster.playbook("restore", force=True).refused(f"job {newest}", "was submitted or started after the backup")
    scheduler.finish_job("n2", newer)
    eventually(lambda: sorted(scheduler.queue()) == [on_n1, follower])
    scheduler.ensure("drained", "n1", reason="firmware", wait=None)
    run = cluster.playbook("restore", force=True).succeeded()

    assert re.search(r"take out the ended job \S+, \S+", run.summary)
    eventually(lambda: scheduler.queue() == {on_n1: "running", follower: "queued"}, 20)
    assert scheduler.ensure("drained", "n1", wait=None)["nodes"]["n1"]["reason"] == "muster: firmware"
    scheduler.ensure("online", "n1", "n2")
    scheduler.finish_job("n1", follows)
    job = scheduler.start_job("n2")
    assert max(scheduler.queue()) > newest
    scheduler.finish_job("n2", job)


@pytest.mark.usefixtures("long_job")
def test_a_head_that_has_lost_everything_gets_every_job_back_though_the_run_is_killed(cluster, scheduler):
    scheduler.ensure("drained", "n2")
    queued = scheduler.queue_job("n2")
    cluster.playbook("backup").succeeded()
    running, waiting = sorted(scheduler.queue())
    scheduler.lose_head()

    journal = f"grep -s '\"is_unpacked\": true' /var/lib/muster/{scheduler.family}-restore.json; true"
    kill_when(cluster.command("restore"), lambda: cluster.root("head", journal))
    cluster.site().refused("has not finished, and no queued job starts")
    assert f"Job {waiting} may have run since the backup" in cluster.playbook("restore").succeeded().text

    cluster.site().succeeded()
    assert not scheduler.ensure("online", "n1", "n2")["failed_nodes"]
    assert scheduler.queue() == {running: "running", waiting: "held"}
    scheduler.release(waiting)
    scheduler.finish_job("n2", queued)

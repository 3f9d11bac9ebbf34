"""No change to the server's objects ends or strands a job, or undoes what someone else did."""

import fcntl

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError, NotYetError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.values import Resource
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.admission import Admission
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import Step, Wanted, converge
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.nodes import PbsNodes
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.server import converge_resources, prepare_server
from stand_ins.machine import InstantClock


def nodes_for(site, state):
    return PbsNodes(site.pbs, lambda name: {}, Admission(check_dns=False), site.removals, state)


def is_locked(site):
    with site.removals.path.with_suffix(".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_a_node_that_a_reservation_holds_is_neither_drained_nor_removed_nor_replaced(site):
    site.ensure("present", "n1", per_node={"n1": {"node_id": "old"}})
    site.server.nodes["n1"]["resv"] = "R5.head, S6.head"
    writes = site.server.writes
    assert "reservation R5.head, S6.head holds it" in site.ensure("absent", "n1", force=True)["failed_nodes"]["n1"]
    assert "R5.head" in site.ensure("present", "n1", per_node={"n1": {"node_id": "new"}})["failed_nodes"]["n1"]
    assert site.server.writes == writes


def test_a_node_with_a_suspended_job_is_not_empty(site):
    site.ensure("present", "n1")
    job = site.server.submit("ann", ["true"])
    site.server.jobs[job] |= {"node": "n1", "suspended": True}
    assert site.ensure("drained", "n1")["nodes"]["n1"]["state"] == "draining"
    assert job in site.ensure("absent", "n1")["failed_nodes"]["n1"]


def test_a_job_that_asks_for_one_of_its_vnodes_holds_a_host(site):
    site.qmgr("create node n1; create node n1[0] Mom=n1")
    job = site.server.submit("ann", ["true"], select="1:vnode=n1[0]")
    assert f"queued job {job} requires it" in site.ensure("absent", "n1")["failed_nodes"]["n1"]


def test_a_node_is_not_tied_to_another_queue_than_that_of_a_job_which_requires_it(site):
    site.qmgr("create node n1; create queue gpu queue_type=Execution")
    job = site.server.submit("ann", ["true"], select="1:host=n1")
    assert f"queued job {job} requires it" in site.ensure("present", "n1", queue="gpu")["failed_nodes"]["n1"]
    assert not site.ensure("present", "n1", queue="workq")["failed_nodes"]


def test_resuming_keeps_a_vnode_offline_that_an_admin_closed(site):
    site.qmgr("create node n1; create node n1[0] Mom=n1; create node n1[1] Mom=n1; set node n1[1] state+=offline")
    site.ensure("drained", "n1")
    site.ensure("online", "n1")
    assert [node["offline"] for node in site.server.nodes.values()] == [False, False, True]
    assert not site.ensure("online", "n1")["changed"]


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize("new", [None, Resource("string", "h")])
def test_a_resource_that_a_job_asks_for_stays_and_nothing_else_changes(site, new, dry_run):
    job = site.server.submit("ann", ["true"], select="1:spot=true")
    with pytest.raises(MusterError, match=f"resource spot: job {job} asks for it"):
        converge_resources(site.pbs, {"more": Resource("long"), "spot": new}, [], site.removals.lock, dry_run)
    assert "more" not in site.server.resources


def test_placement_keeps_the_sites_own_group_keys(site, tmp_path):
    (tmp_path / "sched_priv").mkdir()
    (tmp_path / "sched_priv/sched_config").write_text('resources: "ncpus"\n')
    site.qmgr("set server node_group_key=switch")
    own = {"resources": {}, "set_placement": True}
    assert [prepare_server(site.pbs, own, site.removals.lock, False)["changed"] for run in range(2)] == [True, False]
    assert site.server.objects["server"]["head"]["node_group_key"] == "switch,group_id"


def test_each_write_has_the_lock_and_a_wait_for_jobs_does_not(site):
    site.qmgr("create node n1")
    site.server.jobs[site.server.submit("ann", ["true"])]["node"] = "n1"
    qmgr, writes, waits = site.runner.programs["qmgr"], [], []

    def watched(arguments, environment):
        if not environment["stdin"].startswith("list"):
            writes.append(is_locked(site))
        return qmgr(arguments, environment)

    class Watching(InstantClock):
        def sleep(self, seconds):
            waits.append(is_locked(site))
            super().sleep(seconds)

    site.runner.programs["qmgr"] = watched
    converge(nodes_for(site, "absent"), ["n1"], Wanted("absent"), Watching(), wait=3, dry_run=False)
    converge_resources(site.pbs, {"more": Resource("long")}, [], site.removals.lock, False)
    assert (writes, set(waits)) == ([True, True], {False})


def waiting_job(site):
    job = site.server.submit("ann", ["true"])
    site.server.schedule()
    return site.server.jobs[job]


def test_a_waiting_job_starts_at_a_resume_and_not_when_its_node_is_opened_by_hand(site):
    site.server.moms["n1"] = {}
    site.ensure("present", "n1")
    site.ensure("drained", "n1")
    job = waiting_job(site)
    site.qmgr("set node n1 state-=offline")
    site.server.schedule()
    assert "node" not in job
    site.ensure("drained", "n1")
    site.ensure("online", "n1")
    site.server.schedule()
    assert job["node"] == "n1"


def test_a_waiting_job_starts_when_a_joining_node_answers_late(site):
    job = waiting_job(site)

    class Booting(InstantClock):
        def sleep(self, seconds):
            site.server.schedule()
            site.server.moms["n1"] = {}
            super().sleep(seconds)

    converge(nodes_for(site, "present"), ["n1"], Wanted("present"), Booting(), wait=30, dry_run=False)
    site.server.schedule()
    assert job["node"] == "n1"


def test_a_resume_does_not_switch_on_a_scheduler_that_is_off(site):
    site.qmgr("set server scheduling=false")
    waiting_job(site)
    site.ensure("online", "n1")
    assert site.server.settings["scheduling"] == "False"


def test_a_resume_does_not_lift_a_drain_that_came_after_its_plan(site):
    site.ensure("present", "n1")
    site.ensure("drained", "n1", reason="firmware")
    slow = nodes_for(site, "online")
    planned = slow.observe(["n1"])
    site.ensure("drained", "n1", reason="bad DIMM")
    with pytest.raises(NotYetError, match="changed by someone else"):
        slow.apply(Step.RELEASE, planned, "")
    assert site.server.nodes["n1"]["offline"]

"""What only PBS does. Nothing here knows whether it is real."""

import time

from lab.cluster import eventually
from lab.openpbs import dependencies, offer_pbs

QMGR = "/opt/pbs/bin/qmgr -c"
QSUB = "/opt/pbs/bin/qsub"
# Far below the 94 s for which a MoM tries scp, and the 600 s of scheduler_iteration.
PROMPTLY = 25


def output_arrives(cluster, host, node, options=""):
    name = f"from-{host}.out"
    cluster.user(f"{QSUB} {options} -l select=1:ncpus=1:host={node} -o {name} -- /bin/uname -n", host)
    eventually(lambda: cluster.user(f"cat {name}; true", host) == node, PROMPTLY)


def test_on_a_default_build_the_server_and_a_node_submit_and_the_output_arrives(cluster):
    output_arrives(cluster, "head", "n1")
    output_arrives(cluster, "n1", "n2")


def test_a_waiting_job_starts_at_once_after_a_resume_and_after_a_join(cluster, scheduler):
    for state in ("drained", "absent"):
        scheduler.ensure(state, "n2")
        job = scheduler.queue_job("n2")
        # The cycle that the job itself starts must be over.
        time.sleep(2)
        assert not cluster.host("n2").file(f"{job}.started").exists
        scheduler.ensure("online", "n2")
        eventually(lambda job=job: cluster.host("n2").file(f"{job}.started").exists, PROMPTLY)
        scheduler.finish_job("n2", job)


def test_a_drain_outlasts_a_restart_of_the_server_with_or_without_our_hook(cluster, scheduler):
    scheduler.ensure("drained", "n2", reason="firmware")
    # Without the hook, 23.06.06 opens the node, and later versions do not.
    for hook in ("enable", "disable"):
        cluster.root("head", f"systemctl {hook} --now muster-pbs-drains; systemctl restart pbs")
        eventually(lambda: scheduler.is_usable("n1"))
        eventually(lambda hook=hook: hook == "disable" or not scheduler.is_usable("n2"))
    assert "n2 stays drained (muster: firmware)" in cluster.site().succeeded().text
    assert not scheduler.is_usable("n2")
    scheduler.ensure("online", "n2")


def test_placement_resources_and_the_moms_configuration_change_under_a_running_job(cluster, scheduler):
    cluster.lab.add("trixie", {"desk": {"groups": [], "shared": "/home"}}, dependencies())
    offer_pbs(cluster, ["desk"])
    job = scheduler.start_job("n1")
    variables = {
        "pbs_resources": {"group_id": {"type": "string", "flag": "h"}, "spot": {"type": "boolean", "flag": "h"}},
        "pbs_node_resources": {"group_id": "1e5", "spot": False, "mem": "1.5gb", "host": "x", "nosuch": 1},
        "pbs_mom_config": ["$usecp *:/data /data"],
        "pbs_queues": {
            "short": {
                "resources_max": {"walltime": "1:00:00", "mem": "1.5gb"},
                "max_run": ["[u:PBS_GENERIC=2]", "[o:PBS_ALL=9]"],
                "max_run_res.ncpus": "[u:PBS_GENERIC=4]",
                "priority": 10,
                "acl_users": ["researcher", "admin"],
            },
            "entry": {"queue_type": "route", "route_destinations": ["short", "workq"]},
        },
        "pbs_server_settings": {"scheduler_iteration": 900, "comment": "one, two, " * 12 + "three"},
    }
    run = cluster.site(variables=variables, groups={"pbs_login": ["desk"]}).succeeded()
    assert "create the PBS queue entry, the PBS queue short" in run.summary
    assert "is not shared" not in run.text
    output_arrives(cluster, "desk", "n2", "-q short")
    assert all(
        words in run.text for words in ("may span placement groups", "host is read-only", "nosuch is not defined")
    )
    run = cluster.site(variables={**variables, "pbs_set_placement": True}).succeeded()
    assert "may span" not in run.text
    assert ("the PBS server (acl_hosts)" in run.summary, "queue" in run.summary) == (True, False)
    assert cluster.lab.ssh("desk", f"{QSUB} -- /bin/true", "researcher").returncode != 0

    info = cluster.module("pbs_info")
    assert [info["nodes"]["n1"]["available"][key] for key in ("group_id", "spot", "mem")] == ["1e5", False, 1536 << 20]
    assert (info["server"]["node_group_key"], info["schedulers"]["default"]["do_not_span_psets"]) == (
        "group_id",
        "True",
    )
    assert [(each["state"], each["hosts"]) for each in info["jobs"]] == [("R", ["n1"])]
    assert "group_id, spot" in cluster.root("head", "grep ^resources: /var/spool/pbs/sched_priv/sched_config")
    restart = cluster.site("--limit", "n1", variables={"pbs_conf": {"PBS_CORE_LIMIT": 0}})
    restart.refused("the restart would kill its jobs")
    scheduler.finish_job("n1", job)


def test_a_queue_goes_only_once_it_is_empty_and_the_sites_own_stays(cluster):
    job = cluster.user(f"{QSUB} -q short -h -- /bin/true", "head")
    nothing = {"pbs_queues": {}, "pbs_server_settings": {}}
    cluster.site("--limit", "head", variables=nothing).refused(f"it holds job {job}", "Nothing was changed")
    cluster.root("head", f"/opt/pbs/bin/qdel {job}")
    cluster.site("--limit", "head", variables=nothing).succeeded()
    listed = cluster.root("head", f"{QMGR} 'list queue @default'; {QMGR} 'list server'")
    assert ("Queue workq" in listed, "Queue short" in listed, "= 900" in listed) == (True, False, False)


def test_a_server_that_is_down_never_reads_as_empty_and_is_started_again(cluster):
    cluster.root("head", "kill $(cat /var/spool/pbs/server_priv/server.lock)")
    eventually(lambda: "cannot connect" in cluster.root("head", f"{QMGR} 'list server' 2>&1; true"))
    assert "Start the PBS server" in cluster.module("pbs_info", gather="jobs")["msg"]
    cluster.site().succeeded()

"""What only Grid Engine does."""

from lab.cluster import eventually

SITE_QUEUE = (
    """qconf -sq all.q | sed 's/^qname.*/qname site.q/; s/^slots.*/slots 7/' > /tmp/queue && qconf -Aq /tmp/queue"""
)


def everything(cluster):
    return cluster.root("head", "qconf -sq all.q -sq site.q -shgrp @allhosts -shgrp @small -sh -ss -sel")


def test_no_job_can_land_at_any_step_of_a_join_though_a_queue_has_slots_by_default(cluster, scheduler):
    cluster.root("head", SITE_QUEUE)
    is_open = "qstat -f | awk '$1 ~ /@n2$/ && $3 !~ /\\/0$/ && (NF == 5 || $6 !~ /d/)'"
    scheduler.ensure("absent", "n2")
    # Only the last three tries get as far as enabling the host.
    opened = []
    for moment in range(1, 40, 2):
        result = scheduler.ensure("online", "n2", wait=None, fatal_moment=moment)
        opened.append(bool(cluster.root("head", is_open)))
        if not result.get("died"):
            break
        scheduler.ensure("absent", "n2")
    assert len(opened) > 6
    assert not any(opened[:-3])
    assert "all.q@n2" in cluster.root("head", "qstat -f | awk '$3 ~ /\\/2$/'")


def test_resuming_keeps_a_queue_that_an_admin_disabled(cluster, scheduler):
    cluster.root("head", "qmod -d site.q@n1")
    scheduler.ensure("drained", "n1")
    scheduler.ensure("online", "n1")
    assert cluster.root("head", "qselect -qs d") == "site.q@n1"


def test_removal_clears_every_reference(cluster, scheduler):
    cluster.root(
        "head", "qconf -mattr queue load_thresholds '[n2=np_load_avg=9]' all.q; qconf -aattr queue hostlist n2 site.q"
    )
    assert not scheduler.ensure("absent", "n2")["failed_nodes"]
    assert "n2" not in everything(cluster)


def test_complexes_values_and_jobs_are_read_with_their_types(cluster):
    complexes = {
        "spot": {"type": "BOOL", "shortcut": "sp", "requestable": "FORCED"},
        "disk": {"type": "MEMORY", "consumable": "JOB"},
        "unused": {"type": "STRING", "consumable": False},
    }
    variables = {
        "gridengine_complexes": complexes,
        "gridengine_complex_values": {"sp": False, "disk": "1.5G", "nosuch": 1},
    }
    assert "nosuch is not defined" in cluster.site(variables=variables).succeeded().text
    variables["gridengine_complex_values"]["disk"] = "1536M"
    assert cluster.site(variables=variables).succeeded().changed == set()
    cluster.user("qsub -b y -h -N '<odd>&' -t 3-9:2 -l disk=1g,sp=false true", name="head")

    info = cluster.module("gridengine_info", relevant_only=True)

    assert info["hosts"]["n1"]["complex_values"].items() >= {"spot": False, "disk": 1536 << 20}.items()
    assert (info["complexes"]["spot"]["requestable"], info["complexes"]["disk"]["consumable"]) == ("FORCED", "JOB")
    assert "unused" not in info["complexes"]
    assert info["hostgroups"]["@allhosts"]["hosts"] == ["head", "n1"]
    (job,) = info["jobs"]
    assert (job["name"], job["tasks"], job["state"], job["requests"]["disk"]) == ("<odd>&", 4, "hqw", 10**9)
    refused = cluster.module("gridengine_node", name="n1", complex_values={"arch": "a,slots=9"})
    assert "one word" in refused["failed_nodes"]["n1"]


def test_a_name_that_the_master_failed_to_look_up_is_waited_for_and_stops_no_other(cluster, scheduler):
    register = f"echo {cluster.lab.free_addresses()[0]} late >> /etc/hosts"
    cluster.root("head", register)
    assert not scheduler.ensure("online", "late", wait=None)["failed_nodes"]
    # At its start, the master looks up every host.
    cluster.root("head", "sed -i '/ late$/d' /etc/hosts; systemctl restart gridengine-master")
    eventually(lambda: "late" in cluster.root("head", "qconf -sel; true"))
    cluster.root("head", register)

    hurried = scheduler.ensure("drained", "late", "n1", wait=None)

    assert (hurried["changed_nodes"], list(hurried["failed_nodes"])) == (["n1"], ["late"])
    assert "remembers a failed lookup for a minute" in hurried["failed_nodes"]["late"]
    waited = scheduler.ensure("drained", "late")
    assert (waited["nodes"]["late"]["state"], waited["failed_nodes"]) == ("drained", {})


def test_a_master_that_is_down_never_reads_as_empty(cluster):
    cluster.root("head", "systemctl stop gridengine-master")
    eventually(lambda: cluster.host("head").run("qconf -sel").failed)
    assert "Start sge_qmaster" in cluster.module("gridengine_info")["msg"]

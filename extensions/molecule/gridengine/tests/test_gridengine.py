"""What only Grid Engine does."""

import pytest
from lab.cluster import eventually

SITE_QUEUE = (
    """qconf -sq all.q | sed 's/^qname.*/qname site.q/; s/^slots.*/slots 7/' > /tmp/queue && qconf -Aq /tmp/queue"""
)


ON_EACH_HOST = """#!/bin/sh
for host in $(cut -d' ' -f1 $PE_HOSTFILE); do qrsh -inherit $host touch /tmp/ran-$PE || exit; done
while [ $PE = mpi -a ! -e /tmp/mpi-may-end ]; do sleep 0.5; done
"""


def everything(cluster):
    return cluster.root("head", "qconf -sq all.q -sq site.q -shgrp @allhosts -shgrp @small -sh -ss -sel")


def put_installers_hosts_file(cluster, name):
    others = "".join(f"{host['address']} {each}\n" for each, host in cluster.lab.hosts.items() if each != name)
    cluster.put(name, "/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {name}.example.org {name}\n{others}")


@pytest.mark.builds
@pytest.mark.usefixtures("site_variables")
def test_the_hosts_start_with_the_installers_hosts_file(cluster):
    """The shared tests then build the cluster on them, with no variable set."""
    del cluster.variables["hostname_hosts_file"]
    for name in cluster.lab.hosts:
        put_installers_hosts_file(cluster, name)
        assert cluster.root(name, f"getent ahostsv4 {name}").startswith("127.0.1.1")


def test_smp_and_mpi_run_and_no_change_of_queues_or_names_ends_or_strands_a_job(cluster):
    def ran(environment):
        return [name for name in ("n1", "n2") if cluster.host(name).file(f"/tmp/ran-{environment}").exists]

    cluster.put("head", "/tmp/job.sh", ON_EACH_HOST)
    submit, cpus = "qsub -terse -o /tmp -j y", int(cluster.root("n1", "getconf _NPROCESSORS_ONLN"))
    cluster.user(f"timeout 90 {submit} -sync y -pe smp 2 /tmp/job.sh", name="head")
    assert len(ran("smp")) == 1
    running = cluster.user(f"{submit} -pe mpi {cpus + 1} /tmp/job.sh", name="head")
    eventually(lambda: ran("mpi") == ["n1", "n2"])
    held = cluster.user(f"{submit} -h -l h_rt=600 -b y true", name="head")
    queues = {"all.q": {"h_rt": 1}}
    cluster.site(variables={"gridengine_queue_settings": queues}).refused(f"Queued job {held} ", "Nothing was changed")

    # As cloud-init does at a boot.
    put_installers_hosts_file(cluster, "head")
    cluster.root("head", "systemctl restart gridengine-master")
    eventually(lambda: "access denied" in cluster.root("head", "qconf -sh 2>&1; true"))
    queues["long.q"] = {"hostlist": "@allhosts", "h_rt": "1:00:00,[@big=2:00:00]", "seq_no": 5}
    assert "restart gridengine-master" in cluster.site(variables={"gridengine_queue_settings": queues}).succeeded().text
    cluster.user(f"qrls {held}", name="head")
    eventually(lambda: cluster.user("qstat | awk 'NR > 2 {print $1, $5}'", name="head") == f"{running} r")

    for name in ("n1", "n2"):
        cluster.root(name, "touch /tmp/mpi-may-end")
    eventually(lambda: not cluster.user("qstat", name="head"))
    cluster.site("--limit=head", variables={"gridengine_queue_settings": {}}).succeeded()
    assert cluster.root("head", "qconf -sql; qconf -sq all.q | grep ^h_rt").split() == ["all.q", "h_rt", "INFINITY"]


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

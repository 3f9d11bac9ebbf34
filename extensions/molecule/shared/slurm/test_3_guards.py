"""The ways to end a job that Slurm itself accepts, each tried while one runs."""

import re

import pytest
import yaml
from lab.cluster import Run, eventually

SUBMIT = "sbatch --parsable --mem=50 --output=/dev/null"


@pytest.fixture(scope="module", name="job", autouse=True)
def running_job(cluster):
    job = cluster.start_job("-w c01")
    yield job
    cluster.site("--limit=head", variables={"cluster_allow_removals": True}).succeeded()
    cluster.finish_job(job)


def states(cluster):
    return dict(line.split() for line in cluster.root("head", "sinfo --noheader --format='%R %a'").splitlines())


@pytest.mark.each_version
def test_a_job_limit_below_the_number_of_array_tasks_is_refused(cluster, library, job):
    array = cluster.user(f"{SUBMIT} --hold --array=1-900 --wrap true")
    refusal = library.refusal(conf={"MaxJobCount": 500})
    cluster.user(f"scancel {array}")
    assert "changing MaxJobCount from its default to 500" in refusal
    assert f"end job {array}_[1-900], {job}" in refusal


@pytest.mark.each_version
@pytest.mark.parametrize(
    "asked",
    [
        {"nodes": {"c01": {"conf": {"State": "DOWN"}}}},
        {"nodes": {"c01": {"conf": {"state": "future"}}}},
        {"conf": {"DownNodes": "c[01-02] Reason=fans"}},
    ],
    ids=str,
)
def test_a_state_that_ends_a_busy_nodes_jobs_is_refused(library, job, asked):
    assert f"would end job {job}. The configuration is unchanged. Drain the node" in library.refusal(**asked)


def test_a_busy_node_gets_only_an_address_that_leads_to_the_same_machine(cluster, library, job):
    wrong, right = (cluster.lab.hosts[name]["address"] for name in ("login1", "c01"))
    assert f"to {wrong}:6818 would end job {job}" in library.refusal(nodes={"c01": {"address": wrong}})
    assert library.call("configure", {"nodes": {"c01": {"address": right}}}, dry_run=True)["changed"]


def test_a_prolog_that_a_node_lacks_is_refused_before_any_change(cluster, library):
    variables = {"slurm_conf": {"Prolog": "/etc/slurm/prolog.sh"}}
    assert "lacks /etc/slurm/prolog.sh, which Prolog names" in library.refusal(conf=variables["slurm_conf"])
    run = cluster.site(variables=variables).refused("c[01-02] lacks /etc/slurm/prolog.sh, which Prolog names")
    assert run.changed == set()
    cluster.put("c01", "/etc/slurm/prolog.sh", "#!/bin/sh\n", "755")
    cluster.site("--limit=c01", variables=variables).refused("this run has not found it on c02")


def test_a_lost_record_is_not_taken_for_a_first_build(cluster, library):
    cluster.root("head", "mv /etc/slurm/muster/record.json /root")
    refusal = library.refusal(controllers=[{"name": "head", "hostname": "head"}], nodes={"c01": {}})
    cluster.root("head", "mv /root/record.json /etc/slurm/muster")
    assert "record.json is gone" in refusal
    assert "record.json.previous" in refusal


def test_a_reinstalled_head_is_a_lost_head_and_not_a_new_cluster(cluster, job):
    kept = "/etc/slurm/muster /etc/slurm/slurm.conf /var/spool/slurmctld"
    cluster.root("head", f"systemctl stop slurmctld; for each in {kept}; do mv $each $each.away; done")
    run = cluster.site(variables={"cluster_take_over": True})
    cluster.root("head", f"for each in {kept}; do mv -T $each.away $each; done; systemctl start slurmctld")
    assert (
        run.refused("This is a lost head", f"c01 belongs to its cluster and runs job {job}", "restore").changed == set()
    )
    eventually(lambda: "is UP" in cluster.root("head", "scontrol ping; true"))


def test_a_node_of_another_cluster_is_not_taken(cluster, job):
    groups = {"slurm_controller": {"hosts": {"login1": None}}, "slurm_compute": {"hosts": {"c01": None, "c02": None}}}
    connection = yaml.safe_load(cluster.lab.inventory.read_text())["all"]["vars"]
    inventory = cluster.write({"all": {"children": groups, "vars": connection}})
    run = Run.of(["ansible-playbook", "-i", inventory, "site.yml"])
    assert run.refused("c[01-02]", f"belongs to the Slurm cluster cluster of head and runs job {job}").changed == set()


def test_an_idle_machine_does_not_take_a_busy_nodes_name(cluster, job):
    address = yaml.safe_load(cluster.lab.inventory.read_text())["all"]["vars"]["ansible_host"]
    slip = {"c01": {"ansible_host": address.replace("{{ inventory_hostname }}", "c02")}}
    run = cluster.site("--limit=c01", host_variables=slip)
    assert run.refused("this machine is not the node c01", f"would end job {job}", "ansible_host").changed == set()


@pytest.mark.each_version
def test_what_a_reservation_holds_is_neither_removed_nor_dropped(cluster, library, scheduler):
    library.configure(partitions={"spare": {"hosts": "c02"}})
    reservation = (
        "ReservationName=course StartTime=now+1days Duration=60 Users=researcher PartitionName=spare Nodes=c02"
    )
    cluster.root("head", f"scontrol create reservation {reservation}")

    removal = scheduler.ensure("absent", "c02", force=True)
    dropping = library.refusal(partitions={"spare": None})

    cluster.root("head", "scontrol delete ReservationName=course")
    assert "the reservation course holds it" in removal["failed_nodes"]["c02"]
    assert not removal["changed"]
    assert "dropping partition spare would shrink or delete the reservation course" in dropping


@pytest.mark.each_version
def test_partitions_that_a_killed_run_closed_are_named_and_then_reopened(cluster, library):
    library.configure(conf={"GresTypes": "widget"})
    assert library.call("configure", {"conf": {"GresTypes": None}}, die_after="State=INACTIVE") == {"died": True}
    assert "inactive" in states(cluster).values()
    assert "Partition batch was UP, and a run that has not finished made it INACTIVE" in library.findings()

    assert library.configure()["changed"]

    assert set(states(cluster).values()) == {"up"}
    assert library.findings() == ""


@pytest.mark.each_version
def test_a_partition_closed_by_hand_never_opens(cluster, library):
    cluster.root("head", "scontrol update PartitionName=spare State=DOWN")
    waiting = cluster.user(f"{SUBMIT} --partition=spare --wrap true")
    log = cluster.root("head", "wc -l < /var/log/slurm/slurmctld.log")

    assert library.configure(conf={"KillWait": 34})["action"] == "reconfigure"
    assert library.configure(conf={"SuspendProgram": "/bin/true"})["action"] == "restart_controller"

    assert states(cluster)["spare"] == "down"
    assert cluster.user(f"squeue --noheader --jobs={waiting} --format=%T") == "PENDING"
    # It was not closed again, as it would be had it opened.
    since = cluster.root("head", f"tail -n +{int(log) + 1} /var/log/slurm/slurmctld.log")
    assert not re.search(r"setting state_up to \d for partition spare", since)
    cluster.user(f"scancel {waiting}")


@pytest.mark.each_version
def test_a_live_edit_of_a_partition_is_reported_and_repaired_and_a_closed_one_stays_closed(cluster, library):
    cluster.root("head", "scontrol update PartitionName=spare MaxTime=5")
    assert "Partition spare runs with MaxTime=00:05:00, and slurm.conf makes that UNLIMITED" in library.findings()

    assert "MaxTime=00:05:00" in library.configure()["warnings"][0]

    assert cluster.root("head", "sinfo --noheader --partition=spare --format='%l %a'") == "infinite down"
    assert not library.configure()["changed"]


@pytest.mark.each_version
def test_a_newly_declared_state_of_a_partition_takes_effect(cluster, library):
    library.configure(partitions={"spare": {"State": "DRAIN"}})
    assert states(cluster)["spare"] == "drain"
    library.configure(partitions={"spare": {"State": None}})
    assert states(cluster)["spare"] == "up"

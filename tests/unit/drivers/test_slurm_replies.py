"""What real Slurm and slurmrestd answered in the lab. lab/record_replies.py sets the scene, and records them."""

import json
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import (
    commitments,
    limits,
    replies,
    rest_replies,
)

MEBIBYTE = 2**20


@pytest.fixture(name="folder", params=["22.05", "24.11", "26.05"])
def replies_of_one_version(request):
    return Path(__file__).with_name("replies") / f"slurm-{request.param}"


@pytest.fixture(name="rest", params=["22.05", "24.11", "26.05", "26.05/v0.0.42", "26.05/v0.0.43", "26.05/v0.0.44"])
def replies_of_one_version_of_the_api(request):
    return Path(__file__).with_name("replies") / f"slurm-{request.param}"


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_scontrol_shows_a_busy_node_and_a_drained_one(folder):
    busy, drained = replies.parse_nodes((folder / "nodes.txt").read_text())

    assert (busy.name, busy.state, busy.flags, busy.reason) == ("c01", "MIXED", (), "")
    assert (busy.cpus, busy.allocated_cpus, busy.memory_mb, busy.allocated_memory_mb) == (2, 1, 1000, 50)
    assert (busy.partitions, busy.features, busy.gres) == (("batch",), ("fast", "big"), "")
    assert busy.version.startswith(folder.name.removeprefix("slurm-"))
    assert busy.slurmd_started > 1_700_000_000
    assert busy.takes_jobs
    assert (drained.name, drained.state, drained.flags, drained.reason) == ("head", "IDLE", ("DRAIN",), "bad DIMM")
    assert drained.responding
    assert not drained.takes_jobs


def test_scontrol_shows_the_partition(folder):
    assert replies.parse_partitions((folder / "partitions.txt").read_text()) == [
        replies.Partition(
            name="batch",
            state="UP",
            default=True,
            nodes=("c01", "head"),
            cpus=4,
            max_time_seconds=12 * 3600,
            default_memory_per_cpu_mb=500,
        )
    ]


def test_scontrol_shows_the_controller_and_its_settings(folder):
    assert replies.parse_ping((folder / "ping.txt").read_text()) == [replies.ControllerHealth("head", True, True)]
    config = replies.parse_config((folder / "config.txt").read_text())
    assert (config["HASH_VAL"], config["KillWait"], config["SelectType"]) == ("Match", "30 sec", "select/cons_tres")
    assert config["SLURM_VERSION"].startswith(folder.name.removeprefix("slurm-"))


def test_scontrol_shows_the_reservation(folder):
    assert commitments.parse_reservations((folder / "reservations.txt").read_text()) == [
        commitments.Reservation("course", nodes=("c01",), accounts=("lab",))
    ]


def test_scontrol_shows_the_minutes_used_by_each_association_and_qos(folder):
    usage = commitments.parse_usage((folder / "usage.txt").read_text())
    assert usage.keys() == {
        ("account", "root", ""),
        ("account", "root", "root"),
        ("account", "lab", ""),
        ("account", "lab", "researcher"),
        ("qos", "normal", ""),
    }
    assert usage["account", "lab", ""]["cpu"] == 0
    assert usage["account", "lab", ""][commitments.WALL] < 1


def test_squeue_shows_a_running_job_a_waiting_one_and_a_held_array(folder):
    jobs = {job.id: job for job in replies.parse_jobs((folder / "jobs.txt").read_text(), "|~|")}

    assert jobs.keys() == {2, 3, 4}
    running, waiting, array = jobs[2], jobs[3], jobs[4]
    assert (running.name, running.state, running.reason, running.nodes) == ("a|b State=x", "RUNNING", "", ("c01",))
    assert (running.user, running.account, running.qos) == ("researcher", "lab", "normal")
    assert (running.cpus, running.gres, running.time_limit_seconds, running.attached_to) == (1, (), 5400, "")
    assert running.start_time >= running.submit_time
    assert (waiting.state, waiting.reason, waiting.start_time) == ("PENDING", "Dependency", None)
    assert (waiting.nodes, waiting.required_nodes) == ((), ("c01",))
    assert (array.label, array.reason) == ("4_[1,3,5,7,9]", "JobHeldUser")


def test_squeue_shows_what_each_job_is_given(folder):
    allocations = commitments.parse_allocations((folder / "allocations.txt").read_text())
    assert allocations.keys() == {2, 3, 4}
    assert allocations[2].resources == {"billing": 1, "cpu": 1, "mem": 50, "node": 1}
    assert allocations[3].used_seconds == 0


def test_sacctmgr_shows_the_limits_as_they_were_declared(folder):
    declared = {"Fairshare": "40", "MaxJobs": "7", "MaxWall": "2:00:00", "GrpTRESMins": "cpu=9000"}
    rows = [line.split("|") for line in (folder / "associations.txt").read_text().splitlines()]
    (shown,) = [dict(zip(declared, row[3:])) for row in rows if row[:2] == ["lab", ""]]

    for key, value in declared.items():
        read = limits.ASSOCIATION[key].read
        assert read(shown[key]) == read(value)
    assert limits.minutes(shown["MaxWall"]) == 120
    assert limits.amounts(shown["GrpTRESMins"]) == {"cpu": 9000}


def test_slurmrestd_shows_a_busy_node_and_a_drained_one(rest):
    busy, drained = map(rest_replies.read_node, records(rest / "rest_nodes.jsonl"))

    assert (busy.name, busy.state, busy.partitions) == ("c01", "mixed", ("batch",))
    assert (busy.cpus, busy.allocated_cpus, busy.withheld_cpus, busy.gpus) == (2, 1, 0, {})
    assert (busy.memory_bytes, busy.allocated_memory_bytes) == (1000 * MEBIBYTE, 50 * MEBIBYTE)
    assert busy.takes_jobs
    assert (drained.name, drained.state, drained.reason) == ("head", "drained", "bad DIMM")


def test_slurmrestd_shows_the_controller_and_an_open_partition(rest):
    (ping,) = records(rest / "rest_pings.jsonl")
    (partition,) = records(rest / "rest_partitions.jsonl")
    assert rest_replies.read_ping(ping) == replies.ControllerHealth("head", True, True)
    assert rest_replies.read_partition(partition) == ("batch", True)


def test_slurmrestd_shows_the_queue(rest):
    jobs = {job.name: job for job in map(rest_replies.read_job, records(rest / "rest_jobs.jsonl"))}

    assert {name: (job.job_id, job.state, job.reason, job.tasks) for name, job in jobs.items()} == {
        "failing": ("1", "failed", "", 1),
        "a|b State=x": ("2", "running", "", 1),
        "waiting": ("3", "pending", "Dependency", 1),
        "sweep": ("4", "pending", "JobHeldUser", 5),
    }
    running = jobs["a|b State=x"]
    assert (running.nodes, running.cpus, running.memory_bytes, running.end_time) == ("c01", 1, 50 * MEBIBYTE, None)
    assert (running.user, running.account, running.partition) == ("researcher", "lab", "batch")
    assert jobs["failing"].exit_code == 3
    assert jobs["waiting"].start_time is None


def test_slurmdbd_and_slurmctld_agree_on_the_jobs_that_ran(rest):
    queue = {job.job_id: job for job in map(rest_replies.read_job, records(rest / "rest_jobs.jsonl"))}
    accounted = map(rest_replies.read_accounted_job, records(rest / "rest_accounted_jobs.jsonl"))
    ran = [job for job in accounted if job.start_time]

    assert [(job.job_id, job.state) for job in ran] == [("1", "failed"), ("2", "running")]
    for job in ran:
        for field in ("key", "user", "account", "nodes", "cpus", "memory_bytes", "start_time", "end_time"):
            assert getattr(job, field) == getattr(queue[job.job_id], field), field

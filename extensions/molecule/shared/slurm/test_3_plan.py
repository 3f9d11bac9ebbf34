"""The plan as an admin meets it, while a job for two nodes and two days is queued behind a running one."""

import pytest
from lab.cluster import eventually

A_DAY = {"slurm_partitions": {"batch": {"MaxTime": "1-00:00:00"}}}
LOADS_A_FILE = """
    dofile("/etc/slurm/site.lua")
    function slurm_job_submit(job, partitions, uid) return slurm.SUCCESS end
    function slurm_job_modify(job, record, partitions, uid) return slurm.SUCCESS end
"""


@pytest.fixture(scope="module", name="queued")
def a_long_job_that_waits_its_turn(cluster, library):
    running = cluster.start_job("-w c01 --time=60")
    job = cluster.user("sbatch --parsable -J relax-7 -N2 --exclusive --mem=50 --time=2-0 -o /dev/null --wrap true")
    yield job
    cluster.user(f"scancel {job}")
    library.configure(partitions={"batch": None}, conf={"MaxJobCount": None})
    cluster.finish_job(running)


def line(job, reason):
    return f"job {job} (researcher, relax-7): would wait for good, {reason}"


def max_time(cluster):
    return cluster.root("head", "sinfo --noheader --partition=batch --format=%l")


def test_removing_a_node_that_a_queued_job_cannot_do_without_is_refused_before_the_drain(cluster, queued):
    run = cluster.playbook("remove", nodes="c02").refused("slurm_allow_stranding")
    assert f"job {queued} (researcher, relax-7): would wait for good" in run.summary
    assert run.changed == set()
    assert "DRAIN" not in cluster.node("c02")["State"]


def test_the_preview_names_the_job_beside_the_diff(cluster, queued):
    summary = cluster.site("--limit=head", "--check", "--diff", variables=A_DAY).refused().summary.splitlines()
    assert [each for each in summary if each.startswith("  +PartitionName=batch") and "MaxTime=1-00:00:00" in each]
    assert {"  Action: reconfigure", f"  {line(queued, 'PartitionTimeLimit')}"} <= set(summary)


def test_the_run_is_refused_before_any_host_changes(cluster, queued):
    run = cluster.site("--limit=c02", variables={**A_DAY, "slurm_prolog": "#!/bin/sh\necho too early\n"})
    assert run.refused(line(queued, "PartitionTimeLimit"), "slurm_allow_stranding").changed == set()
    assert max_time(cluster) == "infinite"


def test_with_the_flag_it_goes_through_and_the_job_waits_as_foreseen(cluster, queued):
    run = cluster.site("--limit=head", "-e", "slurm_allow_stranding=true", variables=A_DAY).succeeded()
    assert line(queued, "PartitionTimeLimit") in run.summary
    assert max_time(cluster) == "1-00:00:00"
    eventually(lambda: cluster.user(f"squeue --noheader --jobs={queued} --format=%r") == "PartitionTimeLimit")


def test_a_controller_that_no_longer_starts_on_its_last_good_files_is_repaired(cluster, library, queued):
    """The repair comes with a change that our own checks must hold against the queue."""
    cluster.root("head", "touch /etc/slurm/site.lua")
    library.configure(job_submit_lua=LOADS_A_FILE)
    cluster.root("head", "systemctl stop slurmctld; rm /etc/slurm/site.lua")

    library.configure(job_submit_lua="", conf={"MaxJobCount": 9000})

    assert cluster.setting("MaxJobCount") == "9000"
    assert sorted(cluster.user("squeue --noheader --format=%T").split()) == ["PENDING", "RUNNING"]

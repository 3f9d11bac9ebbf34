"""What shows that a change works, what happens if it does not or its run is killed, and the timeline of it all."""

import json

import pytest
from lab.cluster import eventually

BAD_PROLOG = {"conf": {"Prolog": "/bin/false"}}


def changes(cluster):
    return json.loads(cluster.root("head", "muster changes --format json"))


def is_at_rest(cluster):
    shown = cluster.root(
        "head", "sinfo --all --noheader --format='%R %a %E'; ls /etc/slurm/muster/unfinished.json; true"
    )
    return all(line.split()[1:] == ["up", "none"] and "muster" not in line for line in shown.splitlines())


@pytest.mark.each_version
def test_a_change_is_proven_by_a_job_and_the_timeline_has_it_without_its_secret(cluster, library):
    library.configure(conf={"KillWait": 35, "JobCompPass": "s3cret-Zq9"})

    entry = changes(cluster)[-1]
    assert (entry["ending"], entry["origin"]["user"]) == ("applied", "admin")
    assert "A tiny job ran on c0" in entry["proof"]
    assert "+JobCompPass=(hidden)\n" in entry["diff"]
    assert "+KillWait=35" in cluster.root("head", f"muster changes {entry['id']}")
    assert "Permission denied" in cluster.lab.ssh("head", "muster changes").stderr
    assert is_at_rest(cluster)


@pytest.mark.each_version
def test_a_prolog_that_fails_is_rolled_back_before_it_costs_a_queued_job_its_start(cluster, library):
    """The job waits for a higher time limit, which comes in the same change."""
    library.configure(conf={"EnforcePartLimits": "NO"}, partitions={"batch": {"hosts": "c[01-02]", "MaxTime": 5}})
    job = cluster.user("sbatch --parsable --mem=50 --output=/dev/null --time=9 --wrap true")

    refusal = library.refusal(**BAD_PROLOG, partitions={"batch": {"hosts": "c[01-02]", "MaxTime": 10}})

    assert "Prolog error" in refusal
    assert "put back and is live" in refusal
    assert is_at_rest(cluster)
    assert changes(cluster)[-1]["ending"] == "rolled back"
    cluster.root("head", f"scontrol update JobId={job} TimeLimit=1")
    eventually(lambda: cluster.root("head", f"sacct -nXP --duplicates --jobs={job} --format=State") == "COMPLETED")
    library.configure(conf={"EnforcePartLimits": "ANY"}, partitions={"batch": None})


@pytest.mark.each_version
def test_a_node_that_becomes_invalid_takes_jobs_again_after_the_rollback(cluster, library):
    assert "found c02 invalid (Low TmpDisk)" in library.refusal(nodes={"c02": {"conf": {"TmpDisk": 999999999}}})
    assert is_at_rest(cluster)


def test_a_full_cluster_is_no_failure(cluster, library):
    job = cluster.start_job("--nodes=2 --exclusive")
    library.configure(conf={"KillWait": 36})
    cluster.finish_job(job)
    assert "No node was free" in changes(cluster)[-1]["proof"]


def test_a_run_that_is_killed_is_undone_at_once(cluster, library):
    assert library.call("configure", BAD_PROLOG, die_after="reconfigure", alone=True) == {"died": True}

    eventually(lambda: is_at_rest(cluster))
    assert "false" not in cluster.root("head", "scontrol show config | grep ^Prolog")
    assert changes(cluster)[-1]["ending"] == "interrupted"


def test_after_a_power_cut_an_unproven_change_does_not_become_the_last_good_one(cluster, library):
    assert library.call("configure", BAD_PROLOG, die_after="reconfigure") == {"died": True}
    assert "before it had proven" in library.findings()

    assert "killed" in "".join(library.configure(conf={"KillWait": None})["warnings"])

    assert "/bin/false" not in cluster.root("head", "cat /etc/slurm/slurm.conf /etc/slurm/muster/record.json")
    assert is_at_rest(cluster)
    assert "Prolog error" in changes(cluster)[-2]["message"]


@pytest.mark.each_version
def test_an_edit_that_breaks_the_prolog_is_rolled_back_and_jobs_go_on_with_the_old_text(cluster):
    def run_with(command):
        return cluster.site("--limit=c01,c02", variables={"slurm_prolog": f"#!/bin/sh\n{command}\n"})

    run_with("touch /tmp/old-$SLURM_JOB_ID").succeeded()

    run_with("exit 1").refused("Prolog error", "put back and is live")

    assert is_at_rest(cluster)
    assert (changes(cluster)[-1]["ending"], changes(cluster)[-1]["names"]) == ("rolled back", ["slurm_prolog"])
    cluster.user("srun --nodes=2 --mem=50 sh -c 'ls /tmp/old-$SLURM_JOB_ID'")


@pytest.mark.each_version
def test_a_playbook_says_who_ran_it_from_which_awx_job(cluster):
    """It also puts back what the tests above have changed."""
    awx = {"awx_job_id": 812, "awx_user_name": "bob", "awx_project_revision": "3f9c"}
    cluster.site("--limit=head", f"--extra-vars={json.dumps(awx)}").succeeded()

    assert changes(cluster)[-1]["origin"] == {
        "user": "bob",
        "host": "",
        "commit": "3f9c",
        "dirty": False,
        "awx_job": "812",
    }
    assert not cluster.root("head", "grep -rl s3cret /etc/slurm/muster/changes/; true")

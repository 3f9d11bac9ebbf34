"""What a plan says beyond the shadows' queues: the usual shapes of jobs, preemption, and changed accounts."""

import pytest
from lab.cluster import eventually

pytestmark = pytest.mark.each_version

SBATCH = "cd /tmp; sbatch --parsable --output=/dev/null --partition=usual"
SCRIPT = "/tmp/gives-no-time.sh"


def lab_account(**settings):
    return {"qos": ["spare"], "accounts": {"lab": {"users": ["researcher"], "QOS": ["normal", "spare"], **settings}}}


@pytest.fixture(scope="module", autouse=True)
def a_partition_and_an_account_whose_limits_are_enforced(cluster, library):
    cluster.put(cluster.login, SCRIPT, "#!/bin/sh\ntrue\n", "755")
    assert "refused" not in library.accounts(**lab_account())
    usual = {"hosts": "c01", "MaxTime": "12:00:00", "DefMemPerCPU": 90}
    library.configure(conf={"AccountingStorageEnforce": ["safe", "qos"]}, partitions={"usual": usual})
    yield
    cluster.root("head", "scancel --partition=usual")
    eventually(lambda: not cluster.root("head", "squeue --noheader --partition=usual"))
    library.configure(conf={"AccountingStorageEnforce": None}, partitions={"usual": None})
    assert "refused" not in library.accounts()


def plan_of(library, **options):
    result = library.call("configure", options, dry_run=True)
    assert "refused" not in result, result["refused"]
    return result["plan"]


def await_record(cluster, job, state):
    eventually(lambda: cluster.root("head", f"sacct -nXP --jobs={job} --format=State") == state)


def test_the_shapes_that_would_be_rejected_are_counted_and_no_job_is_blamed_for_its_defaults(cluster, library):
    long_job = f"{SBATCH} --account=lab --time=11:00:00 {SCRIPT}"
    jobs = cluster.user(f"{long_job}; {long_job}; {SBATCH} {SCRIPT}; {SBATCH} --mem=70 --time=5 {SCRIPT}").split()
    for job in jobs:
        await_record(cluster, job, "COMPLETED")

    lower = {"MaxTime": "1:00:00", "DefMemPerCPU": None, "DefMemPerNode": 40, "MaxMemPerNode": 60}
    shapes = plan_of(library, partitions={"usual": lower})["shapes"]

    assert [(each["options"], each["jobs"], each["users"]) for each in shapes] == [
        ("--partition=usual --account=lab --time=11:00:00", 2, 1),
        ("--partition=usual --account=lab --time=00:05:00 --mem=70M", 1, 1),
    ]
    assert "time limit" in shapes[0]["reason"]


def test_declared_preemption_names_the_jobs_that_it_exposes_and_is_not_refused(cluster, library):
    job = cluster.start_job("--partition=usual --job-name=relax")
    conf = {"PreemptType": "preempt/partition_prio", "PreemptMode": "CANCEL"}

    assert plan_of(library, conf=conf, partitions={"batch": {"PriorityTier": 5}})["jobs"] == [
        {
            "label": job,
            "user": "researcher",
            "name": "relax",
            "fate": "exposed",
            "reason": "CANCEL by the partition batch",
        }
    ]
    cluster.finish_job(job)


def test_a_lower_limit_of_an_account_is_refused_for_just_the_jobs_that_slurm_then_holds_back(cluster, library):
    library.accounts(**lab_account(MaxWall="10:00:00"))
    asked = ("--time=10:00:00", "--time=5 --qos=spare", "--time=5 --mem=200", "--time=5", "")
    submit = "; ".join(f"{SBATCH} --hold {options} {SCRIPT}" for options in asked)
    *stranded, short, timeless = cluster.user(submit).split()
    await_record(cluster, timeless, "PENDING")
    tree = lab_account(MaxWall="1:00:00", QOS="normal", MaxTRES={"mem": "100M"})

    refused = library.accounts(**tree)

    assert {job["label"]: job["reason"] for job in refused["plan"]["jobs"]} == {
        stranded[0]: "MaxWall=01:00:00 of the account lab",
        stranded[1]: "researcher is not granted the QOS spare",
        stranded[2]: "MaxTRESPerJob=mem=100 of the account lab",
    }
    assert "slurm_allow_stranding" in refused["refused"]
    assert not library.accounts(**lab_account(MaxWall="10:00:00"))["changed"]

    allowed = library.call("accounts", {"tree": tree, "prune": False, "allow_stranding": True})

    assert allowed["plan"]["jobs"] == refused["plan"]["jobs"]
    cluster.user(f"scontrol release {','.join([*stranded, short, timeless])}")
    for job in (short, timeless):
        await_record(cluster, job, "COMPLETED")
    reasons = f"squeue --noheader --sort=i --jobs={','.join(stranded)} --format=%r"
    held_back = ["AssocMaxWallDurationPerJobLimit", "InvalidQOS", "AssocMaxMemPerJob"]
    eventually(lambda: cluster.user(reasons).split() == held_back)

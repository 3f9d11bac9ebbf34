"""Which queued jobs a change of accounts leaves unable to start. The scenario slurm has Slurm's own verdicts."""

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_limits import Policy
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_tree import declared_tree

JOB = Job(7, "7", user="ann", account="lab", qos="normal", partitions=("batch",), state="PENDING")
TWO_NODES = {"cpu": 8, "mem": 4096, "node": 2, "gres/gpu": 2}


def why(*, top="", lab="", ann="", normal="", shared="", enforce="safe,qos", job=JOB, spent=None, **partition):
    """About a job of two hours. The partition batch has the QOS `shared`."""
    text = f"""
        qos: {{normal: {{{normal}}}, shared: {{{shared}}}}}
        accounts: {{top: {{accounts: {{lab: {{users: {{ann: {{{ann}}}}}, {lab}}}}}, {top}}}}}
    """
    partitions = {"batch": {"qos": "shared", **partition}, "other": {}}
    policy = Policy(declared_tree(yaml.safe_load(text), "it"), enforce, partitions, spent or {})
    return policy.why_never(job, 120, TWO_NODES)


@pytest.mark.parametrize(
    ("too_low", "just_enough"),
    [
        ("MaxWall: '1:59:00'", "MaxWall: '2:00:00'"),
        ("MaxTRESPerJob: cpu=7", "MaxTRESPerJob: cpu=8"),
        ("MaxTRESPerJob: mem=3G", "MaxTRESPerJob: mem=4G"),
        ("MaxTRESPerNode: gres/gpu=0", "MaxTRESPerNode: gres/gpu=1"),
        ("MaxTRESMinsPerJob: cpu=959", "MaxTRESMinsPerJob: cpu=960"),
        ("GrpTRES: node=1", "GrpTRES: node=2"),
        ("GrpTRESRunMins: cpu=959", "GrpTRESRunMins: cpu=960"),
        ("GrpTRESMins: cpu=959", "GrpTRESMins: cpu=960"),
        ("GrpWall: '1:00:00'", "GrpWall: '2:00:00'"),
        ("GrpJobs: 0", "GrpJobs: 1"),
    ],
)
@pytest.mark.parametrize("level", ["top", "lab", "ann", "normal", "shared"])
def test_a_limit_below_what_the_job_alone_needs_strands_it(level, too_low, just_enough):
    assert why(**{level: too_low}).startswith(too_low.partition(":")[0])
    assert why(**{level: just_enough}) == ""


@pytest.mark.parametrize(
    ("declared", "reason"),
    [
        ({"ann": "MaxJobs: 0"}, "MaxJobs=0 of ann in lab"),
        ({"normal": "MinTRESPerJob: cpu=9"}, "MinTRESPerJob=cpu=9 of the QOS normal"),
        ({"normal": "MaxTRESPerUser: cpu=4"}, "MaxTRESPerUser=cpu=4 of the QOS normal"),
        ({"top": "QOS: shared"}, "ann is not granted the QOS normal"),
        ({"maxtime": "1:00:00", "enforce": ""}, "the QOS normal lacks the flag PartitionTimeLimit"),
        ({"top": "GrpTRES: cpu=4", "ann": "GrpTRES: cpu=99"}, "GrpTRES=cpu=4 of the account top"),
        ({"shared": "MaxWall: '60'", "normal": "MaxWall: '999'"}, "MaxWall=01:00:00 of the QOS shared"),
        ({"top": "MaxTRES: cpu=4", "ann": "MaxTRES: node=9"}, "MaxTRESPerJob=cpu=4 of the account top"),
        (
            {"lab": "GrpTRESMins: cpu=5000", "spent": {("account", "lab", ""): {"cpu": 4500}}},
            "GrpTRESMins=cpu=5000 of the account lab",
        ),
    ],
)
def test_the_reason_names_the_limit_and_whose_it_is(declared, reason):
    assert why(**declared) == reason


@pytest.mark.parametrize(
    "declared",
    [
        {"top": "MaxWall: '60'", "ann": "MaxWall: '999'"},
        {"ann": "MaxWall: '60'", "normal": "MaxWall: '999'"},
        {"ann": "MaxJobs: 0", "normal": "MaxJobsPerUser: 1"},
        {"shared": "MaxWall: '60'", "normal": "MaxWall: '999', Flags: OverPartQOS"},
        {"shared": "MaxWall: '60'", "job": Job(**{**vars(JOB), "partitions": ("batch", "other")})},
        {"maxtime": "1:00:00", "normal": "Flags: PartitionTimeLimit"},
        {"ann": "MaxSubmitJobs: 0, MaxJobsAccrue: 0"},
        {"ann": "GrpTRES: license/x=0"},
        {"ann": "MaxWall: '60'", "enforce": "associations"},
        {"ann": "QOS: shared", "enforce": "safe"},
        {"ann": "GrpTRESMins: cpu=10", "enforce": "limits"},
    ],
)
def test_a_limit_that_is_overridden_or_not_enforced_or_only_for_new_jobs_strands_nothing(declared):
    assert why(**declared) == ""

"""Accounts under running jobs: what was granted is taken back, and nothing else is."""

import pytest
from lab.cluster import eventually

SUBMIT = "sbatch --parsable --mem=50 --output=/dev/null --wrap true"
LAB = {"users": ["researcher"]}


@pytest.fixture(scope="module", autouse=True)
def cluster_that_enforces_limits(library):
    assert library.accounts(accounts={"lab": LAB})["changed"]
    library.configure(conf={"AccountingStorageEnforce": ["associations", "limits"]})
    yield
    library.configure(conf={"AccountingStorageEnforce": None})
    assert "refused" not in library.accounts()


def shown(cluster, selection, fields):
    return cluster.root("head", f"sacctmgr -nP show association WOPLimits {selection} format={fields}")


def can_submit(cluster, user, account):
    return "to start at" in cluster.root(
        "head", f"cd /tmp; runuser -u {user} -- {SUBMIT} --test-only -A {account} 2>&1; true"
    )


@pytest.mark.each_version
def test_a_budget_that_a_running_job_can_reach_is_refused(cluster, library):
    job = cluster.start_job("-w c01 -A lab --time=60")
    for limit in ({"MaxTRESMinsPerJob": {"cpu": 1}}, {"GrpTRESMins": {"cpu": 30}}):
        refusal = library.accounts(accounts={"lab": LAB | limit})["refused"]
        assert f"would end job {job}, at the {next(iter(limit))} of the account lab" in refusal
    assert (
        "at the GrpWall of the QOS normal"
        in library.accounts(qos={"normal": {"GrpWall": 5}}, accounts={"lab": LAB})["refused"]
    )
    assert library.accounts(accounts={"lab": LAB | {"GrpTRESMins": {"cpu": 100000}}})["changed"]

    cluster.root("head", "sacctmgr -i add qos tight set MaxTRESMinsPerJob=cpu=1")
    assert f"QOS of partition batch would end job {job}" in library.refusal(partitions={"batch": {"QOS": "tight"}})
    cluster.finish_job(job)


def test_limits_set_by_hand_stay_and_those_that_were_declared_go(cluster, library):
    library.accounts(accounts={"lab": LAB | {"MaxJobs": 7, "GrpTRES": {"cpu": 90}}})
    cluster.root("head", "sacctmgr -i modify account lab set Fairshare=40 GrpTRES=node=9")
    cluster.root("head", "sacctmgr -i modify user researcher set MaxJobs=50 QOS=normal,tight")

    library.accounts(accounts={"lab": LAB})

    assert shown(cluster, "account=lab", "user,fairshare,maxjobs,grptres,qos").split() == [
        "|40||node=9|",
        "researcher|1|50||normal,tight",
    ]
    assert not library.accounts(accounts={"lab": LAB})["changed"]


@pytest.mark.each_version
def test_a_user_who_is_taken_out_cannot_submit_and_keeps_their_jobs(cluster, library):
    running = cluster.start_job("-w c01 -A lab")
    queued = cluster.user(f"{SUBMIT} -A lab --dependency=afterok:{running}")
    assert "modify user where name=researcher" in library.findings(accounts={"lab": None})

    assert "researcher in lab still has jobs" in library.accounts(accounts={"lab": None})["warnings"][0]

    eventually(lambda: not can_submit(cluster, "researcher", "lab"), 10)
    cluster.finish_job(running)
    eventually(lambda: cluster.root("head", f"sacct -nXP --jobs={queued} --format=State") == "COMPLETED")
    eventually(lambda: not cluster.root("head", "squeue --noheader"))
    library.accounts(accounts={"lab": None})
    assert shown(cluster, "user=researcher", "account") == ""


@pytest.mark.each_version
def test_pruning_is_refused_first_for_the_jobs_of_a_user_who_no_longer_resolves(cluster, library):
    cluster.root("head", "useradd --uid 4321 leaver")
    library.accounts(accounts={"lab": {"users": ["leaver", "researcher"]}})
    eventually(lambda: can_submit(cluster, "leaver", "lab"), 10)
    cluster.root("head", f"cd /tmp; runuser -u leaver -- {SUBMIT} --hold && userdel leaver")

    for dry_run in (True, False):
        refusal = library.accounts(prune=True, dry_run=dry_run, accounts=["lab"])["refused"]
        assert "pruning leaver from lab would strand job" in refusal

    assert shown(cluster, "user=researcher", "account") == "lab"
    cluster.root("head", "scancel --account=lab")


@pytest.mark.each_version
def test_a_name_with_capitals_can_submit_and_an_unknown_one_is_reported(cluster, library):
    cluster.root("head", "useradd --uid 4322 JSmith; sacctmgr -i add user jsmith Account=lab")
    tree = {"accounts": {"lab": {"users": ["JSmith", "nobdy"]}}}
    assert "PreserveCaseUser" in library.accounts(**tree)["refused"]
    variables = {"slurm_accounts": tree, "slurm_conf": {"AccountingStorageEnforce": ["associations", "limits"]}}

    run = cluster.site("--limit=head,login1", variables=variables).succeeded()

    assert "knows no user nobdy" in run.text
    assert "knows no user nobdy" in library.findings(**tree)
    eventually(lambda: can_submit(cluster, "JSmith", "lab"), 10)

"""A busy cluster that an earlier release built goes on under this tree."""

import re
import subprocess
from dataclasses import dataclass

import pytest
from lab.cluster import Run, eventually
from lab.fleet import running_azure
from lab.hosts import CHECKOUT
from lab.monitor import Monitor

RELEASE = "346cca7"
VARIABLES = {
    "telemetry_interval": 2,
    "slurm_conf": {"MaxJobCount": 4321},
    "slurm_partitions": {"batch": {"groups": ["slurm_compute"], "MaxTime": "1-00:00:00"}},
    "slurm_accounts": {
        "qos": {"capped": {"MaxJobsPerUser": 50}},
        "accounts": {"lab": {"users": ["researcher"], "Fairshare": 40, "MaxJobs": 7}},
    },
}
SUBMIT = "sbatch --parsable --mem=50 --output=/dev/null"
LIMITS = "sacctmgr -nP show association WOPLimits format=account,user,fairshare,maxjobs"


@dataclass
class Inherited:
    """What the earlier release left behind."""

    finished_job: str
    running_job: str
    queued_job: str
    backup: str
    secrets: list
    limits: str


@pytest.fixture(scope="module", name="release")
def tree_of_the_release(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, capture_output=True, check=False)
    if archive.returncode:
        pytest.fail(
            f"This scenario needs commit {RELEASE}, and git said: {archive.stderr.decode().strip()}. "
            "Run it in a clone with the whole history. `git fetch --unshallow` completes a shallow one.",
            pytrace=False,
        )
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module", name="monitor")
def telemetry_host(cluster):
    return Monitor(cluster, "watch")


@pytest.fixture(scope="module", name="fleet")
def autoscaled_nodes(cluster):
    with running_azure(cluster, {"slurm": ("head", "image")}) as azure:
        fleet = azure.fleets["slurm"]
        del fleet.cloud.arrays["htc"]["Configuration"]["slurm"]["default_partition"]
        cluster.variables |= {"autoscale_url": fleet.url, "autoscale_cluster": "slurm"}
        yield fleet


@pytest.fixture(scope="module", name="old")
def busy_cluster_of_the_release(cluster, release, monitor, fleet):
    # A collection that the user has installed must not take the release's place.
    with_release = {"cwd": release, "ANSIBLE_COLLECTIONS_PATH": str(release / "collections")}
    cluster.login = "head"
    cluster.variables |= VARIABLES
    Run.of(["ansible-playbook", *cluster.inventory(), "site.yml"], **with_release).succeeded()
    fleet.image = cluster.lab.capture("image")

    finished = cluster.start_job("-w c02 -J finished")
    eventually(lambda: monitor.history("node c02 --at now"))
    cluster.finish_job(finished)
    eventually(lambda: monitor.history(f"job {finished}")[0]["state"] == "completed")
    running = cluster.start_job("-w c01")
    queued = cluster.user(f"{SUBMIT} -w c01 --dependency=afterok:{running} --wrap true")
    eventually(lambda: monitor.history("node c01 --at now"))

    Run.of(cluster.command("drain", nodes="c02", reason="firmware"), **with_release).succeeded()
    saved = Run.of(cluster.command("backup"), **with_release).succeeded()
    backup = re.search(r"msg: (\d{8}T\d{6}Z)", saved.output)[1]
    return Inherited(finished, running, queued, backup, cluster.secrets(), cluster.root("head", LIMITS))


def assert_both_jobs_are_untouched(cluster, old):
    jobs = f"{old.running_job},{old.queued_job}"
    shown = cluster.user(f"squeue --noheader --sort=i --jobs={jobs} --Format=State,RestartCnt")
    assert shown.split() == ["RUNNING", "0", "PENDING", "0"]


def test_site_yml_ends_no_job_and_keeps_the_keys_the_settings_the_accounts_and_the_drain(cluster, old):
    cluster.site().succeeded()

    assert_both_jobs_are_untouched(cluster, old)
    assert cluster.secrets() == old.secrets
    assert cluster.setting("MaxJobCount") == "4321"
    assert cluster.root("head", LIMITS) == old.limits
    assert cluster.node("c02")["Reason"] == "muster: firmware"


@pytest.mark.usefixtures("old")
def test_it_has_taken_the_new_defaults(cluster, monitor):
    defaults = {key: cluster.setting(key) for key in ("AccountingStorageEnforce", "EnforcePartLimits")}
    assert defaults == {"AccountingStorageEnforce": "associations,limits,safe", "EnforcePartLimits": "ANY"}
    assert int(cluster.node("c01")["TmpDisk"]) > 0
    monitor.comes_to(dict.fromkeys(["", "head", "c01", "c02", "watch"], 1), "up", "node")


@pytest.mark.usefixtures("old")
def test_a_rerun_changes_nothing(cluster):
    started = cluster.start_times()
    assert cluster.site().succeeded().changed == set()
    assert cluster.start_times() == started


@pytest.mark.usefixtures("old")
def test_the_old_drain_is_lifted_and_doctor_then_finds_nothing(cluster):
    cluster.playbook("resume", nodes="c02").succeeded()
    assert "Nothing is wrong." in cluster.playbook("doctor").succeeded().text


@pytest.mark.usefixtures("old")
def test_a_vm_from_the_releases_image_joins_and_runs_a_job(cluster, fleet):
    job = cluster.user(f"{SUBMIT} --partition=htc --wrap true")
    eventually(lambda: cluster.user(f"sacct -nXP --jobs={job} --format=State") == "COMPLETED", 240)
    eventually(lambda: not fleet.vms, 120)
    assert fleet.booted == 1


def test_the_history_has_the_old_jobs_and_takes_new_ones(cluster, old, monitor):
    (finished,) = monitor.history(f"job {old.finished_job}")
    # Samples come from the collector alone, so slurmdbd cannot have filled this in again.
    assert (finished["node"], finished["state"], finished["samples"] > 0) == ("c02", "completed", True)
    assert [row["job"] for row in eventually(lambda: monitor.history("node c01 --at now"))] == [old.running_job]

    new = cluster.start_job("-w c02")
    eventually(lambda: new in [row["job"] for row in monitor.history("node c02 --at now")])
    cluster.finish_job(new)


def test_the_old_backup_restores_under_the_running_job(cluster, old):
    cluster.root("head", "sacctmgr --immediate add account mistake")

    cluster.playbook("restore", backup=old.backup, force=True).succeeded()

    assert cluster.root("head", LIMITS) == old.limits
    assert_both_jobs_are_untouched(cluster, old)


def test_a_limit_that_the_release_set_goes_once_it_is_no_longer_declared(cluster, old):
    assert "lab||40|7" in old.limits.split()
    accounts = {**VARIABLES["slurm_accounts"], "accounts": {"lab": {"users": ["researcher"], "Fairshare": 40}}}
    cluster.site("--limit=head", variables={"slurm_accounts": accounts}).succeeded()
    assert "lab||40|" in cluster.root("head", LIMITS).split()


def test_both_jobs_complete(cluster, old):
    cluster.finish_job(old.running_job)
    eventually(lambda: cluster.user(f"sacct -nXP --jobs={old.queued_job} --format=State") == "COMPLETED")

"""The head is lost with its database and its backups. Only the copies on the telemetry host are left."""

import re
import shlex
from types import SimpleNamespace

import pytest
from lab.cluster import Run, eventually
from lab.hosts import CHECKOUT
from lab.monitor import Monitor

COPIES = "/var/backups/muster-copies"


def bring_the_copies_as_the_manual_says(cluster):
    (line,) = re.findall(rf"(?m)^ssh db .*{COPIES}.*", (CHECKOUT / "docs/day-two.md").read_text())
    ssh = f"ssh -F {shlex.quote(str(cluster.lab.ssh_config))} admin@"
    line = line.replace("ssh db", f"{ssh}watch").replace("ssh head", f"{ssh}head")
    Run.of(["bash", "-o", "pipefail", "-c", line]).succeeded()


@pytest.fixture(scope="module", name="before")
def a_busy_cluster_whose_head_is_then_restored(cluster):
    cluster.login = "head"
    cluster.variables |= {"telemetry_interval": 2, "slurm_node_conf": {"CPUs": 2}}
    cluster.site().succeeded()
    ended = cluster.start_job()
    cluster.finish_job(ended)
    before = SimpleNamespace(
        ended=ended,
        running=cluster.start_job(),
        waiting=cluster.user("sbatch --parsable --begin=now+1day --output=/dev/null --wrap true"),
        munge_key=cluster.root("head", "sha256sum /etc/munge/munge.key"),
        authority=cluster.root("head", "cat /etc/muster/tls/authority.crt"),
    )
    cluster.root("head", "sacctmgr --immediate add account by-hand && muster backup now")

    cluster.lab.reinstall("trixie", "head")
    bring_the_copies_as_the_manual_says(cluster)
    cluster.playbook("restore").succeeded()
    cluster.site().succeeded()
    return before


def test_the_running_job_completes_and_the_waiting_one_is_held(cluster, before):
    cluster.finish_job(before.running)
    assert cluster.user("squeue --noheader --format='%i %r'") == f"{before.waiting} JobHeldUser"
    assert int(cluster.user("srun --mem=50 printenv SLURM_JOB_ID")) > int(before.waiting)


def test_the_database_the_key_and_the_authority_are_the_old_ones(cluster, before):
    assert "by-hand" in cluster.root("head", "sacctmgr -nP show account format=Account").split()
    assert cluster.root("head", f"sacct -nXP --jobs={before.ended} --format=State") == "COMPLETED"
    assert cluster.root("head", "sha256sum /etc/munge/munge.key") == before.munge_key
    assert cluster.root("head", "cat /etc/muster/tls/authority.crt") == before.authority


@pytest.mark.usefixtures("before")
def test_the_new_head_is_watched_and_its_backups_are_copied(cluster):
    job = cluster.start_job()
    eventually(lambda: job in [row["job"] for row in Monitor(cluster, "watch").history("node c01 --at now")])
    cluster.finish_job(job)
    earlier = set(cluster.root("watch", f"ls {COPIES}").split())
    cluster.root("head", "muster backup now")
    assert set(cluster.root("watch", f"ls {COPIES}").split()) > earlier
    cluster.playbook("doctor").succeeded()

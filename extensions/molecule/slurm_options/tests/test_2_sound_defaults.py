"""What works, and what is refused, with no more than partitions and accounts declared."""

import re

import pytest
import yaml
from lab.cluster import eventually
from lab.hosts import CHECKOUT

SUBMIT = "sbatch --parsable --mem=50 --output=/dev/null"
OTHER_ACCOUNTS = {
    "large": {"Fairshare": 900, "users": "lara"},
    "small": {"Fairshare": 10, "users": "sam"},
    40213: {"MaxJobs": 1, "MaxWall": "UNLIMITED", "GrpTRES": {"mem": "64GB"}, "users": "researcher"},
}


def from_the_manual(variable):
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (CHECKOUT / "docs/slurm.md").read_text())
    return next(yaml.safe_load(block.replace("node[001-002]", "head")) for block in blocks if f"{variable}:" in block)


def run_as(cluster, user, command):
    return cluster.host("head").run(f"cd /tmp; runuser -u {user} -- {command}")


def submit(cluster, user, options):
    done = run_as(cluster, user, f"{SUBMIT} {options}")
    assert done.succeeded, done.stderr
    return done.stdout.strip()


def shown(cluster, job, field):
    return cluster.root("head", f"squeue --noheader --states=all --jobs={job} --Format={field}:40").strip()


@pytest.fixture(scope="module", autouse=True)
def people(cluster):
    cluster.login = "head"
    cluster.root("head", "for name in alice bob lara sam; do useradd $name; done")


def test_enforcing_is_refused_while_someone_who_uses_the_cluster_has_no_account(cluster):
    run = cluster.site(variables=from_the_manual("slurm_accounts"))
    assert run.refused("would shut out researcher").changed == set()


def test_the_manuals_accounts_come_into_force_under_a_running_job_and_a_password_is_never_shown(cluster):
    job = cluster.start_job()
    queued = submit(cluster, "researcher", f"--dependency=afterok:{job} --time=5 --wrap true")
    cluster.variables |= from_the_manual("slurm_partitions") | from_the_manual("slurm_accounts")
    cluster.variables["slurm_accounts"]["accounts"] |= OTHER_ACCOUNTS
    secret = {"slurm_conf": {"JobCompPass": "{{ vault_pass }}"}, "vault_pass": "hush-hush"}

    run = cluster.site("--diff", "-vvv", variables=secret).succeeded()

    assert ("+JobCompPass=(hidden)" in run.output, "hush-hush" in run.output) == (True, False)
    assert "does nothing" not in run.text
    assert cluster.setting("AccountingStorageEnforce") == "associations,limits,qos,safe"
    assert f"EnforcePartLimits is off, since it would strand each job that has no account: {job}, {queued}" in run.text
    assert cluster.site(variables=secret).succeeded().changed == set()
    cluster.finish_job(job)
    eventually(lambda: shown(cluster, queued, "State") == "COMPLETED")
    assert "EnforcePartLimits" in cluster.site(variables=secret).succeeded().summary


def test_the_long_qos_outlasts_the_partition_for_those_who_were_granted_it(cluster):
    job = submit(cluster, "bob", "--qos=long --time=10-0 --wrap true")
    eventually(lambda: shown(cluster, job, "State") == "COMPLETED")
    assert "Invalid qos" in run_as(cluster, "sam", f"{SUBMIT} --qos=long --wrap true").stderr


def test_a_job_that_no_partition_can_ever_run_is_refused_at_submission(cluster):
    assert "time limit is invalid" in run_as(cluster, "bob", f"{SUBMIT} --time=10-0 --wrap true").stderr
    job = submit(cluster, "bob", "--partition=batch,debug --time=10-0 --wrap true")
    eventually(lambda: shown(cluster, job, "State") == "COMPLETED")


def test_an_account_with_max_jobs_1_runs_one_at_a_time(cluster):
    first, second = cluster.start_job(), submit(cluster, "researcher", "--wrap true")
    eventually(lambda: shown(cluster, second, "Reason") == "AssocMaxJobsLimit")
    cluster.finish_job(first)
    eventually(lambda: shown(cluster, second, "State") == "COMPLETED")


def test_the_account_with_the_larger_share_goes_first(cluster):
    """Shares count against use, so both have used the cluster."""
    for user in ("lara", "sam"):
        assert run_as(cluster, user, "srun --mem=50 sleep 2").succeeded
    # Slurm works shares out every five minutes, and at a start.
    cluster.root("head", "scontrol reconfigure")
    blocking = cluster.start_job("--exclusive")
    jobs = {user: submit(cluster, user, "--exclusive --wrap 'sleep 600'") for user in ("sam", "lara")}

    cluster.finish_job(blocking)

    eventually(lambda: "RUNNING" in [shown(cluster, job, "State") for job in jobs.values()])
    assert {user: shown(cluster, job, "State") for user, job in jobs.items()} == {"sam": "PENDING", "lara": "RUNNING"}
    cluster.root("head", f"scancel {' '.join(jobs.values())}")


def test_a_job_gets_the_scratch_space_that_a_node_has_and_no_more(cluster):
    assert cluster.user("srun --mem=50 --tmp=100 hostname") == "head"
    assert "Temporary disk" in run_as(cluster, "bob", f"{SUBMIT} --tmp=900T --wrap true").stderr


def test_a_job_sends_mail_whatever_it_is_called(cluster):
    cluster.root("head", "apt-get install -qq --no-install-recommends python3-aiosmtpd")
    cluster.root("head", "systemd-run --unit=smtp python3 -um aiosmtpd --nosetuid --listen 127.0.0.1:25")
    eventually(lambda: cluster.host("head").socket("tcp://127.0.0.1:25").is_listening)

    job = submit(cluster, "bob", "--mail-type=END --mail-user=bob@example.org -J 'x\nBcc: eve@example.org' --wrap true")

    mail = eventually(lambda: cluster.root("head", "journalctl -u smtp -o cat | grep -B40 'END MESSAGE'; true"))
    assert all(words in mail for words in (f"Subject: Slurm Job_id={job} ", "To: bob@example.org", "State: COMPLETED"))
    assert "\nBcc:" not in mail
    assert all(words in mail for words in ("It ended with no error.", "\nMemory ", "#SBATCH --time"))


def test_a_users_token_is_short(cluster):
    assert cluster.user("scontrol token lifespan=28800").startswith("SLURM_JWT=")
    for lifespan in (28801, "infinite"):
        assert "SLURM_JWT" not in run_as(cluster, "bob", f"scontrol token lifespan={lifespan}").stdout


def test_nginx_serves_only_our_port(cluster):
    sockets = [line.split() for line in cluster.root("head", "ss -Hltne").splitlines()]
    owner = f"uid:{cluster.host('head').user('muster-tls').uid}"
    assert [fields[3] for fields in sockets if owner in fields or fields[3].endswith(":80")] == ["0.0.0.0:6820"]
    assert not cluster.host("head").service("nginx").is_enabled


def test_a_log_in_a_folder_that_a_group_can_write_is_rotated(cluster):
    cluster.root("head", "chgrp adm /var/log/slurm; chmod g+w /var/log/slurm; logrotate -f /etc/logrotate.d/slurmctld")
    assert cluster.host("head").file("/var/log/slurm/slurmctld.log.1").exists

"""The history on PostgreSQL, through every kind of outage."""

import re
import time

import pytest
from lab.cluster import eventually

PASSWORD = "p4ss-of-the-history"
PARTS = dict.fromkeys(("scheduler", "spool", "database", "accounting"), 1)


def sql(monitor, query):
    return monitor.root(f'cd /; runuser -u postgres -- psql -At history -c "{query}"').splitlines()


def short_job(cluster):
    return cluster.user("sbatch --parsable --wait --mem=50 --output=/dev/null -w c01 --wrap true")


def spooled_samples(monitor):
    """The times of the samples that wait for the database."""
    return re.findall(r'"time": (\d+)', monitor.root("zcat /var/lib/muster-telemetry/slurm/spool/*.json.gz"))


def kill_the_collector(monitor):
    """Returns once systemd has started another, and that has taken a sample."""
    monitor.root("systemctl kill --signal=KILL --kill-who=main muster-collect-slurm")
    before = len(spooled_samples(monitor))
    eventually(lambda: len(spooled_samples(monitor)) > before)


def is_well(monitor):
    monitor.comes_to(PARTS, "muster_collector_up and on() muster_collector_data_age_seconds < 4", "part")


def test_a_database_that_refuses_fails_the_run_with_its_words_and_no_password(cluster, monitor):
    monitor.root("systemctl start postgresql")
    cluster.variables["telemetry_database_url"] = f"postgresql://muster:{PASSWORD}@127.0.0.1/history"
    run = cluster.site("--limit", "watch", "-vvv", "--diff").refused("fails at: database", "authentication failed")
    assert PASSWORD not in run.output + monitor.root("journalctl --no-pager --all; ps axww")

    create = f"-c \"CREATE USER muster PASSWORD '{PASSWORD}'\" -c 'CREATE DATABASE history OWNER muster'"
    monitor.root(f"cd /; runuser -u postgres -- psql {create}")
    is_well(monitor)
    secret = cluster.host("watch").file("/etc/muster/telemetry/database_url")
    assert (secret.user, secret.mode) == ("muster-telemetry", 0o600)


def test_the_history_names_a_nodes_jobs_on_postgresql(cluster, monitor):
    job = cluster.start_job("-w c02")
    assert [row["job"] for row in eventually(lambda: monitor.history("node c02 --at now"))] == [job]
    cluster.finish_job(job)
    eventually(lambda: monitor.history(f"job {job}")[0]["state"] == "completed")
    assert monitor.history("usage --by partition")[0]["cpu_hours"] > 0
    assert "</html>" in monitor.root("muster report")


def test_a_history_of_schema_1_is_upgraded_in_place_on_postgresql(monitor):
    monitor.root("systemctl stop muster-collect-slurm")
    sql(monitor, "DROP TABLE muster_job_suspensions, muster_accounted; UPDATE muster_schema SET version = 1")
    samples = sql(monitor, "SELECT * FROM muster_node_samples")
    assert monitor.history("usage")
    monitor.root("systemctl start muster-collect-slurm")
    eventually(lambda: sql(monitor, "SELECT version FROM muster_schema") == ["2"])
    eventually(lambda: sql(monitor, "SELECT 1 FROM muster_job_suspensions"))
    assert set(samples) <= set(sql(monitor, "SELECT * FROM muster_node_samples"))


def test_a_token_is_renewed_before_it_expires_and_after_a_new_key(cluster, monitor):
    expiry, now = "muster_collector_token_expiry_timestamp_seconds", time.time()
    # The collector has just been restarted, and Prometheus may have no scrape of the new one yet.
    eventually(lambda: monitor.figures(f"timestamp({expiry})").get("", 0) > now)
    first, errors = monitor.figures(expiry)[""], monitor.figures("muster_collector_errors_total", "part")
    eventually(lambda: time.time() > first + 4)
    assert monitor.figures(expiry)[""] > first
    assert monitor.figures("muster_collector_errors_total", "part") == errors

    token = cluster.root("head", "scontrol token")
    cluster.playbook("rotate_keys", "--limit", "head", rotate="jwt").succeeded()
    for client in ("scontrol show nodes", "sacct"):
        assert cluster.host("head").run(f"{token} {client}").failed
    is_well(monitor)


@pytest.mark.parametrize("daemon", ["slurmrestd", "slurmctld"])
def test_a_daemon_that_is_down_shows_and_never_reads_as_an_empty_cluster(cluster, monitor, daemon):
    gaps = len(sql(monitor, "SELECT 1 FROM muster_gaps"))
    cluster.root("head", f"systemctl stop {daemon}")
    monitor.comes_to({"": 1}, 'muster_collector_up{part="scheduler"} == bool 0')
    eventually(lambda: monitor.figures("muster_collector_data_age_seconds")[""] > 6)
    if daemon == "slurmrestd":
        # slurmctld forgets this job before the collector can see it.
        job = short_job(cluster)
        eventually(lambda: job not in cluster.user("squeue --noheader --states=all --format=%A").split(), 120)
    cluster.root("head", f"systemctl start {daemon}")
    is_well(monitor)
    assert (
        daemon in eventually(lambda: sql(monitor, f"SELECT reason FROM muster_gaps ORDER BY end_time OFFSET {gaps}"))[0]
    )
    assert any(daemon in gap["reason"] for gap in monitor.history("gaps"))
    assert sql(monitor, "SELECT DISTINCT cpus FROM muster_polls") == ["4"]


def test_no_sample_is_lost_while_the_database_is_down_and_the_collector_is_killed(cluster, monitor):
    monitor.root("systemctl stop postgresql")
    monitor.comes_to({"": 1}, 'muster_collector_up{part="database"} == bool 0')
    requeued = cluster.user("sbatch --parsable --mem=50 --output=/dev/null -w c02 --wrap 'sleep 600'")
    eventually(lambda: cluster.user(f"squeue --noheader --jobs={requeued} --format=%T") == "RUNNING")
    for _kill in range(3):
        short_job(cluster)
        kill_the_collector(monitor)
    cluster.root("head", f"scontrol requeue {requeued}")
    eventually(lambda: cluster.user(f"squeue --noheader --jobs={requeued} --format=%T") == "PENDING")
    # slurmd refuses a credential that is made in the second in which it revoked the last one.
    cluster.root("head", f"sleep 2; scontrol update JobId={requeued} StartTime=now")
    eventually(lambda: cluster.user(f"squeue --noheader --jobs={requeued} --format=%T") == "RUNNING", 180)
    cluster.user(f"scancel {requeued}")
    eventually(lambda: len(spooled_samples(monitor)) > 5)
    taken = spooled_samples(monitor)

    monitor.root("systemctl start postgresql")
    is_well(monitor)
    eventually(lambda: set(taken) <= set(sql(monitor, "SELECT time FROM muster_node_samples WHERE node = 'c01'")))
    eventually(lambda: [row["state"] for row in monitor.history(f"job {requeued}")] == ["requeued", "cancelled"])


def test_every_run_is_recorded_exactly_once_also_those_before_the_move_to_postgresql(cluster, monitor):
    sacct = "SLURM_TIME_FORMAT=%s sacct -aXDnP --starttime=now-7days --format=JobIDRaw,Submit,NodeList,State"
    sacct += ",Partition | grep -v muster-proof | cut -d'|' -f1-4"
    runs = [line.split()[0].lower() for line in cluster.root("head", sacct).splitlines() if "None assigned" not in line]
    recorded = "SELECT job_id, submit_time, nodes, state FROM muster_job_runs"
    expected = sorted(runs)
    assert len(expected) >= 7
    eventually(lambda: sorted(sql(monitor, recorded)) == expected)


def test_doctor_names_a_stopped_prometheus_and_collector(cluster, monitor):
    monitor.root("systemctl stop prometheus muster-collect-slurm")
    report = cluster.playbook("doctor", "--limit=watch")
    report.refused("watch: prometheus does not run", "watch: muster-collect-slurm does not run")

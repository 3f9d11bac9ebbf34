"""On an empty cluster: usage is sacct's, and idle is what a job can get."""

import re

from lab.cluster import eventually


def cpu_seconds_agree(cluster, monitor, since):
    """Over a window that has closed, so that both look at the same time."""
    until = int(cluster.root("head", "date +%s"))
    window = " ".join(f"--{key}time=$(date -d @{at} +%FT%T)" for key, at in (("start", since), ("end", until)))
    listed = cluster.root("head", f"sacct -aXDTnP {window} --format=CPUTimeRAW,Partition").split()
    theirs = sum(int(line.partition("|")[0]) for line in listed if "muster-proof" not in line)

    def ours():
        return round(
            3600 * sum(row["cpu_hours"] for row in monitor.history(f"usage --since @{since} --until @{until}"))
        )

    eventually(lambda: ours() == theirs)
    return theirs


def sample_again(monitor):
    def polls():
        return float(re.search(r"^muster_collector_polls_total (\S+)", monitor.fetch(9341, "/metrics"), re.M)[1])

    before = polls()
    eventually(lambda: polls() >= before + 2)


def test_the_time_that_a_job_is_suspended_is_no_usage(cluster, monitor):
    started = int(cluster.root("head", "date +%s"))
    resumed, cancelled = cluster.start_job("-w c01"), cluster.start_job("-w c02")
    sample_again(monitor)
    cluster.root("head", f"scontrol suspend {resumed},{cancelled}")
    sample_again(monitor)
    meanwhile = int(cluster.root("head", "date +%s"))
    sample_again(monitor)
    cluster.root("head", f"scontrol resume {resumed}; scancel {cancelled}")
    cluster.finish_job(resumed)
    assert cpu_seconds_agree(cluster, monitor, started) > cpu_seconds_agree(cluster, monitor, meanwhile)


def test_a_history_that_is_new_has_the_jobs_of_last_week(cluster, monitor):
    job = cluster.user("sbatch --parsable --wait --mem=50 --output=/dev/null -w c01 --wrap 'sleep 2'")
    eventually(lambda: job not in cluster.user("squeue --noheader --states=all --format=%A").split(), 120)
    earlier = ", ".join(f"time_{name} = time_{name} - 5 * 86400" for name in ("submit", "eligible", "start", "end"))
    cluster.root("head", f"mariadb slurm_acct_db -e 'UPDATE cluster_job_table SET {earlier} WHERE id_job = {job}'")
    monitor.root(
        "systemctl stop muster-collect-slurm; rm -r /var/lib/muster-telemetry/slurm/*; "
        "systemctl start muster-collect-slurm"
    )
    eventually(lambda: cluster.lab.ssh("watch", "sudo muster history gaps --since 7d --format json").stdout == "[]\n")
    assert [row["job"] for row in monitor.history("node c01 --since 7d --until 4d")] == [job]
    assert cpu_seconds_agree(cluster, monitor, int(cluster.root("head", "date +%s")) - 7 * 86400)


def test_nothing_is_idle_that_an_ordinary_job_cannot_get(cluster, monitor):
    def scontrol(*commands):
        cluster.root("head", " && ".join(f"scontrol {command}" for command in commands))

    reserve = "create reservation StartTime=now Duration=10 Users=root"
    scontrol(f"{reserve} ReservationName=repair Nodes=c01 Flags=maint", f"{reserve} ReservationName=course Nodes=c02")
    monitor.comes_to({"c01 maint": 1, "c02 reserved": 1}, "muster_node_state", "node", "state")
    monitor.comes_to({"unavailable": 4}, "muster_cpus", "state")
    scontrol(
        "delete ReservationName=repair", "delete ReservationName=course", "update Partition=all State=DOWN Hidden=yes"
    )
    monitor.comes_to({"c01 blocked": 1, "c02 idle": 1}, "muster_node_state", "node", "state")
    monitor.comes_to({"all unavailable": 4, "gpu idle": 2}, "muster_partition_cpus", "partition", "state")
    scontrol("update Partition=all State=UP Hidden=no")
    job = cluster.start_job("-w c01 --exclusive=user")
    monitor.comes_to({"allocated": 1, "unavailable": 1, "idle": 2}, "muster_cpus", "state")
    cluster.finish_job(job)

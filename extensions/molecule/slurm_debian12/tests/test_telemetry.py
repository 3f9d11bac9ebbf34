"""The collector on the oldest API, on a host that has munge."""

import pytest
from lab.cluster import eventually
from lab.monitor import Monitor


@pytest.mark.each_version
def test_metrics_and_history_agree_with_slurm(cluster):
    monitor = Monitor(cluster, "head")
    variables = {"telemetry_interval": 2, "telemetry_node_exporter": False}
    cluster.site("--limit", "head,head2,login1", variables=variables, groups={"telemetry": ["head"]}).succeeded()
    started = cluster.root("head", "date +%FT%T")
    job = cluster.start_job("--gres=gpu:a100:1")
    held = cluster.user("sbatch --parsable --hold --array=1-9:2 --wrap true")
    cluster.root("head", "scontrol update NodeName=c01 State=DRAIN Reason=fan")

    monitor.comes_to({"v0.0.38": 1}, "muster_collector_api_info", "version")
    monitor.comes_to({"running": 1, "pending": 5}, "muster_jobs", "state")
    # On a machine of one core, the job leaves no CPU to go with the other GPU.
    free = (
        "idle" if cluster.user("sinfo --noheader --nodes=c02 --Node --format=%T").startswith("mixed") else "unavailable"
    )
    monitor.comes_to({"a100 allocated": 1, f"a100 {free}": 1}, "muster_gpus", "type", "state")
    states = dict.fromkeys(cluster.user("sinfo -N --noheader --format='%N %T'").splitlines(), 1)
    assert "c01 drained" in states
    monitor.comes_to(states, "muster_node_state", "node", "state")
    assert [row["job"] for row in monitor.history("node c02 --at now")] == [job]
    # From slurmdbd, since it ended before there was a collector.
    assert "hostname" in [row["name"] for row in monitor.history("node c02")]

    cluster.user(f"scancel {held}")
    cluster.root("head", f"scontrol suspend {job}")
    monitor.comes_to({"suspended": 1}, "muster_jobs", "state")
    cluster.root("head", f"scontrol resume {job}")
    cluster.finish_job(job)
    eventually(lambda: monitor.history(f"job {job}")[0]["state"] == "completed")
    listed = cluster.root("head", f"sacct -aXDTnP --starttime={started} --format=CPUTimeRAW,Partition").split()
    theirs = sum(int(line.partition("|")[0]) for line in listed if "muster-proof" not in line)
    usage = f"usage --since {started}"
    eventually(lambda: round(3600 * sum(row["cpu_hours"] for row in monitor.history(usage))) == theirs)

    account = "sacctmgr --immediate {} account thrifty"
    cluster.root("head", f"{account.format('add')} GrpTRESMins=cpu=600")
    waste, budgets = monitor.root("muster report").partition("<h2>Waste</h2>")[2].split("<h2>Budgets</h2>")
    cluster.root("head", account.format("delete"))
    assert ("Idle CPU hours by user" in waste, "researcher" in waste) == (True, True)
    assert ("<svg" in budgets, "thrifty" in budgets) == (True, True)

"""A maintenance window on the default partition, under a busy queue."""

from lab.cluster import eventually


def states(cluster, *jobs):
    return [cluster.root("head", f"sacct -nXP --jobs={job} --format=State") for job in jobs]


def test_a_window_loses_no_job_and_a_node_that_was_broken_in_it_stays_shut(cluster):
    cluster.lab.add("trixie", {"c01": {"groups": ["slurm_compute"], "preinstalled": "node"}})
    cluster.site().succeeded()
    running = cluster.start_job("--nodelist=head")
    submit = "sbatch --parsable --mem=50 --chdir=/tmp --output=/dev/null --wrap true"
    queued = cluster.user(f"{submit} --begin=now+1hour")

    def maintenance(step, **variables):
        return cluster.playbook("maintenance", step=step, **variables)

    day = cluster.root("head", "date --date=+30days +%F")
    far = {"start": f"{day}T08:00", "duration": "8h"}
    refused = maintenance("announce", **far).refused("accept_waiting=true").summary
    assert f"and is not ended: job {running} (researcher)" in refused
    assert f"until it is closed: job {queued} (researcher)" in refused
    assert "a new job in batch with no time limit" in refused
    maintenance("announce", **far, message="New firmware; $(id)", accept_waiting=True).succeeded()
    notice = f"from {day} 08:00 to {day} 16:00. New firmware; $(id)"
    assert notice in cluster.user("bash -lic true 2>/dev/null")
    assert maintenance("announce", **far).succeeded().changed == set()
    assert "No window is announced" in maintenance("cancel").succeeded().summary
    assert cluster.user("bash -lic true 2>/dev/null") == ""

    maintenance("announce", **far, message="New firmware", accept_waiting=True).succeeded()
    maintenance("announce", start="now", accept_waiting=True).succeeded()
    cluster.user(f"scontrol update JobId={queued} StartTime=now")
    eventually(lambda: "New firmware" in " ".join(cluster.user(f"muster why {queued}").split()))
    maintenance("cancel").refused("has begun")

    cluster.site(variables={"slurm_conf": {**cluster.variables["slurm_conf"], "KillWait": 20}}).succeeded()
    tasks = cluster.write([{"ansible.builtin.command": "usermod --uid 1999 researcher"}])
    cluster.playbook("rolling", nodes="c01", task_file=tasks).succeeded()
    assert states(cluster, running, queued) == ["RUNNING", "PENDING"]

    maintenance("close", user="researcher").refused("c01 did not pass, and stays drained")
    assert cluster.node("c01")["Reason"].startswith("muster: failed verify")
    eventually(lambda: states(cluster, queued) == ["COMPLETED"])
    assert cluster.root("head", f"sacct -nXP --jobs={queued} --format=NodeList") == "head"
    cluster.finish_job(running)
    assert cluster.user("bash -lic true 2>/dev/null") == ""

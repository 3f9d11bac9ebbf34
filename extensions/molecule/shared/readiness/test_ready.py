"""Under OpenPBS, Grid Engine and HPC Pack. The scenario department has Slurm's."""

from lab.cluster import eventually

# A container cannot mount. Taking the link away stands for a lost mount.
MOUNT, UNMOUNT = "ln -s /run /data", "rm /data"


def has_taken_up_its_prolog(cluster, scheduler):
    """An execd that runs does so with its next load report."""
    job = scheduler.start_job("n1")
    found = cluster.root("n1", "grep -r ^prolog=/etc/muster /var/spool/gridengine/execd/n1/active_jobs; true")
    scheduler.finish_job("n1", job)
    return found


def test_a_node_without_its_mount_takes_no_job_says_why_and_opens_by_itself(cluster, scheduler):
    for name in scheduler.nodes:
        cluster.root(name, MOUNT)
    cluster.variables["cluster_mounts"] = {"/data": {"groups": [f"{scheduler.family}_compute"]}}
    cluster.site().succeeded()
    # An earlier test may have left it drained.
    cluster.playbook("resume", nodes="n1").succeeded()
    scheduler.shorten_intervals()
    if scheduler.family == "gridengine":
        # An earlier test may have given it a resource that every job must ask for.
        cluster.root("head", "qconf -dattr exechost complex_values spot n1; true")
        eventually(lambda: has_taken_up_its_prolog(cluster, scheduler))
    running = scheduler.start_job("n1")

    cluster.root("n1", UNMOUNT)
    # HPC Pack has nothing that runs before a job, so there only the closing is shown.
    early = scheduler.queue_job("n1") if scheduler.lists_queued_jobs else None
    eventually(lambda: not scheduler.is_usable("n1"), 60)
    cluster.playbook("doctor").refused("n1: It is not ready for jobs: /data is not mounted")
    scheduler.finish_job("n1", running)
    assert not cluster.host("n1").file(f"{early}.started").exists

    cluster.root("n1", MOUNT)
    eventually(lambda: scheduler.is_usable("n1"))
    scheduler.finish_job("n1", early or scheduler.start_job("n1"))

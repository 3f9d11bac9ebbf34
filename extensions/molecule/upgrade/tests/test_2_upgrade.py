"""From the old release to the new under a busy queue, with SlurmdTimeout at 30 s."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from lab.cluster import eventually, kill_when

HOOK, INSTALLING = "/etc/apt/apt.conf.d/99lab-slow", "/run/lab-installing"
WAIT = "until [ -e /tmp/finish-$SLURM_JOB_ID ]; do sleep 0.3; done"
LOOP = "set -e; until [ -e /tmp/finish-$SLURM_JOB_ID ]; do srun true; echo >> /tmp/turns-$SLURM_JOB_ID; sleep 0.2; done"
# A step that slurmctld puts off just after its start is asked for again only after SlurmctldTimeout.
STEP_SECONDS = 180


def submit(cluster, options, script="true"):
    cluster.put("login1", "/tmp/job.sh", f"#!/bin/bash\n{script}\n")
    return cluster.user(f"sbatch --parsable --requeue --mem=50 --output=/tmp/job-%j.out {options} /tmp/job.sh")


def states(cluster):
    listed = cluster.user("squeue --noheader --array --format='%i %T'")
    return dict(line.split() for line in listed.splitlines())


def start(cluster, options, script):
    job = submit(cluster, options, script)
    eventually(lambda: states(cluster)[job] == "RUNNING")
    return job


def holds(cluster, name, command):
    return cluster.host(name).run(command).succeeded


def version(cluster, name):
    return cluster.root(name, "dpkg-query --show --showformat='${Version}' slurm-client").partition("-")[0]


def timeouts(cluster):
    return cluster.setting("SlurmdTimeout"), cluster.setting("MessageTimeout")


def slow_down(cluster, name, seconds):
    cluster.root(name, f"rm -f {INSTALLING}")
    cluster.put(
        name, HOOK, f'DPkg::Pre-Invoke {{"[ -e {INSTALLING} ] || {{ touch {INSTALLING}; sleep {seconds}; }}";}};\n'
    )


def assert_goes_on(cluster, name, job):
    def turns():
        assert states(cluster).get(job) == "RUNNING", cluster.root(name, f"tail /tmp/job-{job}.out")
        return cluster.root(name, f"cat /tmp/turns-{job} | wc -l")

    before = turns()
    eventually(lambda: int(turns()) > int(before) + 1, STEP_SECONDS)


@pytest.fixture(scope="module", name="jobs")
def a_busy_queue(cluster):
    """c03 is the node whose install is slow."""
    running = {node: start(cluster, f"-w {node}", WAIT) for node in ("c01", "c02", "c03")}
    after = f"--dependency=afterok:{running['c01']}"
    jobs = SimpleNamespace(
        running=running,
        one_step=start(cluster, "-w c03", f"set -e\nsrun sh -c '{WAIT}'"),
        loop=start(cluster, "-w c03", LOOP),
        dependent=submit(cluster, after, "srun true"),
        array=submit(cluster, f"--array=1-3 {after}", "srun true"),
        pending=submit(cluster, "--begin=now+1day"),
    )
    waiting = f"srun --job-name=waiting --mem=50 {after} hostname; echo status $?"
    cluster.user(f"setsid --fork sh -c '{waiting}' < /dev/null > /tmp/waiting.out 2>&1")
    jobs.srun = eventually(lambda: cluster.user("squeue --noheader --name=waiting --format=%i"))
    return jobs


def test_a_loop_of_srun_survives_new_keys_and_one_across_nodes_is_refused(cluster, jobs):
    cluster.playbook("rotate_keys").succeeded()

    assert timeouts(cluster) == ("30 sec", "10 sec")
    assert_goes_on(cluster, "c03", jobs.loop)
    jobs.wide_loop = start(cluster, "-w c02,c03", LOOP)
    assert cluster.playbook("rotate_keys").refused(f"job {jobs.wide_loop} runs steps across").changed == set()


def test_slurmctld_is_not_stopped_under_an_srun_that_waits_for_its_step(cluster, new, jobs):
    job = start(cluster, "-w c01", f"set -e\nsrun sh -c '{WAIT}' &\nsleep 3\nsrun true")
    eventually(lambda: "State=PENDING" in cluster.user(f"scontrol show step {job}"))
    # Not the process ids, since Slurm's daemons fork anew when they load the raised timeouts.
    since = "systemctl show --property=ActiveEnterTimestampMonotonic slurmctld slurmdbd"
    started = cluster.root("head", since)

    cluster.playbook("upgrade", upgrade_to=new.release).refused(f"job {job} has an srun that waits")

    assert (cluster.root("head", since), timeouts(cluster)) == (started, ("30 sec", "10 sec"))
    cluster.finish_job(job)


def test_a_run_that_is_killed_while_it_downloads_or_backs_up_has_stopped_nothing(cluster, new, jobs):
    started, command = cluster.start_times(), cluster.command("upgrade", upgrade_to=new.release)
    cluster.root("head", "rm -rf /var/lib/muster/packages /var/backups/muster")

    kill_when(command, lambda: holds(cluster, "head", "test -d /var/lib/muster/packages"))
    kill_when(command, lambda: holds(cluster, "head", "ls -d /var/backups/muster/*"))

    assert cluster.start_times() == started


def test_doctor_names_the_timeouts_that_a_killed_run_left_raised_and_site_puts_them_back(cluster, new, jobs):
    command = cluster.command("upgrade", upgrade_to=new.release)
    kill_when(command, lambda: holds(cluster, "head", "grep -q ^SlurmdTimeout=10800 /etc/slurm/slurm.conf"))
    eventually(lambda: holds(cluster, "head", "grep -q SlurmdTimeout=10800 /etc/slurm/muster/record.json"))
    assert timeouts(cluster) == ("10800 sec", "10800 sec")

    cluster.playbook("doctor", "--limit", "head").refused("has raised MessageTimeout and SlurmdTimeout")
    cluster.site("--limit", "head").succeeded()

    assert timeouts(cluster) == ("30 sec", "10 sec")


def test_each_run_takes_over_from_one_that_was_killed_on_the_head(cluster, new, jobs):
    command = cluster.command("upgrade", upgrade_to=new.release)
    slow_down(cluster, "head", 5)

    kill_when(command, lambda: holds(cluster, "head", f"test -e {INSTALLING}"))
    assert not holds(cluster, "head", "systemctl is-active slurmctld")
    kill_when(command, lambda: holds(cluster, "head", "systemctl is-active slurmdbd"))
    assert version(cluster, "head") == new.version
    kill_when(command, lambda: holds(cluster, "head", "systemctl is-active slurmctld"))

    cluster.root("head", f"rm {HOOK}")
    assert cluster.setting("SLURM_VERSION") == new.version


def test_a_node_finishes_its_turn_though_the_run_is_killed_and_its_logins_are_cut(cluster, new, jobs):
    slow_down(cluster, "c01", 5)

    command = cluster.command("upgrade", upgrade_to=new.release)
    kill_when(command, lambda: holds(cluster, "c01", f"test -e {INSTALLING}"))
    assert cluster.user("sinfo --noheader --states=drain --format=%N") == "c01"
    cluster.lab.ssh("c01", "sudo loginctl kill-user --signal=KILL admin")

    eventually(lambda: (cluster.node("c01")["Version"], cluster.node("c01")["State"]) == (new.version, "MIXED"))
    cluster.root("c01", f"rm {HOOK}")


def test_the_hosts_whose_jobs_would_fail_are_named_and_left_for_later(cluster, new, jobs):
    slow_down(cluster, "c03", 100)

    summary = cluster.playbook("upgrade", upgrade_to=new.release).succeeded().summary

    left = {line.split()[0]: line for line in summary.splitlines() if "left for later" in line}
    assert left.keys() == {"c02", "c03", "login1"}
    assert f"job {jobs.wide_loop} may start" in left["c02"]
    assert jobs.one_step not in left["c03"].partition("since")[2].replace(",", "").split()
    assert jobs.loop in left["c03"].replace(",", "").split()
    assert f"salloc of job {jobs.srun} waits" in left["login1"]
    assert [version(cluster, name) == new.version for name in left] == [False] * 3
    assert cluster.user("sinfo --noheader --states=drain --format=%N") == ""
    assert timeouts(cluster) == ("30 sec", "10 sec")


def test_the_loops_go_on_and_the_waiting_jobs_run_on_a_cluster_of_two_releases(cluster, jobs):
    cluster.finish_job(jobs.running["c01"])

    eventually(lambda: "status" in cluster.user("cat /tmp/waiting.out"))
    assert cluster.user("cat /tmp/waiting.out").endswith("status 0")
    assert_goes_on(cluster, "c03", jobs.loop)
    assert_goes_on(cluster, "c02", jobs.wide_loop)
    cluster.finish_job(jobs.loop)
    cluster.finish_job(jobs.wide_loop)


def test_a_node_whose_install_takes_100_s_keeps_its_jobs_and_holds_no_other_up(cluster, new, jobs):
    with ThreadPoolExecutor() as pool:
        run = pool.submit(cluster.playbook, "upgrade", upgrade_to=new.release)
        eventually(lambda: run.done() or holds(cluster, "c03", f"test -e {INSTALLING}"), 300)
        eventually(lambda: version(cluster, "login1") == new.version and holds(cluster, "login1", "sinfo"))
        assert cluster.user("srun -w c01,c02 --mem=50 hostname | sort").split() == ["c01", "c02"]
        assert cluster.node("c02")["Version"] == new.version
        # A job that ends meanwhile, and a run that would put the timeout back too early.
        cluster.root("c03", f"touch /tmp/finish-{jobs.running['c03']}")
        assert "SlurmdTimeout stays raised" in cluster.site("--limit", "head").succeeded().text
        assert not holds(cluster, "c03", "systemctl is-active slurmd")

    cluster.root("c03", f"rm {HOOK}")
    assert "left for later" not in run.result().succeeded().text
    assert {version(cluster, name) for name in cluster.lab.hosts} == {new.version}
    assert timeouts(cluster) == ("30 sec", "10 sec")


def test_every_job_has_completed_once_and_sacct_has_them_all(cluster, jobs):
    cluster.finish_job(jobs.running["c02"])
    cluster.finish_job(jobs.one_step)
    cluster.user(f"scontrol update JobId={jobs.pending} StartTime=now")
    eventually(lambda: not states(cluster), STEP_SECONDS)

    singles = [
        *jobs.running.values(),
        jobs.one_step,
        jobs.loop,
        jobs.wide_loop,
        jobs.dependent,
        jobs.pending,
        jobs.srun,
    ]
    wanted = sorted(f"{job}|COMPLETED|0:0" for job in [*singles, *(f"{jobs.array}_{task}" for task in (1, 2, 3))])
    listing = f"sacct -X -nP --duplicates --jobs={','.join([*singles, jobs.array])} --format=JobID,State,ExitCode"
    eventually(lambda: "RUNNING" not in cluster.user(listing) and "PENDING" not in cluster.user(listing))
    assert sorted(cluster.user(listing).split()) == wanted


def test_site_lifts_our_hold_though_slurm_has_added_to_its_reason_and_then_nothing_is_left_to_do(cluster, new):
    cluster.root("head", "scontrol update NodeName=c01 State=DRAIN Reason='muster (joining)'")
    cluster.root("c01", "systemctl stop slurmd")
    eventually(lambda: cluster.node("c01")["Reason"] == "muster (joining) : Not responding")

    cluster.site().succeeded()

    assert cluster.node("c01")["State"] == "IDLE"
    assert cluster.playbook("upgrade", upgrade_to=new.release).succeeded().changed == set()

"""The way back: from a whole upgrade, and from one that stopped half way."""

import re
from types import SimpleNamespace

import pytest
from lab.cluster import eventually, kill_when

OLD = "24.11"
BACKUPS = "/var/backups/muster"
WAIT = "until [ -e /tmp/finish-$SLURM_JOB_ID ]; do sleep 0.3; done"
NOTE_RUN = "echo $SLURM_JOB_NAME >> /tmp/ran-once"
HISTORY = "sacct -X -nP -S now-1days --format=JobID,State,Start,End"


def submit(cluster, options, script="true"):
    return cluster.user(f"sbatch --parsable --requeue --mem=50 --output=/dev/null {options} --wrap '{script}'")


def queue(cluster):
    return dict(line.split() for line in cluster.user("squeue --noheader --array --format='%i %T'").splitlines())


def packages(cluster, name):
    """Slurm's that are installed: each one's version, and whether it is held."""
    listing = "dpkg-query --show --showformat='${db:Status-Abbrev} ${Package} ${Version}\\n' '*slurm*' '*sackd*'"
    rows = [line.split() for line in cluster.host(name).run(listing).stdout.splitlines()]
    return {row[1]: (row[2][:5], row[0][0] == "h") for row in rows if row[0][1] not in "nc"}


def releases(cluster):
    return {release for name in cluster.lab.hosts for release, _held in packages(cluster, name).values()}


def kept_on(cluster, name):
    places = f"/var/lib/muster/way-back /var/lib/muster/packages/way-back.json {BACKUPS}/*-way-back"
    return cluster.root(name, f"ls -d {places} /etc/systemd/system/muster-way-back.* 2>/dev/null; true").split()


@pytest.fixture(scope="module", name="newer")
def jobs_of_the_new_release(cluster):
    history = cluster.user(HISTORY)
    running = cluster.start_job("-w c01")
    return SimpleNamespace(history=history, running=running, waiting=submit(cluster, "--begin=now+1day"))


def test_doctor_says_until_when_the_way_back_is_open_and_a_timer_waits_for_that_time(cluster, new):
    said = rf"way back from Slurm {new.release}\S* to {OLD}\S* is open until (\S+ \S+) UTC"
    until = re.search(said, cluster.playbook("doctor").text)[1]
    assert until in cluster.root("c01", "TZ=UTC systemctl list-timers muster-way-back.timer")


def test_a_way_back_that_would_lose_jobs_names_them_and_changes_nothing(cluster, newer):
    before = cluster.start_times()
    cluster.playbook("go_back").refused(f"job {newer.running}, {newer.waiting} was submitted", "end_newer_jobs")
    foreseen = cluster.playbook("go_back", "--check", end_newer_jobs=True).succeeded().summary
    assert f"end job {newer.running}, {newer.waiting}" in foreseen
    assert f"install Slurm {OLD}" in foreseen
    assert cluster.start_times() == before
    assert queue(cluster) == {newer.running: "RUNNING", newer.waiting: "PENDING"}
    assert set(cluster.user("sinfo --noheader --format=%a").split()) == {"up"}


def test_the_way_back_needs_no_repository_outlasts_a_killed_run_and_ends_with_a_job_on_the_old_release(cluster, newer):
    cluster.playbook("backup", '--extra-vars={"slurm_backup_keep": 1}').succeeded()
    for name in cluster.lab.hosts:
        cluster.root(name, "mv /srv/packages /srv/packages.gone && apt-get clean")
    cluster.root("head", "scontrol update NodeName=c03 State=DRAIN Reason='bad DIMM'")

    installs = "grep -q ' upgrade slurmctld\\S* \\S* 24\\.' /var/log/dpkg.log"
    kill_when(cluster.command("go_back", end_newer_jobs=True), lambda: cluster.host("head").run(installs).succeeded)
    cluster.playbook("backup").refused("the way back from the upgrade has not finished")
    cluster.playbook("go_back").succeeded()

    for name in cluster.lab.hosts:
        cluster.root(name, "mv /srv/packages.gone /srv/packages")
    assert releases(cluster) == {OLD}
    assert packages(cluster, "c01")["slurmd"] == (OLD, True)
    assert cluster.setting("SLURM_VERSION").startswith(OLD)
    assert cluster.setting("SlurmdTimeout") == "30 sec"
    assert cluster.host("c01").run("pgrep slurmstepd").failed
    job, version = cluster.user(
        "srun -w c01 --mem=50 sh -c 'echo $SLURM_JOB_ID; slurmd -V || /usr/sbin/slurmd -V'"
    ).split("\n")
    assert (int(job), OLD in version) == (int(newer.waiting) + 1, True)
    eventually(lambda: f"{job}|COMPLETED" in cluster.user(HISTORY) and not queue(cluster))
    assert cluster.node("c03")["Reason"] == "bad DIMM"
    cluster.root("head", "scontrol update NodeName=c03 State=RESUME")
    assert not [path for name in cluster.lab.hosts for path in kept_on(cluster, name)]


def test_the_older_jobs_keep_their_records_and_the_newer_database_is_kept_aside(cluster, newer, new):
    older = cluster.user(HISTORY).splitlines()[:-1]
    assert older
    assert set(older) <= set(newer.history.splitlines())
    (copy,) = cluster.root("head", f"cd {BACKUPS}; ls -d *-replaced").split()
    cluster.root("head", f"mariadb -e 'CREATE DATABASE spare' && zcat {BACKUPS}/{copy}/database.sql.gz | mariadb spare")
    last = cluster.root("head", "mariadb -N spare -e 'SELECT MAX(id_job) FROM cluster_job_table; DROP DATABASE spare'")
    assert last == newer.waiting
    cluster.playbook("restore", backup=copy, force=True).refused(f"is of Slurm {new.version}", "cannot read it")


def test_jobs_from_before_an_upgrade_that_stopped_half_way_run_on_and_none_runs_twice(cluster, new):
    cluster.site().succeeded()
    lasting = cluster.start_job("-w c01")
    ending = submit(cluster, "-w c02 -J ending", f"{NOTE_RUN}; {WAIT}")
    between = submit(cluster, f"-w c02 -J between -d afterok:{ending}", NOTE_RUN)
    last = submit(cluster, f"-w c02 -J last -d afterok:{between}:{lasting}", NOTE_RUN)
    eventually(lambda: queue(cluster)[ending] == "RUNNING")
    has_converted = f"systemctl -q is-active slurmctld && scontrol show config | grep -q 'SLURM_VERSION.*{new.release}'"
    kill_when(
        cluster.command("upgrade", upgrade_to=new.release), lambda: cluster.host("head").run(has_converted).succeeded
    )
    cluster.root("head", "scontrol update NodeName=c02 State=UNDRAIN; true")
    cluster.finish_job(ending)
    eventually(lambda: queue(cluster).keys() == {lasting, last})

    cluster.playbook("go_back").succeeded()

    assert releases(cluster) == {OLD}
    assert queue(cluster) == {lasting: "RUNNING", last: "PENDING"}
    cluster.finish_job(lasting)
    states = f"sacct -X -nP --duplicates --jobs={lasting},{ending},{between},{last} --format=State"
    eventually(lambda: cluster.user(states).split() == ["COMPLETED"] * 4)
    assert cluster.user(f"sacct -nP --jobs={ending}.batch --format=State").split()[-1] == "COMPLETED"
    assert cluster.root("c02", "cat /tmp/ran-once").split() == ["ending", "between", "last"]
    assert "Nothing is wrong." in cluster.playbook("doctor").succeeded().text

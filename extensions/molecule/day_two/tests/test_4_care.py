"""upgrade, rotate_keys, doctor, backup and restore."""

import re
from types import SimpleNamespace

import pytest
from lab.cluster import eventually

NOTE_RUN = "echo ${SLURM_ARRAY_TASK_ID:-$SLURM_JOB_NAME} >> /tmp/ran"
RAN_ONCE = ["1", "2", "queued", "running"]


def submit(cluster, options, script="true"):
    return cluster.user(f"sbatch --parsable --requeue -w c02 --mem=50 --output=/dev/null {options} --wrap '{script}'")


def queue(cluster, field="%r"):
    return dict(line.split() for line in cluster.user(f"squeue --noheader --array --format='%i {field}'").splitlines())


def runs(cluster):
    return sorted(cluster.root("c02", "cat /tmp/ran").split())


def new_job_id(cluster):
    return int(cluster.user("srun -w c02 --mem=50 printenv SLURM_JOB_ID"))


@pytest.fixture(scope="module", name="saved")
def a_backup_whose_jobs_end_afterwards(cluster, lasting):
    """All but `waiting`, which needs one of them and a job that lasts."""
    running = submit(cluster, "-J running", f"{NOTE_RUN}; until [ -e /tmp/finish-$SLURM_JOB_ID ]; do sleep 0.3; done")
    queued = submit(cluster, f"-J queued -d afterok:{running}", NOTE_RUN)
    array = submit(cluster, f"-a 1-2 -d afterok:{running}", NOTE_RUN)
    waiting = submit(cluster, f"-d afterok:{running}:{lasting[0]}")
    eventually(lambda: queue(cluster, "%T")[running] == "RUNNING")
    cluster.root("head", f"scontrol update JobId={lasting[0]} TimeLimit=600")
    name = re.search(r"/shared/backups/(\d{8}T\d{6}Z)", cluster.playbook("backup").succeeded().output)[1]
    token = cluster.root("head", "scontrol token lifespan=86400")
    cluster.finish_job(running)
    eventually(lambda: queue(cluster).keys() == {*lasting, waiting})
    assert runs(cluster) == RAN_ONCE
    unstarted = [queued, f"{array}_1", f"{array}_2"]
    return SimpleNamespace(name=name, token=token, running=running, unstarted=unstarted, waiting=waiting)


def started(cluster, name, daemon):
    return int(cluster.root(name, f"systemctl show -P ActiveEnterTimestampMonotonic {daemon}"))


def test_an_upgrade_backs_up_and_goes_in_order_through_a_lost_connection(cluster):
    order = [("head", "slurmdbd"), ("head", "slurmctld"), ("c01", "slurmd"), ("c02", "slurmd"), ("login1", "sackd")]
    before = max(started(cluster, *each) for each in order)
    cluster.playbook("upgrade", upgrade_to="24.05").refused("has Slurm 24.11", "cannot go back")
    # A conversion that takes a while, in the middle of which every SSH session is cut.
    slow = "ExecStartPre=+/bin/sh -c 'sleep 3; pkill -x sshd-session; sleep 5'"
    cluster.put("head", "/run/systemd/system/slurmdbd.service.d/slow.conf", f"[Service]\n{slow}\n")

    run = cluster.playbook("upgrade", upgrade_to="24.11", reinstall=True).succeeded()

    cluster.root("head", "rm /run/systemd/system/slurmdbd.service.d/slow.conf; systemctl daemon-reload")
    assert "head cannot be reached, and is tried again" in run.text
    times = [before, *(started(cluster, *each) for each in order[:4])]
    assert times == sorted(set(times))
    assert started(cluster, "login1", "sackd") > times[3]
    assert cluster.root("head", "cd /shared/backups/*; stat -c '%n %a' *.gz").split() == [
        "database.sql.gz",
        "600",
        "state.tar.gz",
        "600",
    ]
    assert "slurmd" in cluster.root("c01", "apt-mark showhold").split()
    assert cluster.user("sinfo --noheader --states=drain --format=%N") == ""
    assert cluster.playbook("upgrade", upgrade_to="24.11").succeeded().changed == set()


def test_new_keys_reach_every_host_and_revoke_old_tokens(cluster, saved):
    old, token = cluster.secrets(), saved.token
    cluster.playbook("rotate_keys", "--limit", "!c01").refused("this run does not reach c01")
    assert cluster.secrets() == old

    run = cluster.playbook("rotate_keys", "-vvv").succeeded()

    new = cluster.secrets()
    assert not set(old[1:]) & set(new[1:])
    assert not [secret for secret in old + new if secret in run.output]
    assert len({cluster.host(name).file("/etc/munge/munge.key").sha256sum for name in cluster.lab.hosts}) == 1
    assert cluster.host("head").run(f"{token} scontrol show nodes").failed
    assert cluster.user("srun -w c01,c02 --mem=50 hostname | sort").split() == ["c01", "c02"]


def test_doctor_finds_nothing_on_a_healthy_cluster(cluster):
    run = cluster.playbook("doctor").succeeded()
    assert "Nothing is wrong." in run.text
    assert run.changed == set()


def test_doctor_names_each_planted_fault(cluster):
    wrong = cluster.lab.hosts["c02"]["address"]
    fake = "#!/bin/sh\n/usr/sbin/slurmd $1 | sed -E 's/RealMemory=[0-9]+/RealMemory=100/; s/24.11.[0-9]+/25.05.1/'\n"
    cluster.put("c01", "/usr/local/sbin/slurmd", fake, "755")
    faults = [
        ("c01", "true", "c01: It shows 100 of its"),
        ("c01", "true", "c01: c01 has slurmd 25.05.1, which is newer than slurmctld"),
        ("c01", "apt-mark unhold slurmd", "c01: slurmd is not held"),
        ("c02", "systemctl stop slurmd", "c02: The controller cannot reach slurmd at c02, port 6818"),
        ("c02", "echo junk >> /etc/munge/munge.key", "c02: /etc/munge/munge.key is not the cluster's munge key"),
        ("c03", "systemctl disable munge", "c03: munge would not start at boot"),
        ("c03", "scontrol update NodeName=c03 State=DRAIN Reason=fan", "c03: It takes no jobs: fan."),
        ("c03", "touch /etc/slurm/slurm.conf", "c03: /etc/slurm/slurm.conf should not be there"),
        ("login1", "systemctl stop munge", "login1: munge does not run"),
        (
            "login1",
            "cp /etc/hosts /root; echo 127.0.1.1 head >> /etc/hosts",
            "resolves the controller's address head to itself",
        ),
        ("login1", "true", "login1: It cannot reach slurmdbd at head, port 6819"),
        ("head2", "systemctl stop slurmctld", "head: slurmctld on head2 is down"),
        (
            "head",
            f"cp /etc/hosts /root; echo {wrong} c03 >> /etc/hosts",
            f"c03: The controller resolves c03 to {wrong}",
        ),
        ("head", "echo KillWait=77 >> /etc/slurm/slurm.conf", "differs from the inventory: it has KillWait=77"),
    ]
    for name, command, _finding in faults:
        cluster.root(name, command)

    run = cluster.playbook("doctor")

    for name in ("head", "login1"):
        cluster.root(name, "cp /root/hosts /etc")
    cluster.root("c01", "rm /usr/local/sbin/slurmd")
    cluster.root("head", "scontrol update NodeName=c03 State=RESUME")
    assert [finding for name, command, finding in faults if finding not in run.text.replace("''", "'")] == []
    assert run.refused().changed == set()
    cluster.site().succeeded()


def test_a_lost_queue_comes_back_less_the_jobs_that_the_database_has_seen_end(cluster, lasting, saved):
    last, listing = new_job_id(cluster), "sacct -X -nP -S now-1days --format=JobID,State,Start,End"
    eventually(lambda: f"{last}|COMPLETED" in cluster.user(listing))
    history = cluster.user(listing)
    for name in ("head2", "head"):
        cluster.root(name, "systemctl stop slurmctld")
    cluster.root("head", "rm -r /shared/state")

    cluster.playbook("restore").succeeded()

    assert queue(cluster) == {lasting[0]: "None", lasting[1]: "Dependency", saved.waiting: "Dependency"}
    assert cluster.user(listing) == history
    assert new_job_id(cluster) > last
    assert cluster.host("head").run(f"{saved.token} scontrol show nodes").failed
    assert runs(cluster) == RAN_ONCE


def test_a_forced_restore_revives_no_key_no_job_id_and_no_finished_job(cluster, lasting, saved):
    cluster.playbook("restore").refused("The cluster has its state and its database", saved.name)
    newer = cluster.start_job("-w c02")
    cluster.playbook("restore", force=True).refused(f"job {newer} started after the backup")
    cluster.finish_job(newer)
    cluster.root("head", "sacctmgr --immediate add account mistake")
    saved.later, keys = submit(cluster, "--begin=now+1day"), cluster.secrets()[1:]
    cluster.root("head", f"scontrol update JobId={lasting[0]} TimeLimit=7-0")
    cluster.root("head", "scontrol update NodeName=c03 State=DRAIN Reason='bad DIMM'")

    cluster.playbook("restore", force=True).succeeded()

    assert (queue(cluster, "%l")[lasting[0]], cluster.node("c03")["Reason"]) == ("7-00:00:00", "bad DIMM")
    cluster.root("head", "scontrol update NodeName=c03 State=RESUME")
    assert "mistake" not in cluster.root("head", "sacctmgr show account")
    assert cluster.secrets()[1:] == keys
    assert cluster.host("head").run(f"{saved.token} scontrol show nodes").failed
    assert new_job_id(cluster) == int(saved.later) + 1
    eventually(lambda: queue(cluster).keys() == {*lasting, saved.waiting})
    assert queue(cluster, "%E")[saved.waiting] == f"afterok:{lasting[0]}(unfulfilled)"
    assert not [reason for reason in queue(cluster).values() if "Held" in reason]
    assert runs(cluster) == RAN_ONCE


def test_the_copy_that_force_saved_restores(cluster, saved):
    (copy,) = cluster.root("head", "cd /shared/backups; ls -d *-replaced").split()

    cluster.playbook("restore", backup=copy, force=True).succeeded()

    assert "mistake" in cluster.root("head", "sacctmgr show account")
    assert queue(cluster)[saved.later] == "BeginTime"
    assert new_job_id(cluster) == int(saved.later) + 2


def test_a_lost_head_gets_the_keys_in_use_and_new_job_ids_and_holds_what_may_have_run(cluster, lasting, saved):
    keys, last = cluster.secrets()[1:], new_job_id(cluster)
    cluster.root("head2", "systemctl stop slurmctld")
    cluster.lab.reinstall("trixie", "head")
    cluster.root("head", "rm -r /shared/state")

    run = cluster.playbook("restore", "-vvv").succeeded()

    assert cluster.secrets()[1:] == keys
    assert not [secret for secret in keys if secret in run.output]
    assert cluster.host("head").run(f"{saved.token} scontrol show nodes").failed
    assert new_job_id(cluster) > last
    eventually(lambda: saved.running not in queue(cluster))
    held = {job for job, reason in queue(cluster).items() if reason == "JobHeldUser"}
    assert held == {lasting[1], saved.waiting, *saved.unstarted}
    assert "may have run after the backup" in run.text
    assert runs(cluster) == RAN_ONCE
    assert cluster.user("scontrol ping").count("is UP") == 2
    cluster.user(f"scancel {saved.waiting} {' '.join(saved.unstarted)} && scontrol release {lasting[1]}")


def test_at_last_every_job_has_completed_once(cluster, lasting, saved):
    cluster.finish_job(lasting[0])
    listing = "sacct -aX -nP --duplicates -S now-1days --format=JobID,State"
    eventually(lambda: f"{lasting[1]}|COMPLETED" in cluster.user(listing).split())
    before_the_backup = [f"{job}|COMPLETED" for job in range(1, int(saved.running))]
    assert cluster.user(listing).split()[: len(before_the_backup)] == before_the_backup
    assert runs(cluster) == RAN_ONCE

"""Alerts reach a person, GPUs are measured for each job, and backups make themselves."""

import json
import re

from lab.cluster import eventually

COPIES = "/var/backups/muster-copies"


def mails(monitor, about):
    said = monitor.root("journalctl --unit=smtp --output=cat").replace("=\n", "")
    return [each for each in said.split("MESSAGE FOLLOWS") if about in each]


def test_a_job_is_told_what_it_made_of_its_gpu(cluster, monitor):
    """Root asks, since under this cluster's PrivateData sacct shows nothing to a user who has no account."""
    job = cluster.start_job("--gres=gpu:1")
    monitor.comes_to({f"GPU-busy {job} researcher": 1}, "muster_gpu_job", "uuid", "job_id", "user")

    def percents():
        shown = json.loads(cluster.root("head", f"muster job {job} --format json 2>/dev/null || echo '{{}}'")).get(
            "runs", []
        )
        return [(use["gpu_percent"], use["gpu_memory_percent"]) for use in shown]

    eventually(lambda: percents() == [(80, 25)])
    cluster.finish_job(job)
    assert re.search(r"GPU +80%  on average, of 1 GPU, with at most 25%", cluster.root("head", f"muster job {job}"))
    assert cluster.lab.ssh("c02", "cat /var/lib/prometheus/node-exporter/muster-gpus.prom", "researcher").returncode


def test_a_stopped_slurmd_leads_to_one_mail_and_an_admins_drain_to_none(cluster, monitor):
    monitor.root("apt-get install -qq --no-install-recommends python3-aiosmtpd")
    monitor.root("systemd-run --unit=smtp python3 -um aiosmtpd --nosetuid --listen 127.0.0.1:25")
    cluster.root("head", "scontrol update NodeName=c02 State=DRAIN Reason='new fan'")
    cluster.root("c01", "systemctl stop slurmd")
    # Which has slurmctld call the node now, and not at its next round of pings.
    cluster.root("head", "scontrol reconfigure")
    eventually(lambda: mails(monitor, "c01 is down"), 240)
    assert monitor.figures('ALERTS{alertname=~"MusterNode.*"}', "node") == {"c01": 1}
    cluster.root("c01", "systemctl start slurmd")
    cluster.root("head", "scontrol update NodeName=c02 State=RESUME")
    monitor.comes_to({"c01": 1, "c02": 1}, 'muster_node_state{state="idle"}', "node")
    (mail,) = mails(monitor, "c01 is down")
    assert all(
        words in mail for words in ("To: admins@example.org", "Subject: cluster: c01 is down.", "What to do: Check")
    )
    assert mails(monitor, "c02") == []


def test_a_window_is_no_alert_until_it_overruns(cluster, monitor):
    cluster.playbook("maintenance", step="announce", start="now", duration="1m", accept_waiting="true").succeeded()
    monitor.comes_to({"c01": 1, "c02": 1}, 'muster_node_attended{by="maintenance"}', "node")
    monitor.comes_to({"cluster": 1}, "muster:all_in_maintenance", "cluster")
    eventually(lambda: monitor.series('ALERTS{alertname="MusterWindowOverrun"}'))
    cluster.root("head", "scontrol delete ReservationName=maintenance")
    monitor.comes_to({}, 'ALERTS{alertname="MusterWindowOverrun"}')


def test_a_backup_is_made_when_due_proven_and_copied_to_the_admins_host(cluster, monitor):
    job = cluster.start_job()
    assert cluster.host("head").service("muster-backup.timer").is_running
    cluster.root("head", "systemctl start muster-backup && systemctl start muster-backup")
    (name,) = cluster.root("head", "ls /var/backups/muster | grep Z").split()
    sums = f"cd {{}}/{name} && sha256sum *.gz *.json"
    assert monitor.root(sums.format(COPIES)) == cluster.root("head", sums.format("/var/backups/muster"))
    assert cluster.root("head", f"cat /var/backups/muster/{name}/*.automatic").split() == ["proven", "copied"] * 2
    assert "proof" not in cluster.root("head", "mariadb --execute='SHOW DATABASES'")
    assert cluster.lab.ssh("watch", f"ls {COPIES}", "researcher").returncode
    monitor.comes_to({"state": 1, "database": 1}, "muster_backup_overdue_timestamp_seconds > bool time()", "part")
    cluster.finish_job(job)


def test_a_bad_backup_and_a_stale_one_are_named_and_the_good_one_stays(cluster, monitor):
    (name,) = cluster.root("head", "ls /var/backups/muster | grep Z").split()
    state = cluster.setting("StateSaveLocation")
    cluster.root(
        "head", f"systemctl stop slurmctld; cp -p {state}/job_state /tmp; truncate --size=-40 {state}/job_state"
    )
    made = cluster.host("head").run("muster backup now")
    cluster.root("head", f"cp -p /tmp/job_state {state}; systemctl start slurmctld")
    assert (made.rc, "state is bad, since slurmctld does not start on it" in made.stderr) == (1, True)
    assert cluster.root("head", "dirname /var/backups/muster/*/state.json") == f"/var/backups/muster/{name}"
    monitor.comes_to({"head": 1}, "muster_backup_failing", "node")
    cluster.root("head", f"touch --date=-2days /var/backups/muster/{name}/state.json")
    cluster.playbook("doctor").refused("The new backup of the state is bad", "A backup of the state was due by")
    assert cluster.root("head", "muster backup now").count("and loads") == 2

"""What a user, or someone on the network, gets from telemetry's ports and the REST API, and how certificates last."""

import shlex

from lab.cluster import eventually
from lab.monitor import FETCH
from lab.wire import recorded

ASK = """
import ssl, sys, urllib.error, urllib.request
headers = dict(zip(("X-SLURM-USER-NAME", "X-SLURM-USER-TOKEN"), sys.stdin.read().split()))
context = ssl.create_default_context(cafile="/etc/muster/tls/authority.crt")
try:
    reply = urllib.request.urlopen(urllib.request.Request(sys.argv[1], headers=headers), context=context)
except urllib.error.HTTPError as error:
    reply = error
print(reply.status, reply.read().decode())
"""
# What the head would have issued 181 days ago, which is what every host has if the clock is moved on that far.
AGED = """
import sys, time
sys.path.insert(0, "/usr/local/bin/muster")
from muster._core.clock import Clock
from muster._families.certificates import authority
class Earlier(Clock):
    def now(self):
        return time.time() - 181 * 86400
print(authority.Issuer(Earlier()).renew(authority.register()[sys.argv[1]].public_key))
"""
SERVICES = "prometheus prometheus-node-exporter muster-collect-slurm muster-rest muster-certificates"


def asks(cluster, host, url, login="true"):
    """As the user admin, without sudo."""
    done = cluster.lab.ssh(host, f"{login} | {shlex.join(['python3', '-c', ASK, url])}")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_user_gets_no_other_users_name_from_any_port_or_command(cluster, monitor):
    job = cluster.start_job("-w c01")
    monitor.comes_to({"researcher": 1}, 'muster_user_jobs{state="running"}', "user")
    token = "echo admin $(scontrol token | cut -d= -f2)"
    cluster.root("head", "sacctmgr -i add account guests && sacctmgr -i add user admin account=guests")
    assert cluster.lab.ssh("c01", "srun --mem=50 true").returncode == 0
    eventually(lambda: "admin" in cluster.lab.ssh("c01", "sacct --allusers --format=User%20").stdout)

    for host, url in (
        ("watch", "https://127.0.0.1:9341/metrics"),
        ("watch", "https://127.0.0.1:9090/api/v1/query?query=muster_user_jobs"),
        ("c01", "https://head:9100/metrics"),
        ("c01", "https://head:6820/slurm/v0.0.42/jobs"),
    ):
        answer = asks(cluster, host, url)
        assert (answer.split()[0], "researcher" in answer) == ("401", False), url
    for api in ("slurm", "slurmdb"):
        answer = asks(cluster, "c01", f"https://head:6820/{api}/v0.0.42/jobs", token)
        assert (answer.split()[0], "researcher" in answer) == ("200", False)
    assert "researcher" not in cluster.lab.ssh("c01", "sacct --allusers --format=User%20").stdout
    assert "researcher" in cluster.root("c01", "sacct --allusers --format=User%20")
    on_disk = "muster history usage; muster report; grep -ras researcher /var/lib/muster-*; cat /etc/muster/*/password"
    assert cluster.lab.ssh("watch", on_disk).stdout == ""
    hashes = "grep -rlsE 'basic_auth_users|password_digest|bcrypt' /etc/muster"
    assert "web.yml" in cluster.root("c01", hashes)
    assert [cluster.lab.ssh(host, hashes).stdout for host in ("watch", "c01")] == ["", ""]
    monitor.root("muster report -o /tmp/week.html")
    assert cluster.host("watch").file("/tmp/week.html").mode == 0o600
    cluster.finish_job(job)


def test_a_poll_a_scrape_and_a_rest_call_put_no_token_or_password_on_the_wire(cluster, monitor):
    with recorded(cluster, "head", (6820, 6822, 9100), "c01", 6820) as seen:
        polls = monitor.figures("muster_collector_polls_total")[""]
        token = "echo admin $(scontrol token | cut -d= -f2)"
        assert asks(cluster, "c01", "https://head:6820/slurm/v0.0.42/diag", token).startswith("200")
        eventually(lambda: monitor.figures("muster_collector_polls_total")[""] > polls + 1)
    password = monitor.root("cat /etc/muster/telemetry/password")
    assert [each for each in ("eyJhbGci", "X-SLURM", "Basic ", password, "node_cpu") if each in seen[0]] == []


def test_telemetry_goes_on_past_the_end_of_every_certificate_with_no_playbook_run(cluster, monitor):
    def started():
        return [cluster.root(host, f"systemctl show -P MainPID {SERVICES}") for host in cluster.lab.hosts]

    before = started()
    for host in cluster.lab.hosts:
        assert cluster.root(host, "systemctl is-enabled muster-renew.timer") == "enabled"
        cluster.put(host, "/etc/muster/tls/host.crt", cluster.root("head", shlex.join(["python3", "-c", AGED, host])))
    scrape = shlex.join(["python3", "-c", FETCH, "https://c01:9100/metrics", "1"])
    assert "certificate has expired" in cluster.host("watch").run(scrape).stderr
    cluster.playbook("doctor", "--limit=c01").refused("c01: /etc/muster/tls/host.crt has expired, and was not renewed")

    # What each host's timer starts. Until the head has renewed its own, the others try again.
    for host in cluster.lab.hosts:
        cluster.root(host, "systemctl start muster-renew.service")

    monitor.root(scrape)
    days_left = "round((muster_certificate_expiry_timestamp_seconds - time()) / 86400)"
    monitor.comes_to(dict.fromkeys(["", *cluster.lab.hosts], 180), days_left, "node")
    monitor.comes_to({"": 1}, 'muster_collector_up{part="scheduler"}')
    assert started() == before

"""The portal: what open pages cost slurmctld, a download from an app beside a bare nginx, and an upload's memory."""

import contextlib
import io
import json
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.cluster import Cluster
from lab.hosts import Lab
from lab.portal import PASSWORD, Client

PAGES, SECONDS, REFRESH_SECONDS = (20, 200), 60, 4
PATHS = ("/jobs", "/jobs", "/apps", "/cluster")
HOSTS = {
    "head": {
        "groups": ["slurm_controller", "slurm_compute", "slurm_login", "apps", "portal"],
        "preinstalled": "head-node",
    }
}
APP = """
name: Large
type: web
web:
  beforeScript: export PORT=$(get_port) PASSWORD=$(get_password)
  script: |
    mkdir /tmp/served; cd /tmp/served; truncate --size=1G large
    exec python3 -m http.server --bind 127.0.0.1 $PORT
  connect: {method: GET, path: /}
"""
BARE = """
events {{}}
http {{ server {{
    listen 8443 ssl; ssl_certificate /etc/muster/tls/host.crt; ssl_certificate_key /etc/muster/tls/host.key;
    location / {{
        proxy_pass https://127.0.0.1:{door}; proxy_ssl_server_name on; proxy_ssl_name web.user-1001.muster.internal;
        proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;
    }}
}} }}
"""
PEAK_MEMORY = """
for pid in $(pgrep --full '^nginx|muster porta[l]'); do grep VmHWM /proc/$pid/status; done |
awk '{sum += $2} END {print sum}'
"""


def requests_for(cluster, clients):
    """Each has another user's page open, who has a job waiting."""

    def keep_open(at):
        time.sleep(REFRESH_SECONDS * at / len(clients))
        for _refresh in range(SECONDS // REFRESH_SECONDS):
            reply = clients[at].get(PATHS[at % len(PATHS)], headers={"X-Muster-Refresh": "1"})
            assert reply.status_code == 200, reply.text
            time.sleep(REFRESH_SECONDS)

    def count():
        by_user = cluster.root("head", "sdiag").partition("by user")[2]
        return sum(
            int(number) for user, number in re.findall(r"(?m)^\s+(\S+) .* count:(\d+)", by_user) if user != "root"
        )

    for at, client in enumerate(clients):
        client.get(PATHS[at % len(PATHS)])
    before, started = count(), time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(keep_open, range(len(clients))))
    return 60 * (count() - before) / (time.monotonic() - started)


def curl(client, *arguments):
    cookie = f"__Host-muster={client.cookies['__Host-muster']}"
    command = ["curl", "--silent", "--fail", "--noproxy", "*", "--cacert", client.verify, "--cookie", cookie]
    return [*command, "--header", f"Origin: {client.url}", "--output", "/dev/null", *map(str, arguments)]


def download_ratio(cluster, client):
    cluster.user("muster app start large --name large --memory 100M --wait")
    found = json.loads(cluster.user("cat .muster/apps/large/connection.json"))
    cluster.put("head", "/tmp/bare.conf", BARE.format(door=found["door"]))
    cluster.root("head", "nginx -c /tmp/bare.conf > /dev/null 2>&1")
    time.sleep(REFRESH_SECONDS)

    def timed(url):
        started = time.monotonic()
        subprocess.run(curl(client, url), check=True)
        return time.monotonic() - started

    pairs = [
        (timed(f"{client.url}/head/{found['port']}/large"), timed(f"{client.url}:8443/large")) for _round in range(5)
    ]
    cluster.root("head", "nginx -c /tmp/bare.conf -s stop")
    ours, bare = map(statistics.median, zip(*pairs))
    return ours, ours / bare


def upload_megabytes(cluster, client):
    """The sum of the peaks of nginx, the services and the worker, before and during it."""
    cluster.root("head", "systemctl restart muster-portal muster-portal-nginx")
    time.sleep(2)
    client.get("/files")
    with (large := cluster.folder / "large").open("wb") as stream:
        stream.truncate(2 << 30)
    peaks = [int(cluster.root("head", PEAK_MEMORY))]
    with subprocess.Popen(curl(client, "-XPOST", "--upload-file", large, f"{client.url}/upload?name=large")) as sending:
        while sending.poll() is None:
            peaks.append(int(cluster.root("head", PEAK_MEMORY)))
            time.sleep(0.5)
    assert cluster.user("stat --format=%s large") == str(2 << 30)
    return peaks[0] / 1024, (max(peaks) - peaks[0]) / 1024


def main():
    lab = Lab("bench")
    try:
        with tempfile.TemporaryDirectory() as folder:
            lab.add("trixie", HOSTS)
            cluster = Cluster(lab, Path(folder))
            cluster.login = "head"
            (catalogue := Path(folder, "apps")).mkdir()
            (catalogue / "large.yml").write_text(APP)
            variables = {"apps_shipped": [], "apps_catalogue": str(catalogue)}
            with contextlib.redirect_stdout(io.StringIO()):
                cluster.site(variables={**variables, "certificates_names": [lab.hosts["head"]["address"]]}).succeeded()
            users = [f"u{number}" for number in range(PAGES[1])]
            submit = "sbatch --begin=now+1day --chdir=/tmp --wrap true"
            cluster.root("head", f"for u in {' '.join(users)}; do useradd -m $u; runuser -u $u -- {submit}; done")
            cluster.root("head", f"printf '%s:{PASSWORD}\\n' researcher {' '.join(users)} | chpasswd -c SHA256")
            seconds, ratio = download_ratio(cluster, Client.of(cluster, "researcher"))
            print(f"1 GB from an app: {seconds:.1f} s, which is {ratio:.2f} times through a bare nginx", flush=True)
            idle, more = upload_megabytes(cluster, Client.of(cluster, "researcher"))
            print(f"An upload of 2 GB takes {more:.0f} MB more than the {idle:.0f} MB of the idle portal", flush=True)
            clients = [Client.of(cluster, user) for user in users]
            few, many = (requests_for(cluster, clients[:count]) for count in PAGES)
            print(f"{PAGES[0]} pages: {few:.0f} requests a minute. {PAGES[1]} pages: {many / few:.2f} times that")
    finally:
        lab.destroy()


main()

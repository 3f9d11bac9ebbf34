"""site.yml on 4 and 32 lab nodes, beside a play of one ping, and beside the playbook that PEER names."""

import contextlib
import io
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lab.cluster import Cluster, Run
from lab.hosts import Lab

ROUNDS = 3
PING = [{"hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]


def timed(cluster, *arguments):
    started = time.monotonic()
    with contextlib.redirect_stdout(io.StringIO()):
        run = Run.of(["ansible-playbook", "-i", cluster.lab.inventory, *arguments])
    if run.status:
        sys.exit(run.output[-6000:])
    return time.monotonic() - started


def with_cluster_base(hosts):
    """A second inventory. A container cannot mount /home."""
    variables = {"cluster_home": False, "cluster_users": {f"user{number}": {} for number in range(10)}}
    return {"cluster_base": {"hosts": dict.fromkeys(hosts), "vars": variables}}


def measure(cluster, playbook, nodes):
    """Packages are installed beforehand, and every run finds its SSH connections open."""
    ping = cluster.write(PING)
    hosts = {f"c{number:02}": {"groups": ["slurm_compute"]} for number in range(1, nodes + 1)}
    cluster.lab.add("trixie", {"head": {"groups": ["slurm_controller"]}, **hosts})
    timed(cluster, "playbooks/image.yml")
    timed(cluster, ping)
    seconds = {"first run": timed(cluster, playbook)}
    pairs = [(timed(cluster, ping), timed(cluster, playbook)) for _round in range(ROUNDS)]
    seconds["ping"], seconds["rerun"] = map(statistics.median, zip(*pairs))
    cluster.lab.add("trixie", {"new": {"groups": ["slurm_compute"]}})
    timed(cluster, "playbooks/image.yml", "--limit=new")
    timed(cluster, ping)
    seconds["one more node"] = timed(cluster, playbook)
    cluster.lab.discard("new")
    base = f"--inventory={cluster.write(with_cluster_base(cluster.lab.hosts))}"
    timed(cluster, playbook, base)
    seconds["rerun with cluster_base"] = statistics.median(timed(cluster, playbook, base) for _round in range(ROUNDS))
    return seconds


def main():
    print(f"{'playbook':>20} {'nodes':>6} {'run':>24} {'s':>6} {'against ping':>13}")
    for nodes in map(int, sys.argv[1:] or (4, 32)):
        for playbook in filter(None, ["site.yml", os.environ.get("PEER")]):
            lab = Lab("bench")
            try:
                with tempfile.TemporaryDirectory() as folder:
                    seconds = measure(Cluster(lab, Path(folder)), playbook, nodes)
            finally:
                lab.destroy()
            for name, taken in seconds.items():
                print(f"{Path(playbook).name:>20} {nodes:>6} {name:>24} {taken:>6.1f} {taken / seconds['ping']:>13.1f}")


main()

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


def with_more_families(hosts):
    """A second inventory. A container cannot mount /home, and the apps' own packages would only lengthen the build."""
    variables = {"cluster_home": False, "cluster_users": {f"user{number}": {} for number in range(10)}}
    variables |= {"apps_shipped": ["jupyterlab"], "apps_jupyter_command": "/opt/jupyter/bin/jupyter-lab"}
    groups = {"cluster_base": hosts, "apps": hosts, "telemetry": ["head"]}
    return {"all": {"vars": variables}, **{group: {"hosts": dict.fromkeys(names)} for group, names in groups.items()}}


def reruns(cluster, ping, *arguments):
    """The medians of the floor and of the rerun, taken in turns since the machine's speed drifts."""
    pairs = [(timed(cluster, ping), timed(cluster, *arguments)) for _round in range(ROUNDS)]
    return tuple(map(statistics.median, zip(*pairs)))


def measure(cluster, playbook, nodes):
    """Each run's floor and its own seconds. Slurm's packages are installed, and SSH connections are open."""
    ping = cluster.write(PING)
    node = {"groups": ["slurm_compute"], "preinstalled": "node"}
    head = {"groups": ["slurm_controller"], "preinstalled": "head"}
    cluster.lab.add("trixie", {"head": head, **{f"c{number:02}": node for number in range(1, nodes + 1)}})
    timed(cluster, ping)
    seconds = {"first run": (timed(cluster, ping), timed(cluster, playbook))}
    seconds["rerun"] = reruns(cluster, ping, playbook)
    cluster.lab.add("trixie", {"new": node})
    timed(cluster, ping)
    seconds["one more node"] = (timed(cluster, ping), timed(cluster, playbook))
    more = f"--inventory={cluster.write(with_more_families(list(cluster.lab.hosts)))}"
    timed(cluster, playbook, more)
    seconds["rerun with more families"] = reruns(cluster, ping, playbook, more)
    return seconds


def main():
    print(f"{'playbook':>20} {'nodes':>6} {'run':>24} {'ping s':>7} {'s':>6} {'against ping':>13}")
    for nodes in map(int, sys.argv[1:] or (4, 32)):
        for playbook in filter(None, ["site.yml", os.environ.get("PEER")]):
            lab = Lab("bench")
            try:
                with tempfile.TemporaryDirectory() as folder:
                    seconds = measure(Cluster(lab, Path(folder)), playbook, nodes)
            finally:
                lab.destroy()
            for name, (floor, taken) in seconds.items():
                figures = f"{floor:>7.1f} {taken:>6.1f} {taken / floor:>13.1f}"
                print(f"{Path(playbook).name:>20} {nodes:>6} {name:>24} {figures}")


main()

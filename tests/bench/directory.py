"""Syncing a real slapd into a real slurmdbd at two sizes, and a rerun of the example `department` beside a ping."""

import contextlib
import io
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import yaml
from lab.cluster import Cluster, Run
from lab.department import Department
from lab.directories import BASE, Slapd, group_entry, user_entry
from lab.hosts import CHECKOUT, Lab
from lab.podman import podman

PING = [{"hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]
# As many as the floor of site_runs.py has.
NODES = 32
COUNTING = '#!/bin/sh\nprintf . >> /run/sacctmgr-calls\nexec /usr/bin/sacctmgr.real "$@"\n'


@contextlib.contextmanager
def lab_of(hosts, kind):
    lab = Lab("bench")
    try:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            lab.add("trixie", hosts)
            yield kind(lab, Path(folder))
    finally:
        lab.destroy()


def load(cluster, entries):
    (cluster.folder / "all.ldif").write_text("".join(entries))
    podman("cp", str(cluster.folder / "all.ldif"), f"{cluster.lab.container('head')}:/opt/")
    cluster.root("head", "ldapadd -QY EXTERNAL -H ldapi:/// -f /opt/all.ldif > /dev/null")


def syncs(users):
    """The first, which adds everyone, and the next. Every ten users share an account and a primary group."""
    head = {"groups": ["slurm_controller", "slurm_database", "directory"], "preinstalled": "head"}
    with lab_of({"head": head}, Cluster) as cluster:
        server, groups = Slapd(cluster, "head"), [f"g{number}" for number in range(users // 10)]
        members = ([f"u{at * 10 + number}" for number in range(10)] for at in range(len(groups)))
        load(cluster, [user_entry("first", 9999), *map(group_entry, groups, range(50_000, 99_999), members)])
        cluster.variables |= server.variables(Slapd.reader) | {"directory_base": BASE, "directory_home_folders": []}
        cluster.site(variables={"directory_accounts": dict.fromkeys(groups)}).succeeded()
        cluster.root("head", "systemctl stop muster-directory.timer muster-directory")
        cluster.root("head", "mv /usr/bin/sacctmgr /usr/bin/sacctmgr.real")
        cluster.put("head", "/usr/bin/sacctmgr", COUNTING, "755")
        load(cluster, [user_entry(f"u{at}", 10_000 + at, gid=50_000 + at // 10) for at in range(users)])
        podman("cp", str(CHECKOUT / "tests/lab/sync_call.py"), f"{cluster.lab.container('head')}:/opt/")
        measured = [json.loads(cluster.root("head", "python3 /opt/sync_call.py")) for _sync in range(2)]
        assert int(cluster.root("head", "sacctmgr -nP show association format=User | grep -c ^u")) == users
        return measured


def rerun():
    hosts = yaml.safe_load((CHECKOUT / "extensions/molecule/department/hosts.yml").read_text())["hosts"]
    hosts |= {f"c{number:02}": {**hosts["c01"], "groups": ["slurm_compute"]} for number in range(3, NODES + 1)}
    with lab_of(hosts, Department) as site:

        def timed(playbook):
            started = time.monotonic()
            Run.of(["ansible-playbook", *site.inventory(), playbook]).succeeded()
            return time.monotonic() - started

        timed("site.yml")
        pairs = [(timed(site.write(PING)), timed("site.yml")) for _round in range(3)]
        return tuple(map(statistics.median, zip(*pairs)))


def main():
    floor, taken = rerun()
    print(
        f"A rerun of department with {NODES} nodes: {taken:.1f} s, which is {taken / floor:.1f} times a ping",
        flush=True,
    )
    largest = int(sys.argv[1]) if sys.argv[1:] else 20_000
    small, large = syncs(largest // 10), syncs(largest)
    for name, tenth, whole in zip(("The first sync", "With no change"), small, large):
        print(
            f"{name}: {whole[0]:.1f} s for {largest} users, which is {whole[0] / tenth[0]:.1f} times a tenth. "
            f"Calls of sacctmgr: {tenth[1]} and {whole[1]}. Commands and files written: {tenth[2]} and {whole[2]}"
        )


main()

"""What a rerun costs the control node at 500 and 5,000 hosts, beside a play of one ping. No host exists."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from lab.cluster import plain_environment
from lab.hosts import CHECKOUT

PING = [{"hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]


def write_inventory(folder, nodes):
    """A user for every five nodes, and variables in files, which Ansible loads for each host."""
    compute = f"[slurm_compute]\nc[00001:{nodes:05}]\n[gpu]\nc[00001:{nodes // 10:05}]\n"
    heads = "[slurm_controller]\nhead\n[slurm_database]\nhead\n"
    (folder / "hosts").write_text(f"{heads}{compute}[cluster_base:children]\nslurm_controller\nslurm_compute\n")
    variables = {
        "ansible_connection": "table",
        "ansible_become": False,
        "ansible_python_interpreter": "/usr/bin/python3",
        "slurm_partitions": {"all": {"groups": ["slurm_compute"]}, "gpu": {"groups": ["gpu"]}},
        "cluster_users": {f"user{at}": {"uid": 5000 + at, "comment": "{{ department }}"} for at in range(nodes // 5)},
        "department": "Biology",
    }
    (folder / "group_vars").mkdir()
    (folder / "group_vars/all.yml").write_text(yaml.safe_dump(variables))


def measure(folder, playbook, nodes):
    """CPU seconds of all its processes, megabytes of the largest, and the bytes that the first node was sent."""
    sent = Path(tempfile.mkdtemp(dir=folder))
    environment = {
        **plain_environment(),
        "ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).with_name("connections")),
        "BENCH_NODES": f"c[00001-{nodes:05}]",
        "BENCH_SENT": str(sent),
    }
    with (sent / ".output").open("w+") as output:
        command = ["ansible-playbook", "--inventory", folder / "hosts", playbook]
        run = subprocess.Popen(
            command, cwd=CHECKOUT, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        _pid, status, used = os.wait4(run.pid, 0)
        if status:
            sys.exit((sent / ".output").read_text()[:6000])
    calls = (sent / "c00001").read_text().split()
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, sum(map(int, calls))


def main():
    print(
        f"{'playbook':>9} {'nodes':>6} {'CPU s':>7} {'growth':>7} {'peak MB':>8} {'growth':>7} {'bytes to a node':>16}"
    )
    first = {}
    for nodes in map(int, sys.argv[1:] or (500, 5000)):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_inventory(folder, nodes)
            (folder / "ping.yml").write_text(yaml.safe_dump(PING))
            for playbook in (folder / "ping.yml", CHECKOUT / "site.yml"):
                seconds, peak, sent = measure(folder, playbook, nodes)
                least_seconds, least_peak = first.setdefault(playbook.name, (seconds, peak))
                print(
                    f"{playbook.name:>9} {nodes:>6} {seconds:>7.1f} {seconds / least_seconds:>7.1f} "
                    f"{peak:>8.0f} {peak / least_peak:>7.1f} {sent:>16}",
                    flush=True,
                )


main()

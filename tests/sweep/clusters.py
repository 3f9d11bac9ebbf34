"""A sweep's cluster as the control node sees it: two hosts, and the worker on its head."""

import io
import json
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import yaml
from lab.cluster import Run
from lab.hosts import CHECKOUT

_FIXTURES = r"""
mkdir -p /opt/sweep/dir /opt/sweep/marks /dev/sweep
chmod 1777 /opt/sweep/dir /opt/sweep/marks
printf '#!/bin/sh\nexit 0\n' > /opt/sweep/ok
printf '#!/bin/sh\nexit 1\n' > /opt/sweep/fail
printf '#!/bin/sh\nexec sleep 1000\n' > /opt/sweep/hang
chmod 755 /opt/sweep/ok /opt/sweep/fail /opt/sweep/hang
for pair in 0:null 1:zero 2:full 3:random; do ln -sf /dev/${pair#*:} /dev/sweep/gpu${pair%:*}; done
# slurmd then finds the same processors on any machine.
echo 'HWLOC_SYNTHETIC="package:2 core:4 pu:1"' > /etc/default/slurmd
"""
_KEEP_ADDRESS = """
grep -q ' {host}$' /etc/hosts || getent ahostsv4 {host} | awk 'NR == 1 {{print $1, "{host}"}}' >> /etc/hosts
"""
# The jobs' processes are in slurmd's unit.
_STOP = """
for unit in slurmd slurmctld; do systemctl kill --signal=KILL $unit || true; systemctl stop $unit || true; done
rm -rf /var/spool/slurmd/* /opt/sweep/dir/* /opt/sweep/missing /var/cache/muster-shadow-*
"""
_SAVE = """
systemctl stop slurmctld
tar -C / -cf /opt/sweep/good.tar etc/slurm var/spool/slurmctld
systemctl start slurmctld
"""
_RESTORE = """
rm -rf /var/spool/slurmctld /etc/slurm
tar -C / -xf /opt/sweep/good.tar
systemctl start slurmctld slurmd
"""


class WorkerError(Exception):
    pass


def code():
    """The product and the worker as they are now. A sweep keeps to them, whatever is edited meanwhile."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for folder in ("plugins/module_utils", "tests/sweep"):
            archive.add(
                CHECKOUT / folder, Path(folder).name, filter=lambda each: None if "__pyc" in each.name else each
            )
    return packed.getvalue()


class SweptCluster:
    def __init__(self, ssh_config, head, free):
        self.ssh_config, self.head, self.free = ssh_config, head, free
        self.version, self._worker = "", None

    def _ssh(self, host, command):
        return ["ssh", "-F", str(self.ssh_config), f"admin@{host}", f"sudo {command}"]

    def _root(self, host, script="", command="sh -eus", given=b""):
        done = subprocess.run(
            self._ssh(host, command), input=given or script.encode(), capture_output=True, timeout=300, check=False
        )
        if done.returncode:
            raise WorkerError(f"{host}: {done.stderr.decode()}")
        return done.stdout.decode()

    def _has(self, host, path):
        return bool(self._root(host, f"ls {path} 2>/dev/null || true"))

    @property
    def is_built(self):
        return self._has(self.free, "/var/spool/slurmd/conf-cache") or self._has(self.head, "/opt/sweep/good.tar")

    def furnish(self):
        made = "for name in alice bob; do id -u $name 2>/dev/null || { useradd $name; id -u $name; }; done"
        uids = zip(("alice", "bob"), self._root(self.head, made).split())
        users = "".join(f"id {name} || useradd --uid {uid} {name}\n" for name, uid in uids)
        # Under load the lab's DNS drops a question now and then, and a daemon then waits for 5 s.
        names = "".join(_KEEP_ADDRESS.format(host=host) for host in (self.head, self.free))
        for host in (self.head, self.free):
            self._root(host, users + names + _FIXTURES)

    def build(self):
        self.furnish()
        both = {self.head: None, self.free: None}
        groups = {"slurm_controller": {self.head: None}, "slurm_database": {self.head: None}, "slurm_compute": both}
        variables = {
            "ansible_ssh_common_args": f"-F '{self.ssh_config}'",
            "ansible_ssh_args": "-o ControlMaster=auto -o ControlPersist=30s",
            "ansible_user": "admin",
            "ansible_python_interpreter": "/usr/bin/python3",
            "slurm_confinement": False,
        }
        with tempfile.NamedTemporaryFile("w", suffix=".yml") as inventory:
            children = {name: {"hosts": hosts} for name, hosts in groups.items()}
            yaml.safe_dump({"all": {"vars": variables, "children": children}}, inventory)
            inventory.flush()
            Run.of(["ansible-playbook", "-i", inventory.name, "site.yml"]).succeeded()

    def start(self, packed):
        """Puts this code on a cluster that site.yml has built, and leaves the worker ready."""
        self.furnish()
        self._root(self.head, "rm -rf /opt/sweep/code; mkdir /opt/sweep/code")
        self._root(self.head, command="tar -x --no-same-owner -C /opt/sweep/code", given=packed)
        if self._has(self.head, "/opt/sweep/good.tar"):
            self.reset()
            return
        for host in (self.head, self.free):
            self._root(host, "systemctl restart slurmd")
        self._prepare()
        self._root(self.head, _SAVE)

    def reset(self):
        """Back to the baseline with an empty queue, whatever has happened, and without the product's help."""
        self.stop()
        for host in (self.free, self.head):
            self._root(host, _STOP)
        self._root(self.head, _RESTORE)
        self._root(self.free, "systemctl start slurmd")
        self._prepare()

    def _prepare(self):
        command = self._ssh(self.head, f"env -C /opt/sweep/code python3 -m sweep.worker {self.head} {self.free}")
        self._worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        report = self.ask({"order": "prepare"})
        if report["is_broken"]:
            raise WorkerError(f"{self.head} is not ready: {report['faults']} {report['notes']}")
        self.version = report["version"]

    def ask(self, order):
        """Every wait of the worker's has an end, and ssh gives up on a host that is gone."""
        with suppress(BrokenPipeError):
            print(json.dumps(order), file=self._worker.stdin, flush=True)
        if not (line := self._worker.stdout.readline()):
            raise WorkerError(f"The worker on {self.head} has ended.")
        return json.loads(line)

    def stop(self):
        if self._worker:
            with suppress(subprocess.TimeoutExpired, BrokenPipeError):
                self._worker.communicate(timeout=10)
            self._worker.kill()
            self._worker = None

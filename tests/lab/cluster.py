"""What the scenarios' tests do to a lab: run playbooks as an admin would, and look at its hosts."""

import base64
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import testinfra
import yaml

from .hosts import CHECKOUT

DAEMONS = "munge slurmctld slurmd slurmdbd slurmrestd sackd mariadb"


def eventually(look, seconds=90):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"Still {seen!r} after {seconds} s"
        time.sleep(0.5)
    return seen


def plain_environment():
    """An admin's shell: without the settings that make and Molecule hand to the verifier."""
    theirs = ("ANSIBLE_", "MOLECULE_", "MAKE", "MFLAGS")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    if other := os.environ.get("LAB_ANSIBLE"):
        kept["PATH"] = f"{CHECKOUT}/.venv/{other}/bin:{kept['PATH']}"
    return {**kept, "PYTHONPATH": "", "ANSIBLE_NOCOLOR": "1", "PY_COLORS": "0"}


@dataclass
class Run:
    status: int
    output: str

    @classmethod
    def of(cls, command, cwd=CHECKOUT, **environment):
        if "MOLECULE_SCENARIO_NAME" in os.environ:
            # At the default, a run that only waits takes a twentieth of a processor.
            environment["ANSIBLE_INTERNAL_POLL_INTERVAL"] = "0.01"
        done = subprocess.run(
            list(map(str, command)),
            cwd=cwd,
            env={**plain_environment(), **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=3600,
            check=False,
        )
        print(done.stdout[-6000:])
        return cls(done.returncode, done.stdout)

    @property
    def text(self):
        """Without the line breaks that Ansible puts into long messages."""
        return " ".join(self.output.split())

    @property
    def summary(self):
        return re.search(r"(?s)\nSUMMARY \*+\n(.*?)\n\n", self.output)[1]

    def hosts_with(self, counter):
        counts = re.findall(rf"^(\S+)\s+: ok=.*\b{counter}=(\d+)", self.output, re.MULTILINE)
        assert counts, "The run has no recap"
        return {host for host, count in counts if int(count)}

    @property
    def changed(self):
        return self.hosts_with("changed")

    @property
    def failed(self):
        return self.hosts_with("failed")

    def module_calls(self, host):
        """Of a run with -vvv."""
        return len(re.findall(rf"(?m)^<{host}\.\S+> SSH: EXEC .*python3", self.output))

    def succeeded(self):
        assert self.status == 0
        return self

    def refused(self, *words):
        assert self.status != 0
        for each in words:
            assert each in self.text
        assert "Traceback" not in self.output
        return self


def commit_a_copy(origin):
    """Copies the working tree into the folder `origin`, and commits it there."""
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_symlink() or (CHECKOUT / name).is_file():
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, origin / name, follow_symlinks=False)
    commit = ["-c", "user.name=lab", "-c", "user.email=lab@example.org", "commit", "--quiet", "--message=Copy"]
    for arguments in (["init", "--quiet"], ["add", "--all"], commit):
        Run.of(["git", *arguments], cwd=origin).succeeded()
    return origin


def kill_when(command, has_happened):
    """Ends a run as a power cut on the control node would."""
    options = {"cwd": CHECKOUT, "env": plain_environment(), "stdin": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(list(map(str, command)), **options) as run:
        try:
            eventually(lambda: run.poll() is not None or has_happened(), 300)
            assert run.poll() is None, "The run ended before it could be killed"
        finally:
            # Ansible's workers each lead a session of their own.
            tree = [run.pid]
            for pid in tree:
                with suppress(OSError):
                    os.kill(pid, signal.SIGSTOP)
                    tree += map(int, subprocess.getoutput(f"pgrep --parent {pid}").split())
            for pid in tree:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)


class Cluster:
    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self._numbers = itertools.count()
        # What every later run starts from.
        self.variables = {}
        self.login = "login1"
        # Most commands cost less than their login, so they share one. A test of logging in calls `lab.ssh`.
        self._sockets = tempfile.TemporaryDirectory(prefix="lab-ssh-")
        self._shared = ["-oControlMaster=auto", "-oControlPersist=20", f"-oControlPath={self._sockets.name}/%r@%n"]

    def host(self, name):
        return testinfra.get_host(
            f"ssh://admin@{name}", ssh_config=str(self.lab.ssh_config), sudo=True, ssh_extra_args=" ".join(self._shared)
        )

    def root(self, name, command):
        return self.host(name).check_output(command)

    def install_stand_in(self, name, source, path):
        self.put(name, path, f"#!/usr/bin/python3\n{(CHECKOUT / 'tests/stand_ins' / source).read_text()}", "755")

    def put(self, name, path, text, mode="644"):
        self.root(name, f"mkdir -p $(dirname {path}) && printf %s {shlex.quote(text)} > {path} && chmod {mode} {path}")

    def hosts_in(self, group):
        return [name for name, host in self.lab.hosts.items() if group in host["groups"]]

    @property
    def suite(self):
        return self.root("head", ". /etc/os-release; echo $VERSION_CODENAME")

    def user(self, command, name=None):
        done = self.lab.ssh(name or self.login, command, "researcher", *self._shared)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def inventory(self, variables=None, host_variables=None, groups=None):
        """The lab's inventory and a second one on top of it, as arguments."""
        children = {group: {"hosts": dict.fromkeys(hosts)} for group, hosts in (groups or {}).items()}
        overlay = {"vars": {**self.variables, **(variables or {})}, "hosts": host_variables or {}, "children": children}
        return ["-i", self.lab.inventory, "-i", self.write({"all": overlay})]

    def site(self, *arguments, **inventory):
        return Run.of(["ansible-playbook", *self.inventory(**inventory), "site.yml", *arguments])

    def playbook(self, name, *arguments, **variables):
        """A day-two playbook, with its variables as text, as a survey gives them."""
        return Run.of(self.command(name, *arguments, **variables))

    def command(self, name, *arguments, **variables):
        answers = [f"--extra-vars={key}={shlex.quote(str(value))}" for key, value in variables.items()]
        return ["ansible-playbook", *self.inventory(), f"playbooks/{name}.yml", *answers, *arguments]

    def play(self, tasks, *arguments, host="head"):
        playbook = self.write([{"hosts": host, "gather_facts": False, "become": True, "tasks": tasks}])
        return Run.of(["ansible-playbook", *self.inventory(), playbook, *arguments])

    def module(self, name, /, *arguments, host="head", **options):
        """The module's result, whether it failed or not."""
        call = {f"muster.hpc.{name}": options, "register": "result", "ignore_errors": True}
        show = {"ansible.builtin.debug": {"msg": "RESULT={{ result | to_json | b64encode }}"}}
        shown = self.play([call, show], *arguments, host=host).succeeded().output
        return json.loads(base64.b64decode(re.search(r"RESULT=([\w+/=]+)", shown)[1]))

    def write(self, content):
        path = self.folder / f"file-{next(self._numbers)}.yml"
        path.write_text(yaml.safe_dump(content, sort_keys=False))
        return path

    def node(self, name):
        shown = self.root("head", f"scontrol --future show node {name}")
        return {
            **dict(re.findall(r"(\w+)=(\S*)", shown)),
            **dict(re.findall(r"^ +(Reason)=(.*) \[", shown, re.MULTILINE)),
        }

    def setting(self, key):
        return re.search(rf"^{key} *= (.*)$", self.root("head", "scontrol show config"), re.MULTILINE)[1]

    def start_times(self):
        command = f"systemctl show --property=Id,ActiveEnterTimestampMonotonic,MainPID {DAEMONS}"
        return {name: self.root(name, command) for name in self.lab.hosts}

    def start_job(self, options=""):
        """A job that runs until `finish_job`, and that Slurm may not requeue."""
        wait = "until [ -e /tmp/finish-$SLURM_JOB_ID ]; do sleep 0.3; done"
        job = self.user(f"sbatch --parsable --no-requeue --mem=50 --output=/dev/null {options} --wrap '{wait}'")
        eventually(lambda: self.user(f"squeue --noheader --jobs={job} --format=%T") == "RUNNING")
        return job

    def finish_job(self, job):
        state, node = self.user(f"squeue --noheader --jobs={job} --format='%T %B'").split()
        assert state == "RUNNING"
        self.root(node, f"touch /tmp/finish-{job}")
        eventually(lambda: self.root(self.login, f"sacct -nXP --jobs={job} --format=State") == "COMPLETED")
        eventually(lambda: job not in self.user("squeue --noheader --format=%A").split())

    def secrets(self):
        """Each secret, in the forms in which it could leak."""
        found = [self.root(self.hosts_in("slurm_database")[0], "cat /etc/slurm/slurmdbd.password")]
        for key in ("munge", "jwt"):
            found.append(self.root("head", f"base64 -w0 /etc/slurm/muster/{key}.key")[:40])
            found.append(self.root("head", f"od -An -tx1 -N16 /etc/slurm/muster/{key}.key").replace(" ", ""))
        assert all(len(secret) >= 12 for secret in found)
        return found

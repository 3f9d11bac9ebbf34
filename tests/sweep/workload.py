"""The busy queue, and the judge of what became of it. The judge asks Slurm and the kernel, and never the product."""

import fcntl
import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .baseline import FOLDER
from .commands import run, within

_MARKS, _GATE, _SCRIPT = FOLDER / "marks", FOLDER / "gate", FOLDER / "job"
# A running job waits for the gate's lock, which costs no processor time.
_JOB = f"""#!/bin/sh
set -eu
mark={_MARKS}/$SLURM_JOB_NAME${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}
case $1 in
    step) exec srun --ntasks=1 {_SCRIPT} wait ;;
    wait*) echo $$ $SLURM_JOB_ID > $mark.pid; flock --shared {_GATE} true ;;
esac
if [ $1 = wait-then-step ]; then srun --ntasks=1 true; fi
touch $mark.done
"""
_ACCOUNTS = {"alice": "physics", "bob": "chemistry"}
# Together they take every CPU of the busy node.
_RUNNING = {
    "gpu": ("alice", "wait", "--time=2-0 --cpus-per-task=2 --gres=gpu:1 --licenses=lic:2 --constraint=fast --mem=200"),
    "step": ("bob", "step", "--time=2-0 --cpus-per-task=2"),
    "later": ("alice", "wait-then-step", "--time=2-0 --ntasks=3 --mem-per-cpu=50"),
}
_PENDING = {
    "whole": ("alice", "--time=2-0 --ntasks=8 --gres=gpu:2 --licenses=lic:4 --constraint=fast --mem=800"),
    "array": ("bob", "--time=1:00:00 --array=3-19:4"),
    "plain": ("bob", "--gres=gpu:lab:1"),
    "dependent": ("bob", "--time=2-0 --dependency=afterok:{gpu}"),
    "held": ("alice", "--time=10 --hold"),
    "begins": ("bob", "--time=10 --begin=now+2days"),
}
_TASKS = ("3", "7", "11", "15", "19")
# Any other reason is no verdict: it makes the queue run out at once.
_GOOD_REASONS = (
    *("None", "Resources", "Priority", "Licenses", "Dependency", "JobHeldUser", "BeginTime"),
    # These outlast a partition's closing. The worker looks at the partitions themselves.
    *("PartitionDown", "PartitionInactive"),
)
_ENDED_BADLY = ("CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "PREEMPTED")
RUN_OUT_SECONDS = 100


@dataclass(frozen=True)
class Seen:
    state: str
    reason: str
    start: str
    limit: str
    id: str


class QueueError(Exception):
    pass


class Workload:
    def __init__(self):
        _SCRIPT.write_text(_JOB)
        _SCRIPT.chmod(0o755)
        self._gate = os.open(_GATE, os.O_RDONLY | os.O_CREAT, 0o644)
        self.ids, self._processes, self._first, self._srun = {}, {}, {}, None
        # Whether the last look found anything unusual.
        self.is_in_doubt = False

    def fill(self):
        shutil.rmtree(_MARKS, ignore_errors=True)
        _MARKS.mkdir()
        _MARKS.chmod(0o1777)
        fcntl.flock(self._gate, fcntl.LOCK_EX)
        ids = {name: _submit(name, *job) for name, job in _RUNNING.items()}
        srun = ["srun", *_named("srun", "bob"), "--time=2-0", "--mem=50", str(_SCRIPT), "wait"]
        silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._srun = subprocess.Popen(srun, **silent, **_as_user("bob"))
        running = [*_RUNNING, "srun"]
        if not within(60, lambda: all(_mark(name) for name in running), 0.1):
            raise QueueError(f"The running jobs did not start: {run('squeue').stdout}")
        self._processes = {name: _process(_mark(name)[0]) for name in running}
        ids["srun"] = _mark("srun")[1]
        ids |= {name: _submit(name, user, "quick", asks.format(**ids)) for name, (user, asks) in _PENDING.items()}
        array = ids.pop("array")
        self.ids = {**ids, **{f"array_{task}": f"{array}_{task}" for task in _TASKS}}
        self._first = self._queue()
        states = {name: seen.state for name, seen in self._first.items()}
        if states != {name: "RUNNING" if name in running else "PENDING" for name in self.ids}:
            raise QueueError(f"The queue is not as it was submitted: {states}")
        self.is_in_doubt = False

    def watch(self, seconds):
        within(seconds, lambda: any(_process(pid) != (pid, born) for pid, born in self._processes.values()), 2)

    def losses(self):
        """What has happened to each job that is not as it was, by its name."""
        queue = within(45, self._queue)
        if not queue:
            return dict.fromkeys(self.ids, "is gone, or slurmctld does not answer")
        lost = {name: fate for name in self.ids if (fate := self._fate(name, queue.get(name)))}
        waiting = [queue.get(name) for name in self.ids if name not in self._processes]
        self.is_in_doubt = not all(seen and seen.state == "PENDING" and _is_good(seen.reason) for seen in waiting)
        return lost

    def _fate(self, name, seen):
        if not seen:
            # squeue hides the tasks beyond MaxArraySize. A queued job that is really gone fails to run out.
            return "is gone" if name in self._processes else ""
        if name not in self._processes:
            return f"is {seen.state} ({seen.reason})" if seen.state in _ENDED_BADLY else ""
        first = self._first[name]
        if seen.state != "RUNNING":
            return f"was running and is {seen.state} ({seen.reason})"
        if (seen.start, seen.limit) != (first.start, first.limit):
            return f"started at {first.start} for {first.limit}, and now at {seen.start} for {seen.limit}"
        return "" if _process(self._processes[name][0]) == self._processes[name] else "has lost its process"

    def run_out(self, patience=RUN_OUT_SECONDS):
        """Lets every job run to its end, and gives the fate of each that does not get there."""
        fcntl.flock(self._gate, fcntl.LOCK_UN)
        # An admin's hold is not the user's to lift.
        run("scontrol", "release", self.ids["held"], **_as_user("alice"))
        run("scontrol", "update", f"JobId={self.ids['begins']}", "StartTime=now")
        left = dict.fromkeys(self.ids)

        def has_ended():
            queue = self._queue()
            for name in list(left):
                seen = left[name] = queue.get(name)
                if (seen.state == "COMPLETED") if seen else _is_done(name):
                    del left[name]
            return not left or any(seen and seen.state in _ENDED_BADLY for seen in left.values())

        within(patience, has_ended, 0.5)
        self._srun.poll()
        failed = {name: seen for name, seen in left.items() if seen and seen.state in _ENDED_BADLY}
        self.ids = {}
        return {
            name: f"did not get to its end: {f'{seen.state} ({seen.reason})' if seen else 'gone'}"
            for name, seen in (failed or left).items()
        }

    def numbers(self, names):
        return [self._first[name].id for name in names]

    def _queue(self):
        printed = run("squeue", "--noheader", "--all", "--array", "--states=all", "--format=%i|%T|%r|%S|%l|%A").stdout
        rows = {label: Seen(*rest) for label, *rest in (line.split("|") for line in printed.splitlines())}
        return {name: rows[label] for name, label in self.ids.items() if label in rows}


def _is_good(reason):
    # Slurm says the latter of a job whose nodes a job ahead of it waits for.
    return reason in _GOOD_REASONS or reason.startswith("Nodes required for job are DOWN, DRAINED or reserved")


def _named(name, user):
    return [f"--job-name={name}", f"--account={_ACCOUNTS[user]}"]


def _as_user(user):
    account = pwd.getpwnam(user)
    environment = {"PATH": os.environ["PATH"], "USER": user}
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "cwd": "/tmp", "env": environment}


def _submit(name, user, does, asks):
    options = [*_named(name, user), f"--output={_MARKS}/{name}.out", *asks.split()]
    done = run("sbatch", "--parsable", *options, str(_SCRIPT), does, **_as_user(user))
    if done.returncode:
        raise QueueError(f"The job {name} was not taken: {done.stderr}")
    return done.stdout.strip()


def _mark(name):
    path = _MARKS / f"{name}.pid"
    return path.read_text().split() if path.exists() else []


def _is_done(name):
    return (_MARKS / f"{name}.done").exists()


def _process(pid):
    """Its id and its start time, while it lives and is not stopped."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] in "ZT" else (pid, fields[19])

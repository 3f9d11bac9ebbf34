"""Runs on a lab's head: times a rehearsal on a made-up cluster of so many nodes and queued jobs.

That cluster's slurmctld runs in a sandbox, with no slurmd and no accounting. Its nodes are full, and each job is
submitted by itself. The change lowers MaxTime, which strands a fifth of the queue.
"""

import itertools
import json
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from module_utils._core.clock import Clock
from module_utils._core.runner import Runner
from module_utils._drivers.slurm.installation import Installation
from module_utils._families.slurm.head import Head
from module_utils._families.slurm.rehearsal.rehearse import rehearse
from module_utils._families.slurm.shadow.daemons import shadow
from module_utils._families.slurm.shadow.files import FOLDER, STATE, Files
from module_utils._families.slurm.shadow.state import State

# pylint: disable=protected-access
HEAD = Head(Installation(Runner(lambda line: None)), Clock())
REPEATS = 7
CONF = """\
ClusterName=bench
SlurmctldHost=localhost
SlurmUser=slurm
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
ProctrackType=proctrack/linuxproc
MpiDefault=none
MaxJobCount=50000
EnforcePartLimits=ALL
NodeName=n[0001-{nodes:04}] CPUs=32 RealMemory=128000
PartitionName=batch Nodes=ALL Default=YES DefMemPerCPU=2000 MaxTime={longest}
"""
SHAPES = [
    f"--time={time_limit} {size} {memory}"
    for time_limit, size, memory in itertools.product(
        ("10", "1:00:00", "4:00:00", "12:00:00", "2-00:00:00"),
        ("--ntasks=1", "--cpus-per-task=4", "--cpus-per-task=16", "--nodes=2 --ntasks=64", "--nodes=8 --ntasks=256"),
        ("", "--mem=8G"),
    )
]


class Stopwatch(Clock):
    """It starts once the state is in place, and looks often."""

    started = 0.0

    def sleep(self, seconds):
        time.sleep(0.01)

    def starting_with(self, state):
        watch = self

        class Watched(State):
            def write(self, *arguments):
                super().write(*arguments)
                watch.started = time.monotonic()

        return Watched(state.files, state.job_folders)


@contextmanager
def running(head, files, state):
    """No node answers, so calls to them are kept open for as long as Slurm allows."""
    with shadow(head, files, changes={"MessageTimeout": "100", "TCPTimeout": "100"}) as copy:
        copy.keep_nodes_silent()
        verdict = copy.start_slurmctld(state)
        assert not verdict.fault, verdict.fault
        yield copy


def made_state(head, files, nodes, jobs):
    names = [f"n{number:04}" for number in range(1, nodes + 1)]
    commands = ["salloc --no-shell --immediate=60 --nodes=10 --exclusive --time=20:00:00"] * (nodes // 10)
    commands += [f"sbatch --wrap=true {SHAPES[number % len(SHAPES)]}" for number in range(jobs)]
    with running(head, files, State({}, [])) as live:
        live.slurm.mark_down(names, "bench")
        live.slurm.mark_idle(names)
        live._box.write(FOLDER / "submit", "\n".join(commands).encode())
        reply = live._box.run(["sh", "-e", str(FOLDER / "submit")], timeout=3000)
        assert not reply.status, reply.stderr[-500:]
        live.run("scontrol", "shutdown", "slurmctld")
        live._daemon.wait(120)
        return State.read(live._box.path(STATE))


def bare_start(files, state):
    """From the start of the process to its first answer."""
    watch = Stopwatch()
    with running(replace(HEAD, clock=watch), files, watch.starting_with(state)):
        return time.monotonic() - watch.started


def rehearsal(head, before, after, live, jobs):
    started = time.monotonic()
    found = rehearse(head, before, after, live._box.path(STATE), live.slurm)
    seconds = time.monotonic() - started
    fates = [(job.fate, job.reason) for job in found.jobs]
    assert fates == [("waits", "PartitionTimeLimit")] * (jobs // 5), (set(fates), len(fates), replace(found, jobs=[]))
    assert sum(shape.jobs for shape in found.shapes) == jobs // 5, found.shapes
    return seconds


def main(nodes, jobs):
    with tempfile.TemporaryDirectory(dir="/opt") as folder:
        Path(folder).chmod(0o755)
        head = replace(HEAD, installation=Installation(HEAD.installation.runner, conf_dir=folder))
        before, after = (
            head.configuration({"slurm.conf": CONF.format(nodes=nodes, longest=longest)}) for longest in ("7-0", "1-0")
        )
        Path(folder, "slurm.conf").write_text(before.files["slurm.conf"], encoding="utf-8")
        files = Files(Path(folder))
        state = made_state(head, files, nodes, jobs)
        with running(head, files, state) as live:
            assert sum(job.state == "PENDING" for job in live.slurm.jobs()) == jobs
            runs = [(bare_start(files, state), rehearsal(head, before, after, live, jobs)) for run in range(REPEATS)]
    bare, rehearsed = map(statistics.median, zip(*runs))
    print(json.dumps({"bare": bare, "rehearsal": rehearsed, "stranded": jobs // 5}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Turning slurmrestd's replies into metrics, beside a bare json.loads of them, and what a poll writes."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "collections"))

from ansible_collections.muster.hpc.plugins.module_utils._core.clock import Clock
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.rest import RestClient
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.token import TokenSource
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.config import Config
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.metrics import cluster_metrics
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.recorder import Recorder
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.sources import SlurmSource
from stand_ins.slurmrestd import Slurmrestd, job, node, wrapped

ROUNDS = 3
# The fields that Muster does not read, in the forms and at the size that they have in a real job of about 5 KB.
UNREAD = {
    **{f"some_number_field_{at}": wrapped(at or None) for at in range(32)},
    **{f"some_text_field_{at}": "" if at % 4 else f"/home/researcher/project/run-{at}" for at in range(64)},
    **{f"some_flag_field_{at}": ["ACCRUE_COUNT_CLEARED"] if at % 2 else at for at in range(16)},
}


def write_replies(folder, nodes):
    def some_job(number):
        own = {"user_name": f"user{number % 500}", "account": f"lab{number % 50}", **UNREAD}
        if number % 2:
            return job(42, number, nodes=f"c{number % nodes}", **own)
        return job(42, number, "PENDING", nodes="", state_reason="Priority", **own)

    gres = {"gres": "gpu:a100:4(S:0-1)", "used": "gpu:a100:2(IDX:0-1)"}
    for name, records in (
        ("nodes", (node(42, f"c{at}", ("MIXED",), allocated=4, **gres) for at in range(nodes))),
        ("jobs", map(some_job, range(1, 10 * nodes + 1))),
    ):
        with (folder / name).open("w") as stream:
            stream.write(f'{{"{name}": [')
            stream.writelines(f"{',' * bool(at)}{json.dumps(record)}" for at, record in enumerate(records))
            stream.write("]}")


def snapshot_of(bodies):
    server = Slurmrestd(Clock(), 42)
    server.bodies = bodies
    return SlurmSource(RestClient(server, ["http://head:6820"], TokenSource(server, Clock(), "bench"))).read()


def measure(kind, folder):
    """In a process of its own, so that the peak of its memory is this work's."""
    bodies = {name: (folder / name).read_bytes() for name in ("nodes", "jobs")}
    started = time.process_time()
    kept = (
        [json.loads(body) for body in bodies.values()]
        if kind == "loads"
        else cluster_metrics(snapshot_of(bodies), 9999)
    )
    print(
        json.dumps([time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, len(kept)])
    )


def least(kind, folder):
    command = [sys.executable, __file__, kind, folder]
    return min(
        json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[:2] for _round in range(ROUNDS)
    )


def writes(folder):
    first = snapshot_of({name: (folder / name).read_bytes() for name in ("nodes", "jobs")})
    ended = [
        replace(run, state="completed", end_time=9000) if at % 100 == 0 else run for at, run in enumerate(first.jobs)
    ]
    recorder = Recorder(Config("slurm", "bench", str(folder), retention_days=36500), Clock())
    seconds = []
    for at, (name, snapshot) in enumerate(
        (("first", first), ("no change", first), ("1% ended", replace(first, jobs=ended)))
    ):
        started = time.monotonic()
        recorder.record(snapshot, 10_000 + 60 * at)
        spooled = recorder.spool.size
        runs = len(recorder.spool.read(recorder.spool.waiting()[0]).runs)
        recorder.flush()
        seconds.append(time.monotonic() - started)
        print(f"{name:>10}: {runs:>6} jobs, {spooled >> 10} KB spooled, {seconds[-1] / seconds[0]:.2f} of the first")
    print(f"The first took {seconds[0]:.1f} s.")


def main():
    print(
        f"{'nodes':>6} {'MB':>5} {'CPU s':>6} {'against loads':>14} {'peak MB':>8} {'against loads':>14} {'growth':>7}"
    )
    taken = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for nodes in (1000, 10000):
            write_replies(folder, nodes)
            (bare_seconds, bare_memory), (seconds, memory) = least("loads", folder), least("metrics", folder)
            taken.append(seconds)
            size = sum((folder / each).stat().st_size for each in ("nodes", "jobs")) // 10**6
            ratios = f"{seconds / bare_seconds:>14.2f} {memory:>8} {memory / bare_memory:>14.2f}"
            print(f"{nodes:>6} {size:>5} {seconds:>6.1f} {ratios} {seconds / taken[0]:>7.1f}")
        writes(folder)


if sys.argv[1:]:
    measure(sys.argv[1], Path(sys.argv[2]))
else:
    main()

"""Checking the inventory, merging, rendering and planning a change, for 1,000 and 10,000 nodes."""

import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "collections"))

from ansible_collections.muster.hpc.plugins.module_utils._core.clock import Clock
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.converging import Looks
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.run import Run
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.store import Store
from ansible_collections.muster.hpc.plugins.module_utils._engine.visit import Look
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import changes
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.building import Building
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.defaults import Abilities
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.hazards import hazards
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import render
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import merge
from stand_ins.inventory import inventory_of

ROUNDS = 5
RELEASE = (24, 11)
VARIABLES = {"slurm_partitions": {"all": {"groups": ["slurm_compute"]}, "gpu": {"groups": ["gpu"]}}}


def probe(number):
    hardware = {"boards": 1, "sockets_per_board": 2, "cores_per_socket": 16, "threads_per_core": 2, "cpus": 64}
    gpus = [{"file": f"/dev/nvidia{at}", "type": "a100", "socket": at // 2} for at in range(0 if number % 10 else 4)]
    return {"hostname": "", "hardware": {**hardware, "memory_mb": 257000 + number % 7}, "gpus": gpus}


def config_options(nodes, folder):
    names = [f"c{number:05}" for number in range(nodes)]
    groups = {"slurm_controller": ["head"], "slurm_compute": names, "gpu": names[::10]}
    inventory = inventory_of(groups, VARIABLES)
    run = Run(inventory, Store(folder), None, Clock(), inventory.in_run)
    run.describe([FAMILY])
    seen = {"head": {"hostname": "head"}, **{name: probe(number) for number, name in enumerate(names)}}
    for name, facts in seen.items():
        run.note(Looks({FAMILY.name: Look(facts=facts)}), name)
    return Building(FAMILY, run).config_options()


def planned(record, nodes):
    with tempfile.TemporaryDirectory() as folder:
        options = config_options(nodes, Path(folder))
    new = merge(record, options, pmix=False, resolves=bool).record
    new = replace(new, files=render(new, Abilities(RELEASE)))
    before, after = (changes.Configuration.of(each.files) for each in (record, new))
    return new, changes.action_for(before, after, RELEASE), hazards(before, after)


def measure(nodes):
    """Of adding one node to a cluster that has the others."""
    built, seconds = planned(Record(), nodes - 1)[0], []
    for _round in range(ROUNDS):
        started = time.process_time()
        planned(built, nodes)
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    planned(built, nodes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak / 2**20


def main():
    results = {nodes: measure(nodes) for nodes in (1000, 10000)}
    print(f"{'nodes':>6} {'CPU s':>7} {'against 1,000':>14} {'peak MB':>8} {'against 1,000':>14}")
    for nodes, (seconds, peak) in results.items():
        least_seconds, least_peak = results[1000]
        print(f"{nodes:>6} {seconds:>7.2f} {seconds / least_seconds:>14.1f} {peak:>8.0f} {peak / least_peak:>14.1f}")


main()

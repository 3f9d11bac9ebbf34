"""The autoscaler's demand: how it grows, what it costs beside reading PBS's reply, and how tightly it packs."""

import gc
import math
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "collections"))

from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.buckets import Buckets
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.demand import calculate
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.memory import Memory
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.model import Chunk, Offer, Request, Shape
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.plan import Planner
from stand_ins.burst import Burst
from stand_ins.openpbs.commands import PROGRAMS

CORES, MEGABYTES, GPUS = 120, 240 * 1024, 4


def workload(dice, count, megabytes_per_core):
    """Processors, memory, copies and GPUs. Memory is any number of megabytes, so few jobs are alike."""
    for _job in range(count):
        cpus, copies = dice.choice([1, 1, 1, 2, 4, 8, 16, 30, 60]), dice.choice([1] * 19 + [4])
        yield cpus, min(cpus * dice.randint(*megabytes_per_core), MEGABYTES), copies, dice.choice([0] * 30 + [1, 2])


class Prepared:
    """PBS with its replies parsed already."""

    def __init__(self, pbs):
        self.installation, jobs, vnodes, settings = pbs.installation, pbs.jobs(), pbs.vnodes(), pbs.settings()
        self.jobs, self.vnodes, self.settings = lambda: jobs, lambda: vnodes, lambda names: settings
        self.start_scheduling_cycle = pbs.start_scheduling_cycle


def best_of_three(work):
    times = []
    for _try in range(3):
        gc.collect()
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def costs(jobs, nodes, folder):
    burst, dice = Burst(folder, {"hpc": {"maxCount": 2 * nodes, "sizes": ["Standard_HB120rs_v3"]}}), random.Random(1)
    burst.cloud.quota_cores = 10**9
    burst.qmgr("create resource ccnodeid type=string,flag=h")
    vms = [burst.cloud.add(f"hpc-{number}", "hpc") for number in range(nodes)]
    burst.pass_time(1)
    for vm in vms:
        values = f"resources_available.ccnodeid={vm['NodeId']},resources_available.mem={MEGABYTES}mb"
        burst.qmgr(f"create node {vm['Hostname'].lower()} {values}")
    for cpus, megabytes, copies, _gpus in workload(dice, jobs, (500, 3000)):
        burst.submit(f"{copies}:ncpus={cpus}:mem={megabytes}mb")
    scaler = burst.scaler()
    pbs, cluster, vms = scaler.batch._pbs, scaler.cloud.cluster(), scaler.cloud.nodes()
    cluster = type(cluster)(**{**vars(cluster), "max_count": None, "max_core_count": None})
    cluster.nodearrays["hpc"] = type(array := cluster.nodearrays["hpc"])(**{**vars(array), "max_core_count": None})
    for name, arguments in (("qstat", "-f -t -F json"), ("pbsnodes", "-av -F json")):
        printed = PROGRAMS[name](burst.server, arguments.split(), "")[1]
        pbs.runner.programs[name] = lambda *given, printed=printed: printed
    parsing, made = best_of_three(lambda: (pbs.jobs(), pbs.vnodes())), []
    scaler.batch._pbs = Prepared(pbs)

    def demand():
        planner = Planner(scaler.batch, Buckets(cluster, vms, burst.settings, "pbs", {}), burst.settings, Memory(), 0)
        made.append(len(planner.plan(scaler.batch.read(), vms).demand.new))

    return parsing, best_of_three(demand), made[0]


def excess(seed, megabytes_per_core):
    """No packing needs fewer VMs than the jobs' cores fill, or their memory, or their GPUs."""
    jobs = list(workload(random.Random(seed), 5000, megabytes_per_core))
    size = {"ncpus": CORES, "mem": MEGABYTES}
    requests = [
        Request(str(at), Shape((Chunk(copies, (("ncpus", cpus), ("mem", megabytes), ("ngpus", gpus))),), scatter=True))
        for at, (cpus, megabytes, copies, gpus) in enumerate(jobs)
    ]
    demand = calculate(requests, [], [Offer("cpu", "", size), Offer("gpu", "", {**size, "ngpus": GPUS})])
    bound = max(
        math.ceil(sum(job[at] * job[2] for job in jobs) / most) for at, most in ((0, CORES), (1, MEGABYTES), (3, GPUS))
    )
    assert not demand.unplaced
    return len(demand.new) / bound - 1


def main():
    measured = []
    for jobs, nodes in ((10_000, 500), (100_000, 5_000)):
        with tempfile.TemporaryDirectory() as folder:
            parsing, demand, made = costs(jobs, nodes, Path(folder))
        measured.append(demand)
        print(f"{jobs} jobs, {nodes} nodes, {made} new: {demand:.2f} s, {demand / parsing:.2f} times the parsing")
    print(f"Ten times the size takes {measured[1] / measured[0]:.1f} times as long")
    for name, memory in (("short of cores", (200, 2000)), ("balanced", (500, 3600)), ("short of memory", (1500, 6000))):
        print(
            f"Workloads {name}: at most {max(excess(seed, memory) for seed in range(5)):.1%} more cores than the bound"
        )


main()

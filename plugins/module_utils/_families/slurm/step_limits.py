"""The limits that fail a job's next srun. slurmctld takes the job all the same, so a shadow sees nothing."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.demands import Demand
from ..._drivers.slurm.replies import Job
from .changes import Configuration
from .harm import Harm, Hazard, Queue, changing, ending, number

_PORTS_PER_SRUN = 4
_FIRST_USERS_PORT = 1024
_AT_NEXT_SRUN = "whose next srun would fail"
_KEEP = "Keep the old value until they have ended."


def hazards(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    for kind in (_steps, _tasks, _ports):
        yield from kind(before.conf, after.conf)


def _steps(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    most = number(new.get("MaxStepCount"), 40000)

    def harm(queue: Queue) -> Harm | None:
        running = [job for job in queue.jobs if job.nodes]
        # A job that is between two steps is known to accounting alone.
        counts = (queue.slurm.running_steps(), queue.slurm.recorded_steps([job.id for job in running]))
        return ending((job for job in running if any(each.get(job.label, 0) >= most for each in counts)), _AT_NEXT_SRUN)

    if most < number(old.get("MaxStepCount"), 40000):
        yield Hazard(changing("MaxStepCount", old, new), harm, _KEEP)


def _tasks(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    had, has = (number(conf.get("MaxTasksPerNode"), 512) for conf in (old, new))

    def harm(queue: Queue) -> Harm | None:
        largest = max((node.cpus for node in queue.nodes), default=0)

        def is_lost(job: Job) -> bool:
            demand = queue.demands.get(job.id, Demand())
            per_node = math.ceil(demand.tasks / demand.nodes)
            # A queued job is spread over as many nodes as it needs.
            return has < (per_node if job.nodes else min(per_node, largest)) <= had

        return ending(filter(is_lost, queue.jobs), _AT_NEXT_SRUN)

    if has < had:
        yield Hazard(changing("MaxTasksPerNode", old, new), harm, _KEEP)


def _ports(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    room = _sruns_per_host(new)

    def harm(queue: Queue) -> Harm | None:
        batch = [job for job in queue.jobs if job.nodes and not job.attached_to]
        sharing = Counter(job.nodes[0] for job in batch)
        return ending((job for job in batch if sharing[job.nodes[0]] > room), _AT_NEXT_SRUN)

    if room < _sruns_per_host(old):
        way = f"Give it {_PORTS_PER_SRUN} ports above {_FIRST_USERS_PORT - 1} for each job that a node can run."
        yield Hazard(changing("SrunPortRange", old, new), harm, way)


def _sruns_per_host(conf: SlurmConf) -> float:
    first, _dash, last = conf.get("SrunPortRange").partition("-")
    if not (first.isdecimal() and last.isdecimal()):
        return math.inf
    return max(int(last) - max(int(first), _FIRST_USERS_PORT) + 1, 0) // _PORTS_PER_SRUN

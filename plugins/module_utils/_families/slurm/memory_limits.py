"""The limits on memory that the nodes enforce, also on jobs that are already running."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import astuple

from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.slurm import demands
from ..._drivers.slurm.demands import Demand, MemoryUse
from ..._drivers.slurm.replies import Job
from .changes import Configuration
from .harm import Harm, Hazard, Queue, ending, ends_jobs_on, has_word, is_yes, number

# A job that gets less than this share of what it asked for is taken to be lost, whatever it uses now.
_TOO_LITTLE = 0.5
# In megabytes. Under MemSpecLimit, slurmd itself lives in that much.
_FOR_SLURMD = 32


@dataclass(frozen=True)
class _Limits:
    """What a job may use. The shares are of what it asked for, and `node_share` of a node's RealMemory."""

    resident_share: float = math.inf
    virtual_share: float = math.inf
    node_share: float = math.inf
    least_mb: float = 0

    def may_be_below(self, other: _Limits) -> bool:
        return any(mine < others for mine, others in zip(astuple(self), astuple(other)))

    def resident_mb(self, demand: Demand, node_mb: int) -> float:
        most = min(demand.memory_mb * self.resident_share, node_mb * demand.nodes * self.node_share)
        return max(most, self.least_mb * demand.nodes)

    def is_exceeded(self, demand: Demand, node_mb: int, use: MemoryUse) -> bool:
        resident, virtual = self.resident_mb(demand, node_mb), demand.memory_mb * self.virtual_share
        is_starved = min(resident, virtual) < demand.memory_mb * _TOO_LITTLE
        return is_starved or use.resident_mb > resident or use.virtual_mb > virtual


def hazards(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    if _polls(after) and _confines(after) and not (_polls(before) and _confines(before)):
        stops = Harm("stop every slurmd, which takes only one way to limit memory")
        way = "Drop OverMemoryKill: confinement limits memory already."
        yield Hazard("OverMemoryKill beside ConstrainRAMSpace or ConstrainSwapSpace", lambda queue: stops, way)
    yield from _lower_limits(before, after)
    if cramped := _cramped_slurmds(after) - _cramped_slurmds(before):
        way = f"It is in megabytes. Give {_FOR_SLURMD} or more."
        harm = ends_jobs_on(cramped, "since slurmd cannot live in so little")
        yield Hazard(f"the MemSpecLimit of {fold(cramped)}", harm, way)


def _lower_limits(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    """slurmd applies OverMemoryKill at each ping, and a job's next step sets its cgroup's limit anew."""
    old, new = _limits(before), _limits(after)
    if not new.may_be_below(old):
        return

    def harm(queue: Queue) -> Harm | None:
        is_gathered = before.conf.get("JobAcctGatherType").endswith(("linux", "cgroup"))
        running = [job.id for job in queue.jobs if job.nodes]
        used = demands.memory_in_use(queue.slurm, running) if is_gathered else {}
        memory = {node.name: node.memory_mb for node in queue.nodes}
        largest = max(memory.values(), default=0)

        def is_lost(job: Job) -> bool:
            demand = queue.demands.get(job.id, Demand())
            node_mb = max((memory.get(name, largest) for name in job.nodes), default=largest)
            # Where nothing is measured, a running job may be using all that it asked for.
            unmeasured = MemoryUse(demand.memory_mb if job.nodes and not is_gathered else 0)
            asked = (demand, node_mb, used.get(job.id, unmeasured))
            return bool(demand.memory_mb and node_mb) and new.is_exceeded(*asked) and not old.is_exceeded(*asked)

        return ending(filter(is_lost, queue.jobs), "for want of memory")

    keys = "OverMemoryKill and VSizeFactor" if _polls(after) else "AllowedRAMSpace and MaxRAMPercent"
    way = "The figures are percentages. Raise them, or run again when those jobs have ended."
    yield Hazard(f"the limit that {keys} put on memory", harm, way)


def _limits(each: Configuration) -> _Limits:
    cgroup = each.cgroup_conf
    if _polls(each):
        return _Limits(1, number(each.conf.get("VSizeFactor"), 0) / 100 or math.inf)
    if not _confines(each):
        return _Limits()
    allowed = _share(cgroup.get("AllowedRAMSpace")) if is_yes(cgroup.get("ConstrainRAMSpace")) else 1
    return _Limits(allowed, math.inf, _share(cgroup.get("MaxRAMPercent")), number(cgroup.get("MinRAMSpace"), 30))


def _share(percent: str) -> float:
    try:
        return float(percent) / 100
    except ValueError:
        return 1


def _polls(each: Configuration) -> bool:
    return has_word(each.conf, "JobAcctGatherParams", "OverMemoryKill")


def _confines(each: Configuration) -> bool:
    cgroup = each.cgroup_conf
    constrains = any(is_yes(cgroup.get(key)) for key in ("ConstrainRAMSpace", "ConstrainSwapSpace"))
    return constrains and "cgroup" in each.conf.get("TaskPlugin") and cgroup.get("CgroupPlugin") != "disabled"


def _cramped_slurmds(each: Configuration) -> set[str]:
    nodes = each.conf.nodes if _confines(each) else {}
    return {name for name, node in nodes.items() if 0 < number(node.get("memspeclimit", ""), 0) < _FOR_SLURMD}

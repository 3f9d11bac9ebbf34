"""Each scheduler, read into a snapshot."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field, replace
from typing import Protocol

from ..._core.activity import JobRun, NodeSample, Snapshot, attendance, node_state
from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.gridengine import replies as gridengine
from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.client import GridEngine
from ..._drivers.gridengine.complexes import understood
from ..._drivers.pbs import replies as pbs
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.values import size_in_bytes
from ..._drivers.slurm.rest import Listing, RestClient
from ..._drivers.slurm.trial_job import PROOF

_PBS_DOWN = {"down", "state-unknown", "unresolvable", "stale"}
# The server wakes a sleeping vnode for a job.
_PBS_OPEN = {"free", "job-busy", "job-sharing", "sleep"}
_PBS_STATES = {"R": "running", "E": "completing", "S": "suspended", "U": "suspended"}
_PBS_REASONS = {"Can Never Run": "CanNeverRun", "Insufficient amount": "Resources", "Not enough": "Resources"}


@dataclass
class Link:
    """How the scheduler was last reached. It is kept up to date also when a read fails."""

    controllers: dict[str, bool] = field(default_factory=dict)
    token_expires: int | None = None
    api_version: str = ""


class Source(Protocol):
    link: Link

    def read(self) -> Snapshot:
        """The whole cluster, or a MusterError. Never a part of it."""


class SlurmSource:
    def __init__(self, client: RestClient, cluster: str = "") -> None:
        self._client, self._cluster, self.link = client, cluster, Link()

    def read(self) -> Snapshot:
        try:
            return self._read()
        finally:
            token, version = self._client.token, self._client.version
            self.link.token_expires = token.expires if token else None
            self.link.api_version = f"v0.0.{version}" if version else ""

    def accounted_jobs(self, since: int, until: int) -> Listing[JobRun]:
        found = self._client.accounted_jobs(since, until, self._cluster)
        return replace(found, items=_of_people(found.items))

    def _read(self) -> Snapshot:
        try:
            self.link.controllers = {each.host: each.up for each in self._client.controllers()}
        except MusterError:
            # Without slurmrestd, nothing is known of slurmctld.
            self.link.controllers = {}
            raise
        if not any(self.link.controllers.values()):
            raise MusterError(f"slurmctld does not answer on {', '.join(self.link.controllers)}. Start it.")
        statistics, nodes, jobs = self._client.statistics(), self._client.nodes(), self._client.jobs()
        if any(node.allocated_cpus for node in nodes.items) and not jobs.items and not jobs.skipped:
            raise MusterError("Nodes are busy and no job is listed: PrivateData hides them. Run site.yml.")
        closed = self._client.closed_partitions()
        samples = [node.with_closed_partitions(closed) for node in nodes.items]
        return Snapshot(samples, _of_people(jobs.items), statistics, Counter(node=nodes.skipped, job=jobs.skipped))


def _of_people(jobs: list[JobRun]) -> list[JobRun]:
    """Without the jobs that prove a change of the configuration."""
    return [job for job in jobs if job.partition != PROOF]


class PbsSource:
    def __init__(self, client: Pbs) -> None:
        self._client, self.link = client, Link()

    def read(self) -> Snapshot:
        self.link.controllers = dict.fromkeys(self.link.controllers, False)
        vnodes, (jobs, unreadable) = self._client.vnodes(), self._client.jobs()
        listing = self._client.settings()[0]
        self.link.controllers = dict.fromkeys(listing["Server"], True)
        if any(each.get("query_other_jobs") == "False" for each in listing["Server"].values()):
            raise MusterError("PBS hides other users' jobs. Run `qmgr -c 'set server query_other_jobs = True'`.")
        # A queue with nodes of its own uses no others.
        queues = (name for name, queue in listing["Queue"].items() if queue.get("queue_type") == "Execution")
        shared = tuple(sorted(set(queues) - {vnode.queue for vnode in vnodes}))
        runs = []
        tasks = [job for job in jobs if not job.is_array and job.state not in ("X", "F", "M")]
        for job in tasks:
            with suppress(ValueError):
                runs.append(_pbs_run(job))
        skipped = Counter(job=len(unreadable) + len(tasks) - len(runs))
        closed = {
            name for name, queue in listing["Queue"].items() if "False" in (queue.get("enabled"), queue.get("started"))
        }
        nodes = [_pbs_node(vnode, shared).with_closed_partitions(closed) for vnode in vnodes]
        return Snapshot(nodes, runs, skipped=skipped)


def _pbs_amounts(resources: Mapping[str, str]) -> tuple[int, int, int]:
    cpus, gpus = (int(text) if (text := resources.get(key, "")).isdecimal() else 0 for key in ("ncpus", "ngpus"))
    return cpus, size_in_bytes(resources.get("mem", "")) or 0, gpus


def _pbs_node(vnode: pbs.Vnode, shared_queues: tuple[str, ...]) -> NodeSample:
    cpus, memory, gpus = _pbs_amounts(vnode.available)
    used_cpus, used_memory, used_gpus = _pbs_amounts(vnode.assigned)
    down, held = bool(_PBS_DOWN & set(vnode.states)), bool({"offline", "maintenance"} & set(vnode.states))
    node = NodeSample(
        name=vnode.name,
        state=node_state(down=down, held=held, cpus=cpus, allocated_cpus=used_cpus),
        reason=(vnode.comment or ",".join(vnode.states)) if down or held else "",
        partitions=(vnode.queue,) if vnode.queue else shared_queues,
        cpus=cpus,
        allocated_cpus=used_cpus,
        memory_bytes=memory,
        allocated_memory_bytes=used_memory,
        gpus={"": gpus} if gpus else {},
        allocated_gpus={"": used_gpus},
        attended=attendance(vnode.comment or "offline") if held else "",
    )
    if "resv-exclusive" in vnode.states:
        return node.closed("reserved")
    return node.closed() if set(vnode.states) - _PBS_OPEN else node


def _pbs_run(job: pbs.Job) -> JobRun:
    state = _PBS_STATES.get(job.state, "pending")
    submitted = job.submit_time or job.start_time
    if not submitted:
        raise ValueError(f"{job.id} has no time")
    reason = next((word for text, word in _PBS_REASONS.items() if text in job.comment), "")
    reason = {"H": "Held", "W": "BeginTime"}.get(job.state) or reason or ("Limit" if "limit" in job.comment else "None")
    cpus, memory, gpus = _pbs_amounts(job.resources)
    return JobRun(
        job_id=job.id.partition(".")[0],
        submit_time=submitted,
        state=state,
        label=job.id.partition(".")[0],
        name=job.name,
        user=job.user,
        account=job.account,
        partition=job.queue,
        reason=reason if state == "pending" else "",
        nodes=fold(job.hosts) if state != "pending" else "",
        cpus=cpus,
        memory_bytes=memory,
        gpus=gpus,
        eligible_time=None if job.state in ("H", "W") else submitted,
        start_time=job.start_time if state != "pending" else None,
    )


class GridEngineSource:
    def __init__(self, engine: GridEngine, master: str) -> None:
        self._engine, self._master, self.link = engine, master, Link()

    def read(self) -> Snapshot:
        self.link.controllers = {self._master: False}
        cell = Cell.read(self._engine)
        self.link.controllers = {self._master: True}
        instances: dict[str, list[gridengine.QueueInstance]] = {}
        for instance in cell.instances:
            instances.setdefault(instance.host, []).append(instance)
        queue_of = {job: instance.queue for instance in cell.instances for job in instance.jobs}
        # The master is an execution host too, with no slot and no sge_execd.
        nodes = [
            _gridengine_node(name, host, instances.get(name, []))
            for name, host in cell.hosts.items()
            if any(each.slots for each in instances.get(name, []))
            or gridengine.assignments(host.get("load_values", ""))
        ]
        runs = [
            _gridengine_run(job, moment, queue_of.get(job.id), list(cell.queues))
            for job in cell.jobs
            if (moment := job.submit_time or job.start_time)
        ]
        return Snapshot(nodes, runs, skipped=Counter(job=len(cell.jobs) - len(runs)))


def _gridengine_node(name: str, host: Mapping[str, str], instances: list[gridengine.QueueInstance]) -> NodeSample:
    """A host as a sample. Slots stand for CPUs. The host's own limit holds where its queues offer more."""
    loads, limits = (gridengine.assignments(host.get(key, "")) for key in ("load_values", "complex_values"))
    offered, used = sum(each.slots for each in instances), sum(each.used_slots for each in instances)
    slots = min(offered, int(limits["slots"])) if limits.get("slots", "").isdecimal() else offered
    down = any("u" in each.state for each in instances) or not loads
    held = all(re.search("[dDEcos]", each.state) for each in instances)
    total, free = (understood(loads.get(key, ""), "MEMORY") for key in ("mem_total", "mem_free"))
    load = understood(loads.get("load_avg", ""), "DOUBLE")
    states = ", ".join(f"{each.queue} {each.state}" for each in instances if each.state)
    # Any letter of state, such as a load alarm or a calendar's, keeps new jobs out of a queue instance.
    offers = {
        each.queue: 0 if each.state else max(each.slots - max(each.used_slots, each.reserved_slots), 0)
        for each in instances
    }
    node = NodeSample(
        name=name,
        state=node_state(down=down, held=held, cpus=slots, allocated_cpus=used),
        reason=(states or "in no queue") if down or held else "",
        partitions=tuple(each.queue for each in instances),
        cpus=slots,
        allocated_cpus=used,
        memory_bytes=total if isinstance(total, int) else 0,
        free_memory_bytes=free if isinstance(free, int) else None,
        load=load if isinstance(load, float) else None,
        withheld_cpus=max(slots - used - sum(offers.values()), 0),
    )
    if not any(offers.values()) and any(each.reserved_slots for each in instances):
        return node.closed("reserved")
    return node.with_closed_partitions([queue for queue, free in offers.items() if not free])


def _gridengine_run(job: gridengine.Job, moment: int, queue: str | None, queues: list[str]) -> JobRun:
    """A job as a run. qstat gives a running job's start in place of its submit time."""
    running = "completing" if "d" in job.state else "suspended" if re.search("[sST]", job.state) else "running"
    reason = "Error" if "E" in job.state else "Held" if "h" in job.state else "None"
    asked = [name for name in queues if name in {each.partition("@")[0] for each in job.queues}]
    return JobRun(
        job_id=job.id,
        submit_time=moment,
        state=running if job.hosts else "pending",
        label=job.id,
        name=job.name,
        user=job.user,
        partition=queue or ",".join(asked or queues),
        reason="" if job.hosts else reason,
        tasks=job.tasks,
        nodes=fold(job.hosts),
        cpus=job.slots,
        eligible_time=moment if not job.hosts and reason == "None" else None,
        start_time=moment if job.hosts else None,
    )

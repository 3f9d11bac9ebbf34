"""A snapshot as Prometheus metrics. No label holds a job id, and one series per unavailable node holds free text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..._core.activity import NODE_STATES, OPEN_JOB_STATES, TROUBLE_STATES, JobRun, NodeSample, Snapshot

if TYPE_CHECKING:
    from prometheus_client.core import Metric

SHARES = ("allocated", "idle", "unavailable")
_REASON_LENGTH = 200
# Slurm's name, ours, what it is, and how many of Slurm's units make one of ours.
_STATISTICS = (
    ("server_thread_count", "scheduler_threads", "Threads of slurmctld that serve requests", 1),
    ("agent_queue_size", "scheduler_agent_queue_length", "Messages that wait to go to nodes", 1),
    ("dbd_agent_queue_size", "scheduler_accounting_queue_length", "Records that wait to go to slurmdbd", 1),
    ("schedule_cycle_last", "scheduler_last_cycle_seconds", "Length of the main scheduler's last cycle", 1e6),
    ("schedule_cycle_mean", "scheduler_mean_cycle_seconds", "Mean length of its cycles today", 1e6),
    ("bf_cycle_last", "backfill_last_cycle_seconds", "Length of the last backfill cycle", 1e6),
    ("bf_cycle_mean", "backfill_mean_cycle_seconds", "Mean length of backfill cycles today", 1e6),
    ("bf_depth_mean", "backfill_mean_depth", "Mean number of jobs that a backfill cycle looks at", 1),
    ("bf_queue_len", "backfill_queue_length", "Jobs that waited for the last backfill cycle", 1),
    ("bf_backfilled_jobs", "backfill_started_jobs_total", "Jobs that backfill has started", 1),
    *(
        (f"jobs_{verb}", f"scheduler_{verb}_jobs_total", f"Jobs {verb} since midnight UTC", 1)
        for verb in ("submitted", "started", "completed", "failed", "canceled")
    ),
)

Series = Mapping[Any, float]
Amounts = list[tuple[tuple[str, ...], int]]


def family(name: str, meaning: str, labels: Sequence[str], series: Series) -> Metric:
    """One metric with its series. A key of `series` is the labels' values. A name that ends in _total is a counter."""
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"muster_{name}", f"{meaning}.", labels=labels)
    for values, number in series.items():
        metric.add_metric(values, number)
    return metric


def cluster_metrics(snapshot: Snapshot, now: float) -> list[Metric]:
    statistics = (
        family(name, meaning, (), {(): snapshot.statistics[theirs] / per_unit})
        for theirs, name, meaning, per_unit in _STATISTICS
        if theirs in snapshot.statistics
    )
    partitions = {name for node in snapshot.nodes for name in node.partitions}
    return [*_node_metrics(snapshot.nodes), *_job_metrics(snapshot.jobs, partitions, now), *statistics]


def shares(node: NodeSample, total: int, allocated: int, withheld: int = 0) -> tuple[int, int, int]:
    """A node's total, split as SHARES.

    What is free is idle only if an ordinary job can get it, for which the node must also have a CPU and some memory
    left.
    """
    free = max(total - allocated, 0)
    has_cpu = node.allocated_cpus + node.withheld_cpus < node.cpus
    has_memory = not node.memory_bytes or node.allocated_memory_bytes + node.withheld_memory_bytes < node.memory_bytes
    idle = max(free - withheld, 0) if node.takes_jobs and has_cpu and has_memory else 0
    return allocated, idle, free - idle


def _states(node: NodeSample) -> Amounts:
    return [((state,), int(state == node.state)) for state in NODE_STATES]


def _cpus(node: NodeSample) -> Amounts:
    return _labelled(shares(node, node.cpus, node.allocated_cpus, node.withheld_cpus))


def _memory(node: NodeSample) -> Amounts:
    return _labelled(shares(node, node.memory_bytes, node.allocated_memory_bytes, node.withheld_memory_bytes))


def _gpus(node: NodeSample) -> Amounts:
    return [
        entry
        for kind, total in node.gpus.items()
        for entry in _labelled(shares(node, total, node.allocated_gpus.get(kind, 0)), kind)
    ]


def _labelled(numbers: Sequence[int], *labels: str) -> Amounts:
    return [((*labels, share), number) for share, number in zip(SHARES, numbers)]


def _node_metrics(nodes: Sequence[NodeSample]) -> Iterator[Metric]:
    yield from _summed("nodes", "Nodes by state", ("state",), nodes, _states)
    yield family("node_state", "1 for a node's state", ("node", "state"), {(n.name, n.state): 1 for n in nodes})
    for name, meaning, labels, amounts_of in (
        ("cpus", "CPUs allocated, idle and unavailable", ("state",), _cpus),
        ("memory_bytes", "Memory allocated, idle and unavailable", ("state",), _memory),
        ("gpus", "GPUs allocated, idle and unavailable", ("type", "state"), _gpus),
    ):
        yield from _summed(name, meaning, labels, nodes, amounts_of)
        own = {(node.name, *values): number for node in nodes for values, number in amounts_of(node)}
        yield family(f"node_{name}", f"{meaning}, by node", ("node", *labels), own)
    loads = {(node.name,): node.load for node in nodes if node.load is not None}
    yield family("node_load", "Load average, as the scheduler last heard it", ("node",), loads)
    free = {(node.name,): node.free_memory_bytes for node in nodes if node.free_memory_bytes is not None}
    yield family("node_free_memory_bytes", "Free memory, as the scheduler last heard it", ("node",), free)
    reasons = {(n.name, n.state, n.reason[:_REASON_LENGTH]): 1 for n in nodes if n.state in TROUBLE_STATES}
    yield family("node_unavailable_info", "Why a node takes no job", ("node", "state", "reason"), reasons)
    attended = {(node.name, node.attended): 1 for node in nodes if node.attended}
    yield family("node_attended", "1 for a node that is out of use on purpose", ("node", "by"), attended)


def _summed(
    name: str,
    meaning: str,
    labels: Sequence[str],
    nodes: Sequence[NodeSample],
    amounts_of: Callable[[NodeSample], Amounts],
) -> Iterator[Metric]:
    """The nodes' amounts, summed for the cluster and for each partition.

    A node can be in several partitions, so those do not add up to the cluster.
    """
    whole: Counter[tuple[str, ...]] = Counter()
    parts: Counter[tuple[str, ...]] = Counter()
    for node in nodes:
        amounts = amounts_of(node)
        for values, number in amounts:
            whole[values] += number
        for partition in node.partitions:
            for values, number in amounts_of(node.closed()) if partition in node.closed_partitions else amounts:
                parts[(partition, *values)] += number
    yield family(name, meaning, labels, whole)
    yield family(f"partition_{name}", f"{meaning}, by partition", ("partition", *labels), parts)


def _job_metrics(jobs: Sequence[JobRun], partitions: Iterable[str], now: float) -> Iterator[Metric]:
    alike: Counter[tuple[str, str, str, str, str]] = Counter()
    waits: defaultdict[str, list[tuple[float, int]]] = defaultdict(list, {name: [] for name in partitions})
    for job in jobs:
        if job.state in OPEN_JOB_STATES:
            alike[job.state, job.partition, job.account, job.user, job.reason] += job.tasks
        # A job that is held or has a later start time does not wait for the cluster.
        if job.state == "pending" and job.eligible_time and job.eligible_time <= now:
            for name in job.partition.split(","):
                waits[name].append((now - job.eligible_time, job.tasks))
    counts: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    counts["jobs"].update({(state,): 0 for state in OPEN_JOB_STATES})
    counts["partition_jobs"].update({(name, state): 0 for name in waits for state in OPEN_JOB_STATES})
    for (state, listed, account, user, reason), tasks in alike.items():
        keys = [("jobs", (state,)), ("account_jobs", (account, state)), ("user_jobs", (user, state))]
        keys += [("partition_jobs", (name, state)) for name in listed.split(",")]
        if state == "pending":
            keys += [("pending_jobs", (reason,))]
            keys += [("partition_pending_jobs", (name, reason)) for name in listed.split(",")]
        for name, values in keys:
            counts[name][values] += tasks
    for name, labels in (
        ("jobs", ("state",)),
        *((f"{owner}_jobs", (owner, "state")) for owner in ("partition", "account", "user")),
        ("pending_jobs", ("reason",)),
        ("partition_pending_jobs", ("partition", "reason")),
    ):
        yield family(name, f"Jobs by {' and '.join(labels)}. Each task of an array counts", labels, counts[name])
    longest = {(name,): max((wait for wait, tasks in each), default=0) for name, each in waits.items()}
    yield family("partition_longest_wait_seconds", "The longest wait of an eligible job", ("partition",), longest)
    means = {
        (name,): sum(wait * tasks for wait, tasks in each) / (sum(tasks for wait, tasks in each) or 1)
        for name, each in waits.items()
    }
    yield family("partition_mean_wait_seconds", "The mean wait of the eligible jobs", ("partition",), means)

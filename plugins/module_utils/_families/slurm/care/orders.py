"""What admins have ordered with scontrol since a backup, and an older queue would undo."""

from __future__ import annotations

import math
from dataclasses import field

from ...._core.records import dataclass
from ...._drivers.slurm.client import Slurm


@dataclass(frozen=True)
class Orders:
    time_limits: dict[str, int | None] = field(default_factory=dict)  # in seconds, by job
    drains: dict[str, str] = field(default_factory=dict)  # reasons, by node
    closed: dict[str, str] = field(default_factory=dict)  # states, by partition


def read(slurm: Slurm) -> Orders:
    return Orders(
        time_limits={str(job.id): job.time_limit_seconds for job in slurm.jobs() if job.nodes},
        drains={node.name: node.reason for node in slurm.nodes() if "DRAIN" in node.flags},
        closed={each.name: each.state for each in slurm.partitions() if each.state != "UP"},
    )


def repeat(slurm: Slurm, orders: Orders) -> None:
    """Time limits first: slurmctld looks for jobs that are over theirs soon after it starts."""
    for job in slurm.jobs():
        seconds = orders.time_limits.get(str(job.id), 0)
        if job.state in ("RUNNING", "SUSPENDED") and _span(seconds) > _span(job.time_limit_seconds):
            slurm.set_time_limit(job.id, seconds)
    by_reason: dict[str, list[str]] = {}
    for node in slurm.nodes():
        if node.name in orders.drains and "DRAIN" not in node.flags:
            by_reason.setdefault(orders.drains[node.name], []).append(node.name)
    for reason, names in by_reason.items():
        slurm.drain(names, reason or "drained before the restore")
    for each in slurm.partitions():
        if orders.closed.get(each.name, each.state) != each.state:
            slurm.set_partition_state(each.name, orders.closed[each.name])


def _span(seconds: int | None) -> float:
    return math.inf if seconds is None else seconds

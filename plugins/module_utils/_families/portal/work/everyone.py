"""What is read from Slurm once for all users. Each is shown their own jobs, and what PrivateData leaves to anyone."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from ...._drivers.slurm.replies import Job, NodeStatus, listed
from ...slurm.hardware import gpus_in
from . import own

MOST_JOBS = 500
_CLOSED = frozenset(("MAINTENANCE", "RESERVED", "NOT_RESPONDING", "INVALID_REG"))


def queue() -> dict[str, Any]:
    by_user: defaultdict[str, list[Job]] = defaultdict(list)
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for job in sorted(own.view().slurm.jobs(), key=lambda job: (job.state == "PENDING", -job.id)):
        by_user[job.user].append(job)
        for name in job.partitions:
            counts[name]["waiting" if job.state == "PENDING" else "running"] += 1
    return {
        "jobs": {user: jobs[:MOST_JOBS] for user, jobs in by_user.items()},
        "totals": {user: len(jobs) for user, jobs in by_user.items()},
        "counts": {name: dict(each) for name, each in counts.items()},
    }


def cluster() -> dict[str, Any]:
    view = own.view()
    private = listed(view.config.get("PrivateData", ""))
    used_gpus = _used_gpus(
        view.slurm.printed("sinfo", "--all", "--noheader", "--Node", "--Format=NodeList:|,GresUsed:|")
    )
    partitions = [
        {
            "name": name,
            "state": shown.get("State", ""),
            **_room([n for n in view.nodes if name in n.partitions], used_gpus),
        }
        for name, shown in view.partitions.items()
        if shown.get("Hidden") != "YES" and {"partitions", "nodes"}.isdisjoint(private)
    ]
    windows = [
        {
            "start": int(each["StartTime"]),
            "end": int(each.get("Planned") or each["EndTime"]),
            "nodes": each["Nodes"],
            "message": each.get("Message", ""),
        }
        for each in view.reservations
        # Muster's own are told to everyone at login.
        if "MAINT" in each.get("Flags", "") and ("Planned" in each or "reservations" not in private)
    ]
    return {
        "addresses": {node.name: node.address for node in view.nodes},
        "whole": None if "nodes" in private else _room(view.nodes, used_gpus),
        "partitions": partitions,
        "shows_queues": "jobs" not in private,
        "windows": sorted(windows, key=lambda each: each["start"]),
    }


def _used_gpus(printed: str) -> dict[str, int]:
    rows = (line.split("|") for line in printed.splitlines())
    return {row[0].strip(): gpus_in(row[1].strip()) for row in rows if len(row) > 1}


def _room(nodes: list[NodeStatus], used_gpus: dict[str, int]) -> dict[str, int]:
    usable = [node for node in nodes if node.takes_jobs and _CLOSED.isdisjoint(node.flags)]
    # A GPU on a node with no CPU left is of no use to anyone.
    with_room = [node for node in usable if node.allocated_cpus < node.cpus]
    return {
        "nodes": len(nodes),
        "free_nodes": sum(not node.allocated_cpus for node in usable),
        "cpus": sum(node.cpus for node in nodes),
        "free_cpus": sum(node.cpus - node.allocated_cpus for node in with_room),
        "gpus": sum(gpus_in(node.gres) for node in nodes),
        "free_gpus": sum(gpus_in(node.gres) - used_gpus.get(node.name, 0) for node in with_room),
    }

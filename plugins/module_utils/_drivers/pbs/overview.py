"""A PBS cluster as plain data, for pbs_info."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from ..._core.errors import some_of
from .client import Pbs
from .replies import parse_limits
from .values import Resource, understood

SUBSETS = ("server", "schedulers", "queues", "limits", "resources", "nodes", "jobs")


def overview(pbs: Pbs, subsets: Collection[str]) -> dict[str, Any]:
    vnodes = pbs.vnodes() if "nodes" in subsets else []
    jobs, unreadable = pbs.jobs() if "jobs" in subsets else ([], [])
    used = {name for node in vnodes for name in (*node.available, *node.assigned)} | {
        name for job in jobs for name in job.resources
    }
    listing, resources = pbs.settings(sorted(name for name in used if name.isidentifier()))
    texts = {name for name, each in resources.items() if each.custom and each.type.startswith("string")}
    written = pbs.job_resources() if any(texts & job.resources.keys() for job in jobs) else {}
    ((name, server),) = listing["Server"].items()
    found = {
        "server": {"name": name, **server},
        "schedulers": listing["Sched"],
        "queues": listing["Queue"],
        "limits": [
            {"queue": queue, **limit}
            for queue, attributes in {"": server, **listing["Queue"]}.items()
            for limit in parse_limits(attributes)
        ],
        "resources": {name: asdict(each) for name, each in resources.items()},
        "nodes": {
            node.name: {
                **asdict(node),
                "available": _typed(node.available, resources),
                "assigned": _typed(node.assigned, resources),
            }
            for node in vnodes
        },
        "jobs": [
            {
                **asdict(job),
                "resources": _typed(written.get(job.id, job.resources), resources),
                "chunks": [{"count": count, "needs": _typed(needs, resources)} for count, needs in job.chunks],
            }
            for job in jobs
        ],
    }
    warnings = (
        [f"What qstat prints for job {some_of(unreadable)} cannot be read. It is left out."] if unreadable else []
    )
    return {
        "changed": False,
        **{key: found[key] for key in subsets},
        "unreadable_jobs": unreadable,
        "warnings": warnings,
    }


def _typed(values: Mapping[str, str], resources: Mapping[str, Resource]) -> dict[str, Any]:
    return {
        name: understood(text, resources[name].type) if name in resources else text for name, text in values.items()
    }

"""A cluster as plain data, for slurm_info."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from ..._core.errors import MusterError
from .client import Slurm

SUBSETS = ("controllers", "nodes", "partitions", "jobs", "config")


def overview(slurm: Slurm, subsets: Collection[str]) -> dict[str, Any]:
    """The parts of the cluster that `subsets` name.

    The controllers are asked first: it takes no time, and every other command retries for long on a dead one.
    """
    controllers = slurm.controllers()
    found: dict[str, Any] = {"changed": False, "controllers": [asdict(each) for each in controllers]}
    if set(subsets) - {"controllers"} and not any(each.up for each in controllers):
        hosts = ", ".join(each.host for each in controllers)
        raise MusterError(f"slurmctld does not answer on {hosts}. Start it, or gather only controllers.")
    if "nodes" in subsets:
        found["nodes"] = {
            n.name: {**asdict(n), "dynamic": n.dynamic, "responding": n.responding} for n in slurm.nodes()
        }
    if "partitions" in subsets:
        found["partitions"] = {each.name: asdict(each) for each in slurm.partitions()}
    if "jobs" in subsets:
        found["jobs"] = [asdict(job) for job in slurm.jobs()]
    if "config" in subsets:
        config = slurm.config()
        found["config"] = {
            key: "(hidden)" if value and key.endswith("Pass") else value for key, value in config.items()
        }
        found["version"] = config["SLURM_VERSION"]
    return found

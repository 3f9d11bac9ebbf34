"""Slurm's cloud nodes as lines of its files, and as records for accounting."""

from __future__ import annotations

from typing import Any

from ..._core.errors import MusterError, did_you_mean
from ..._core.hostlist import fold
from ..._drivers.slurm.installation import release_of
from ..slurm.defaults import Abilities
from ..slurm.record import Record
from ..slurm.render import render
from .buckets import Buckets
from .model import Size
from .slurm_cycle import SlurmScaler
from .slurm_nodes import definitions, node_ranges, range_of_node


def partition_lines(scaler: SlurmScaler) -> list[str]:
    """What the node arrays alone would put in slurm.conf."""
    built = {node.name for node in scaler.slurm.nodes() if "CLOUD" in node.flags and not node.dynamic}
    cloud, warnings = definitions(_buckets(scaler), scaler.settings, built)
    scaler.warnings += warnings
    if not cloud["partitions"]:
        return []
    text = render(Record(cloud=cloud), Abilities(release_of(scaler.slurm.config()["SLURM_VERSION"])))["slurm.conf"]
    return [line for line in text.splitlines() if line.lower().startswith(("nodename=", "nodeset=", "partitionname="))]


def topology_lines(scaler: SlurmScaler, partition: str | None) -> list[str]:
    """A switch for each placement group, one for the other cloud nodes, and one for the static nodes.

    No switch joins them, so no job spans two.
    """
    ranges, nodes = node_ranges(_buckets(scaler)), scaler.slurm.nodes()
    known = sorted({name for node in nodes for name in node.partitions})
    if partition and partition not in known:
        hint = did_you_mean(partition, known)
        raise MusterError(f"No node is in a partition {partition}. Give one of {', '.join(known)}.{hint}")
    switches: dict[str, list[str]] = {}
    for node in (each for each in nodes if not partition or partition in each.partitions):
        own = range_of_node(node, ranges)
        # Groups of the same name in two arrays are two scale sets.
        group = own and own.offer.placement_group and f"{own.offer.nodearray}-{own.offer.placement_group}"
        switches.setdefault(group or ("htc" if own else "static"), []).append(node.name)
    return [f"SwitchName={name} Nodes={fold(names)}" for name, names in sorted(switches.items())]


def accounting_records(scaler: SlurmScaler, name: str) -> list[dict[str, Any]]:
    """One record for the node's VM, or none if it has no VM."""
    vm = next((each for each in scaler.cloud.nodes() if each.name.lower() == name.lower()), None)
    buckets = _buckets(scaler)
    if not (vm and (array := buckets.arrays.get(vm.nodearray)) and (bucket := buckets.bucket_of(vm))):
        return []
    values = buckets.offer(array, bucket, vm.placement_group, vm).values
    shown = ("name", "location", "vm_size", "spot", "nodearray", "pcpu_count", "vcpu_count", "gpu_count")
    cpus, memory = scaler.slurm.node(name).cpus, values["node.memory"] / Size.scale("g")
    return [{**{key: values[f"node.{key}"] for key in shown}, "cpus": cpus, "memgb": memory}]


def _buckets(scaler: SlurmScaler) -> Buckets:
    return Buckets(scaler.cloud.cluster(), [], scaler.settings, "slurm", {})

"""Slurm's cloud nodes and partitions, from CycleCloud's node arrays."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.cyclecloud.replies import Bucket, Node, NodeArray, setting, switch
from ..._drivers.slurm.replies import NodeStatus
from ..._engine.cloud.naming import scheduler_name
from ..slurm.hardware import environment_flags
from ..slurm.names import check_name
from ..slurm.settings import Settings as SlurmSettings
from .buckets import Buckets
from .model import Offer
from .settings import Settings
from .slurm_dynamic import CLOUD_FEATURE, features_of, is_cloud_node
from .slurm_hardware import Hardware, gpu_count, overrides_slurm_memory

_MOST_NODES = 10000


@dataclass(frozen=True)
class NodeRange:
    """An array's nodes. The fixed ones are STEM-1 and up, which Slurm knows as being of the first size."""

    stem: str
    array: NodeArray
    bucket: Bucket
    sizes: tuple[Offer, ...]  # in the order of preference

    def option(self, name: str, default: Any) -> Any:
        return setting(self.array.configuration, f"slurm.{name}", default)

    @property
    def offer(self) -> Offer:
        return self.sizes[0]

    @property
    def partition(self) -> str:
        return str(self.option("partition", self.array.name))

    @property
    def count(self) -> int:
        group = self.bucket.max_placement_group_size if self.offer.placement_group else None
        known = [each for each in (self.bucket.max_count, self.array.max_count, group) if each is not None]
        return min(known, default=0) if self.bucket.valid else 0

    @cached_property
    def features(self) -> list[str]:
        """Those of its dynamic nodes, if it is for such."""
        return features_of(self.array)

    @cached_property
    def choices(self) -> tuple[Offer, ...]:
        """The first size, and those that can take its place."""
        return (self.offer, *(each for each in self.sizes[1:] if self._can_stand_in(each)))

    def _can_stand_in(self, other: Offer) -> bool:
        try:
            return Hardware.of(self.array, other).can_stand_in_for(Hardware.of(self.array, self.offer))
        except MusterError:
            # The array's settings are for its first size, and `definitions` reports what does not suit that.
            return False


def node_ranges(buckets: Buckets) -> dict[str, NodeRange]:
    ranges: dict[str, NodeRange] = {}
    for array in buckets.arrays.values():
        own, usable = array.configuration, [bucket for bucket in array.buckets if bucket.vcpus]
        if usable and switch(setting(own, "slurm.autoscale"), True):
            stem = scheduler_name(Node(f"{array.name}-", configuration=own))[:-1]
            if stem in ranges:
                raise MusterError(
                    f"The node arrays {ranges[stem].array.name} and {array.name} would both have nodes named "
                    f"{stem}-1. Rename one, or give it its own slurm.node_prefix."
                )
            is_hpc = switch(setting(own, "slurm.hpc"), True)
            sizes = (buckets.offer(array, each, f"{each.machine_type}_pg0" if is_hpc else "") for each in usable)
            ranges[stem] = NodeRange(stem, array, usable[0], tuple(sizes))
    return ranges


def range_of(name: str, ranges: dict[str, NodeRange]) -> NodeRange | None:
    match = re.fullmatch(r"(.+)-[0-9]+", name)
    return match and ranges.get(match[1])


def range_of_node(status: NodeStatus, ranges: dict[str, NodeRange]) -> NodeRange | None:
    """Where a node's VM comes from, or None if the node is not ours.

    A dynamic node is of an array that has one of its features, and of the size that another one names, if any.
    """
    if not is_cloud_node(status):
        return None
    arrays = [each for each in ranges.values() if status.dynamic and set(each.features[:1]) & set(status.features)]
    named = {feature.lower() for feature in status.features}
    for each in arrays:
        if sizes := tuple(offer for offer in each.sizes if offer.machine_type.lower() in named):
            return replace(each, sizes=sizes)
    return arrays[0] if arrays else range_of(status.name, ranges) if "CLOUD" in status.flags else None


def definitions(buckets: Buckets, settings: Settings, built: Collection[str] = ()) -> tuple[dict[str, Any], list[str]]:
    """The cloud nodes and partitions as the record keeps them, and warnings of what was left out.

    `built` names the fixed cloud nodes that Slurm has. An array of dynamic nodes keeps those, and gets no others.
    """
    cloud: dict[str, Any] = {"nodes": {}, "partitions": {}}
    warnings = []
    for each in node_ranges(buckets).values():
        where = f"The node array {each.array.name}"
        is_fixed = not each.features or f"{each.stem}-1" in built
        if not (each.features or each.count):
            warnings.append(f"{where} has no room for a {each.bucket.machine_type}, so Slurm gets no nodes of it.")
            continue
        check_name(each.partition, "partition", f"Set slurm.partition in the node array {each.array.name}.")
        partition = _add_partition(cloud, each, settings)
        if is_fixed and each.count:
            _add_fixed_nodes(cloud, each, partition)
        if each.features:
            _add_node_set(cloud, each, partition)
        else:
            warnings += _fixed_array_warnings(each)
        if not is_fixed and each.option("gpu_device_config", ""):
            warnings.append(
                f"{where} has slurm.gpu_device_config, which has no effect on dynamic nodes. "
                "Give their device files in slurm_shared_gres_conf."
            )
        if any(overrides_slurm_memory(each.array, offer) for offer in each.sizes):
            warnings.append(f"{where} has slurm.dampen_memory, so the resource slurm_memory has no effect on it.")
    return cloud, warnings


def _fixed_array_warnings(each: NodeRange) -> list[str]:
    where, warnings = f"The node array {each.array.name}", []
    if unfit := [offer.machine_type for offer in each.sizes if offer not in each.choices]:
        warnings.append(
            f"{where} never starts {' or '.join(unfit)}, which has fewer cores, less memory or other GPUs than its "
            f"first size, {each.bucket.machine_type}. Put the smallest first, or set slurm.dynamic_feature."
        )
    if each.option("dynamic_config", ""):
        warnings.append(f"{where} has a slurm.dynamic_config with no Feature=, which has no effect.")
    return warnings


def _add_partition(cloud: dict[str, Any], each: NodeRange, settings: Settings) -> dict[str, Any]:
    conf = SlurmSettings.of(
        Default="YES" if switch(each.option("default_partition", False), False) else None,
        SuspendTime=int(settings.timeout("idle_timeout", each.array.name)),
        ResumeTimeout=int(settings.timeout("boot_timeout", each.array.name)),
    )
    partition: dict[str, Any] = cloud["partitions"].setdefault(each.partition, {"hosts": "", "conf": {}})
    partition["conf"] = conf.as_dict() | partition["conf"]
    return partition


def _add_fixed_nodes(cloud: dict[str, Any], each: NodeRange, partition: dict[str, Any]) -> None:
    fix = f"Shorten the name or the slurm.node_prefix of {each.array.name}."
    check_name(f"{each.stem}-{each.count}", "node", fix)
    hosts = fold(f"{each.stem}-{number}" for number in range(1, each.count + 1))
    hardware = Hardware.of(each.array, each.offer)
    conf = SlurmSettings.of(
        State="CLOUD",
        CPUs=hardware.cpus,
        ThreadsPerCore=hardware.threads_per_core,
        RealMemory=hardware.memory_mb,
        Gres=hardware.gres,
        Feature=CLOUD_FEATURE,
    )
    # File= takes one pattern.
    kinds = (fold(files) for stem, files in groupby(hardware.gpu_files, lambda path: path.rstrip("0123456789")))
    flags = environment_flags(hardware.gpu_files)
    devices = [SlurmSettings.of(Name="gpu", File=files, Flags=flags).as_dict() for files in kinds]
    cloud["nodes"][hosts] = {"conf": conf.as_dict(), "gres_conf": devices}
    partition["hosts"] = ",".join(filter(None, [partition["hosts"], hosts]))


def _add_node_set(cloud: dict[str, Any], each: NodeRange, partition: dict[str, Any]) -> None:
    """Slurm puts a node that has the array's first feature in the partition."""
    most = str(each.option("max_node_count", _MOST_NODES))
    if not re.fullmatch("[1-9][0-9]{0,6}", most):
        raise MusterError(f"The node array {each.array.name} has slurm.max_node_count {most!r}. Give a count of nodes.")
    sets = partition.setdefault("node_sets", {})
    if each.features[0] not in sets.values():
        sets[f"{each.partition}ns{len(sets) or ''}"] = each.features[0]
    cloud["max_nodes"] = max(cloud.get("max_nodes", 0), int(most))
    if any(gpu_count(each.array, offer) for offer in each.sizes):
        cloud["gres_types"] = ["gpu"]

"""Slurm's cloud nodes and partitions, from CycleCloud's node arrays."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._drivers.cyclecloud.replies import Bucket, Node, NodeArray, setting, switch
from ..._engine.cloud.naming import scheduler_name
from ..slurm.names import check_name
from ..slurm.settings import Settings as SlurmSettings
from .buckets import Buckets
from .model import Offer
from .settings import Settings


@dataclass(frozen=True)
class NodeRange:
    """The nodes STEM-1 and up. They are all of their array's first size, since Slurm must know it beforehand."""

    stem: str
    array: NodeArray
    bucket: Bucket
    offer: Offer

    def option(self, name: str, default: Any) -> Any:
        return setting(self.array.configuration, f"slurm.{name}", default)

    @property
    def count(self) -> int:
        group = self.bucket.max_placement_group_size if self.offer.placement_group else None
        known = [each for each in (self.bucket.max_count, self.array.max_count, group) if each is not None]
        return min(known, default=0) if self.bucket.valid else 0


def node_ranges(buckets: Buckets) -> dict[str, NodeRange]:
    ranges: dict[str, NodeRange] = {}
    for array, bucket in buckets:
        own = array.configuration
        if bucket is array.buckets[0] and switch(setting(own, "slurm.autoscale"), True):
            stem = scheduler_name(Node(f"{array.name}-", configuration=own))[:-1]
            if stem in ranges:
                raise MusterError(
                    f"The node arrays {ranges[stem].array.name} and {array.name} would both have nodes named "
                    f"{stem}-1. Rename one, or give it its own slurm.node_prefix."
                )
            group = f"{bucket.machine_type}_pg0" if switch(setting(own, "slurm.hpc"), True) else ""
            ranges[stem] = NodeRange(stem, array, bucket, buckets.offer(array, bucket, group))
    return ranges


def range_of(name: str, ranges: dict[str, NodeRange]) -> NodeRange | None:
    match = re.fullmatch(r"(.+)-[0-9]+", name)
    return match and ranges.get(match[1])


def definitions(buckets: Buckets, settings: Settings) -> tuple[dict[str, Any], list[str]]:
    """The cloud nodes and partitions as the record keeps them, and warnings of what was left out."""
    cloud: dict[str, Any] = {"nodes": {}, "partitions": {}}
    warnings = []
    for each in node_ranges(buckets).values():
        name, where = each.array.name, f"The node array {each.array.name}"
        if not each.count:
            warnings.append(f"{where} has no room for a {each.bucket.machine_type}, so Slurm gets no nodes of it.")
            continue
        if len(each.array.buckets) > 1 or each.option("dynamic_feature", ""):
            warnings.append(f"{where} gives Slurm only fixed nodes of its first size, {each.bucket.machine_type}.")
        hosts = fold(f"{each.stem}-{number}" for number in range(1, each.count + 1))
        partition = str(each.option("partition", name))
        check_name(f"{each.stem}-{each.count}", "node", f"Shorten the name or the slurm.node_prefix of {name}.")
        check_name(partition, "partition", f"Set slurm.partition in the node array {name}.")
        cloud["nodes"][hosts] = _node(each)
        conf = SlurmSettings.of(
            Default="YES" if switch(each.option("default_partition", False), False) else None,
            SuspendTime=int(settings.timeout("idle_timeout", name)),
            ResumeTimeout=int(settings.timeout("boot_timeout", name)),
        )
        shared = cloud["partitions"].setdefault(partition, {"hosts": "", "conf": {}})
        shared.update(hosts=",".join(filter(None, [shared["hosts"], hosts])), conf=conf.as_dict() | shared["conf"])
    return cloud, warnings


def _node(each: NodeRange) -> dict[str, Any]:
    vcpus, pcpus, gpus, memory = (
        each.offer.values[f"node.{key}"] for key in ("vcpu_count", "pcpu_count", "gpu_count", "memory")
    )
    dampen = str(each.option("dampen_memory", 5))
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]+)?", dampen):
        raise MusterError(f"The node array {each.array.name} has slurm.dampen_memory {dampen!r}. Give a percentage.")
    megabytes = int(memory) >> 20
    conf = SlurmSettings.of(
        State="CLOUD",
        CPUs=vcpus,
        ThreadsPerCore=vcpus // pcpus if switch(each.option("use_pcpu", True), True) else 1,
        RealMemory=max(megabytes - max(1024, int(megabytes * float(dampen) / 100)), megabytes // 2, 1),
        Gres=f"gpu:{gpus}" if gpus else None,
    )
    devices = SlurmSettings.of(Name="gpu", File=fold(f"/dev/nvidia{number}" for number in range(gpus)))
    return {"conf": conf.as_dict(), "gres_conf": [devices.as_dict()] if gpus else []}

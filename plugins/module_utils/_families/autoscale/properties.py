"""node.PROPERTY: what rules, constraints and columns can ask about a VM, by scalelib's names."""

from __future__ import annotations

import time
from typing import Any

from ..._core.errors import MusterError, did_you_mean
from ..._drivers.cyclecloud.replies import Bucket, Node, NodeArray, setting
from .memory import Timers
from .model import Size, Values
from .vm_sizes import family_of

PROPERTIES = (
    *("name", "hostname", "hostname_or_uuid", "instance_id", "nodearray", "vm_size", "vm_family", "location", "spot"),
    *("vcpu_count", "pcpu_count", "cores_per_socket", "gpu_count", "memory", "infiniband", "placement_group"),
    *("colocated", "state", "private_ip", "bucket_id", "keep_alive", "exists", "managed", "required", "job_ids"),
    *("last_capacity_failure", "spot_placement_score", "version", "create_time", "create_time_unix"),
    *("create_time_remaining", "last_match_time", "last_match_time_unix", "delete_time", "delete_time_unix"),
)
_SOFTWARE = "node.software_configuration."
_CONFIGURATION = "@configuration"
# What scalelib says of every node.
_VERSION = "7.9"


def properties_of(array: NodeArray, bucket: Bucket, group: str, vm: Node | None) -> dict[str, Any]:
    """Those of the VM, or without one, of the bucket's next."""
    vcpus = (vm and vm.core_count) or array.core_count or bucket.vcpus or 0
    own = {
        "nodearray": array.name,
        "vm_size": bucket.machine_type,
        "vm_family": family_of(bucket.machine_type),
        "bucket_id": bucket.id,
        "location": array.region,
        "spot": array.spot,
        "vcpu_count": vcpus,
        "pcpu_count": min(bucket.physical_cpus or vcpus, vcpus),
        # Despite its name, scalelib gives the threads of one core here.
        "cores_per_socket": max((bucket.vcpus or 1) // (bucket.physical_cpus or bucket.vcpus or 1), 1),
        "gpu_count": bucket.gpus or 0,
        "memory": Size.of((vm and vm.memory_gb) or array.memory_gb or bucket.memory_gb or 0, "g"),
        "infiniband": bucket.infiniband,
        "placement_group": group or None,
        "colocated": bool(group),
        "last_capacity_failure": bucket.last_capacity_failure,
        "spot_placement_score": bucket.spot_placement_score,
        "version": _VERSION,
        "exists": bool(vm),
        "keep_alive": bool(vm and vm.keep_alive),
        "state": vm.status if vm else "Off",
        "name": vm and vm.name,
        "hostname": vm and (vm.hostname or None),
        "hostname_or_uuid": (vm.hostname or vm.id) if vm else bucket.id,
        "instance_id": vm and (vm.instance_id or None),
        "private_ip": vm and (vm.private_ip or None),
    }
    configuration = {**array.configuration, **vm.configuration} if vm else array.configuration
    return {**{f"node.{name}": value for name, value in own.items()}, _CONFIGURATION: configuration}


def times_of(timers: Timers | None, boot_timeout: float, now: float) -> dict[str, Any]:
    """The properties that come from our own timers. As in scalelib, 0 is never, and -1 no time left to wait."""
    moments = {"create_time": 0.0, "last_match_time": 0.0, "delete_time": 0.0}
    remaining = boot_timeout
    if timers:
        moments = {"create_time": timers.started, "last_match_time": timers.needed, "delete_time": timers.gone or 0.0}
        remaining = -1 if timers.heard else max(timers.started + boot_timeout - now, 0)
    values: dict[str, Any] = {"node.create_time_remaining": remaining}
    for name, moment in moments.items():
        values[f"node.{name}_unix"] = moment
        values[f"node.{name}"] = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment)) if moment else None
    return values


def property_key(name: str, where: str) -> str:
    """The key for `value_of`, of node.PROPERTY, node.resources.NAME or node.software_configuration.KEY."""
    own = name.removeprefix("node.")
    if own.startswith("resources."):
        return own.removeprefix("resources.")
    if own not in PROPERTIES and not name.startswith(_SOFTWARE):
        raise MusterError(f"{where} has {name}. Use one of {', '.join(PROPERTIES)}.{did_you_mean(own, PROPERTIES)}")
    return name


def value_of(values: Values, key: str) -> Any:
    if key in values:
        return values[key]
    if key.startswith(_SOFTWARE):
        configuration, dotted = values.get(_CONFIGURATION, {}), key.removeprefix(_SOFTWARE)
        return configuration.get(dotted, setting(configuration, dotted))
    whole = values.get(key.removesuffix(".value"))
    return whole.in_own_unit if isinstance(whole, Size) else whole

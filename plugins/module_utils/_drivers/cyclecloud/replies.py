"""CycleCloud's JSON as frozen records. A node has no schema: any field may be absent, null or of another type."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import field
from functools import lru_cache
from typing import Any

from ..._core.records import dataclass

MAX_NESTING = 20
_SECRET_NAME = re.compile(r"passw|pwd|secret|token|credential|connection_?string|(^|[._-])(pass|sas)($|[._-])|keys?$")
# Azure's codes are AllocationFailed, Overconstrained...AllocationRequest, SkuNotAvailable and QuotaExceeded.
_NO_CAPACITY = re.compile(r"(?i)capacity|allocation ?fail|overconstrained|SkuNotAvailable|cores? quota|QuotaExceeded")
_SECRET_VALUE = re.compile(r"://[^/\s]*:[^/\s]*@|[?&]sig=|PRIVATE KEY|AccountKey=|\b[Pp]assword=")


@dataclass(frozen=True)
class Node:
    name: str
    id: str = ""
    nodearray: str = ""
    machine_type: str = ""
    hostname: str = ""
    private_ip: str = ""
    placement_group: str = ""
    status: str = ""
    status_message: str = ""
    target_state: str = ""
    keep_alive: bool = False
    spot: bool = False
    configuration: dict[str, Any] = field(default_factory=dict)
    core_count: int | None = None
    memory_gb: float | None = None
    specs: tuple[str, ...] = ()  # of cluster-init, such as pbspro:server
    instance_id: str = ""

    @property
    def ready(self) -> bool:
        return self.status in ("Ready", "Started") and self.target_state in ("", "Started")

    @property
    def failed(self) -> bool:
        return self.status in ("Failed", "Unavailable")

    @property
    def lacks_capacity(self) -> bool:
        """Whether it says that Azure had no VM for it."""
        return self.failed and bool(_NO_CAPACITY.search(self.status_message))

    @property
    def heading(self) -> str:
        """Started, Deallocated or Terminated: its target, or where that is missing, what its status suggests."""
        resting = {"Deallocated": "Deallocated", "Terminated": "Terminated", "Off": "Terminated"}
        target = self.target_state or resting.get(self.status, "Started")
        return resting.get(target, target)

    @property
    def progress(self) -> str:
        return (self.status or "of unknown status") + (f" ({self.status_message})" if self.status_message else "")


@dataclass(frozen=True)
class Bucket:
    """One VM size in one node array. A count is None where the server does not give it."""

    id: str
    machine_type: str
    valid: bool
    invalid_reason: str
    vcpus: int | None
    physical_cpus: int | None
    gpus: int | None
    memory_gb: float | None
    infiniband: bool
    max_count: int | None
    max_core_count: int | None
    active_count: int | None
    active_core_count: int | None
    available_count: int | None
    available_core_count: int | None
    quota: dict[str, dict[str, int | None]]
    max_placement_group_size: int | None
    placement_groups: dict[str, int | None]
    last_capacity_failure: float | None
    spot_placement_score: str
    quota_vcpus: int | None = None


@dataclass(frozen=True)
class NodeArray:
    name: str
    region: str
    spot: bool
    max_count: int | None
    max_core_count: int | None
    buckets: tuple[Bucket, ...]
    configuration: dict[str, Any]
    priority: float = 1
    core_count: int | None = None
    memory_gb: float | None = None


@dataclass(frozen=True)
class Cluster:
    state: str
    target_state: str
    max_count: int | None
    max_core_count: int | None
    nodearrays: dict[str, NodeArray]


def setting(configuration: Any, dotted: str, default: Any = None) -> Any:
    """The value under a dotted key such as slurm.hpc, or the default."""
    for key in dotted.split("."):
        configuration = configuration.get(key) if isinstance(configuration, Mapping) else None
    return default if configuration is None else configuration


def switch(value: Any, default: bool) -> bool:
    """The value as a boolean. A template's parameter may arrive as text."""
    return {"true": True, "false": False}.get(str(value).lower(), default)


def without_secrets(value: Any, depth: int = 0) -> Any:
    """Drops what a name or a value shows to be secret, and whatever is nested too deep to be a setting."""
    if isinstance(value, dict):
        kept = (key for key in value if depth < MAX_NESTING and not _names_a_secret(key))
        return {key: without_secrets(value[key], depth + 1) for key in kept}
    if isinstance(value, list):
        return [without_secrets(each, depth + 1) for each in value if depth < MAX_NESTING]
    return "(hidden)" if isinstance(value, str) and _SECRET_VALUE.search(value) else value


@lru_cache(maxsize=4096)
def _names_a_secret(key: str) -> bool:
    return bool(_SECRET_NAME.search(key.lower()))


def parse_nodes(listed: list[Any]) -> tuple[list[Node], int]:
    """The nodes, and how many records were skipped for having no name."""
    nodes = [_node(each) for each in listed if _text(each, "Name")]
    return nodes, len(listed) - len(nodes)


def _node(record: dict[str, Any]) -> Node:
    return Node(
        name=record["Name"],
        id=_text(record, "NodeId"),
        nodearray=_text(record, "Template"),
        machine_type=_text(record, "MachineType"),
        hostname=_text(record, "Hostname"),
        private_ip=_text(record, "PrivateIp"),
        placement_group=_text(record, "PlacementGroupId"),
        status=_text(record, "Status"),
        status_message=without_secrets(_text(record, "StatusMessage")),
        target_state=_text(record, "TargetState"),
        keep_alive=switch(record.get("KeepAlive"), False),
        spot=switch(record.get("Interruptible"), False),
        configuration=_configuration(record),
        core_count=_count(record, "CoreCount"),
        memory_gb=_number(record, "Memory"),
        specs=_specs(record),
        instance_id=_text(record, "InstanceId"),
    )


def parse_cluster(status: dict[str, Any]) -> Cluster:
    arrays = [_nodearray(each) for each in _records(status, "nodearrays") if _text(each, "name")]
    return Cluster(
        _text(status, "state"),
        _text(status, "targetState"),
        _count(status, "maxCount"),
        _count(status, "maxCoreCount"),
        {each.name: each for each in arrays},
    )


def _nodearray(record: dict[str, Any]) -> NodeArray:
    return NodeArray(
        name=record["name"],
        region=_text(record, "nodearray.Region"),
        spot=switch(setting(record, "nodearray.Interruptible"), False),
        max_count=_count(record, "maxCount"),
        max_core_count=_count(record, "maxCoreCount"),
        buckets=tuple(map(_bucket, _records(record, "buckets"))),
        configuration=_configuration(record.get("nodearray")),
        priority=1 if (priority := _number(record, "nodearray.Priority")) is None else priority,
        core_count=_count(record, "nodearray.CoreCount"),
        memory_gb=_number(record, "nodearray.Memory"),
    )


def _bucket(record: dict[str, Any]) -> Bucket:
    quota = {
        scope: {"count": _count(record, count), "cores": _count(record, cores), "used_cores": _count(record, used)}
        for scope, count, cores, used in (
            ("effective", "quotaCount", "quotaCoreCount", "consumedCoreCount"),
            ("family", "familyQuotaCount", "familyQuotaCoreCount", "familyConsumedCoreCount"),
            ("regional", "regionalQuotaCount", "regionalQuotaCoreCount", "regionalConsumedCoreCount"),
        )
    }
    failure = _number(record, "lastCapacityFailure")
    return Bucket(
        id=_text(record, "bucketId"),
        machine_type=_text(record, "definition.machineType"),
        valid=switch(record.get("valid"), True),
        invalid_reason=_text(record, "invalidReason"),
        vcpus=_count(record, "virtualMachine.vcpuCount"),
        physical_cpus=_count(record, "virtualMachine.pcpuCount"),
        gpus=_count(record, "virtualMachine.gpuCount"),
        memory_gb=_number(record, "virtualMachine.memory"),
        infiniband=switch(setting(record, "virtualMachine.infiniband"), False),
        max_count=_count(record, "maxCount"),
        max_core_count=_count(record, "maxCoreCount"),
        active_count=_count(record, "activeCount"),
        active_core_count=_count(record, "activeCoreCount"),
        available_count=_count(record, "availableCount"),
        available_core_count=_count(record, "availableCoreCount"),
        quota=quota,
        max_placement_group_size=_count(record, "maxPlacementGroupSize"),
        placement_groups={_text(g, "name"): _count(g, "activeCount") for g in _records(record, "placementGroups")},
        last_capacity_failure=failure if failure is not None and failure >= 0 else None,
        spot_placement_score=_text(record, "spotPlacementScore"),
        quota_vcpus=_count(record, "virtualMachine.vcpuQuotaCount"),
    )


def _specs(record: dict[str, Any]) -> tuple[str, ...]:
    found = record.get("ClusterInitSpecs")
    specs = [each for each in found.values() if _text(each, "Spec")] if isinstance(found, dict) else []
    return tuple(f"{_text(each, 'Project').rpartition('/')[2]}:{each['Spec']}" for each in specs)


def _configuration(record: Any) -> dict[str, Any]:
    found = setting(record, "Configuration")
    return dict(without_secrets(found)) if isinstance(found, dict) else {}


def _records(record: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = record.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _text(record: Any, key: str) -> str:
    found = setting(record, key)
    return found if isinstance(found, str) else ""


def _number(record: Any, key: str) -> float | None:
    found = setting(record, key)
    return found if type(found) in (int, float) else None


def _count(record: Any, key: str) -> int | None:
    found = setting(record, key)
    return found if isinstance(found, int) and not isinstance(found, bool) else None

"""CycleCloud's buckets as offers, each with every limit that a new VM draws on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..._drivers.cyclecloud.replies import Bucket, Cluster, Node, NodeArray, setting, switch
from ..._engine.cloud.naming import scheduler_groups
from .memory import Memory, Timers
from .model import FABRIC, Limit, Offer
from .properties import properties_of, times_of
from .resources import with_resources
from .settings import Settings


class Buckets:
    """The buckets of the node arrays that this autoscaler manages.

    `paused` says, by bucket, why we leave one alone for now.
    """

    def __init__(
        self, cluster: Cluster, vms: Sequence[Node], settings: Settings, scheduler: str, paused: Mapping[str, str]
    ) -> None:
        self._cluster, self._settings, self._paused = cluster, settings, dict(paused)
        named = settings.get("muster", "nodearrays")
        managed = [
            array
            for array in cluster.nodearrays.values()
            if (array.name in named if named else switch(setting(array.configuration, "autoscale.enabled"), True))
            and set(scheduler_groups(array.configuration)) <= {f"{scheduler}_compute"}
        ]
        self.arrays = {array.name: array for array in sorted(managed, key=lambda array: -array.priority)}
        self._by_name = {
            (array.name, bucket.machine_type.lower()): bucket
            for array in cluster.nodearrays.values()
            for bucket in array.buckets
        }
        # The server's own counts leave out the VMs that are still being terminated.
        self._count: Counter[tuple[str, ...]] = Counter()
        self._cores: Counter[tuple[str, ...]] = Counter()
        self._groups: dict[tuple[str, str], dict[str, None]] = {}
        for vm in vms:
            bucket, size = self.bucket_of(vm), vm.machine_type.lower()
            self._groups.setdefault((vm.nodearray, size), {})[vm.placement_group] = None
            if vm.heading == "Started" or vm.status not in ("Deallocated", "Terminated", "Off"):
                for scope in ((), (vm.nodearray,), (vm.nodearray, size), (vm.nodearray, size, vm.placement_group)):
                    self._count[scope] += 1
                    self._cores[scope] += (bucket.vcpus or 0) if bucket else 0

    def __iter__(self) -> Iterator[tuple[NodeArray, Bucket]]:
        return ((array, bucket) for array in self.arrays.values() for bucket in array.buckets if bucket.vcpus)

    def bucket_of(self, vm: Node) -> Bucket | None:
        return self._by_name.get((vm.nodearray, vm.machine_type.lower()))

    def lacked_capacity(self, vm: Node) -> bool:
        """Whether the VM failed because Azure had none. Ask only of one that has never run."""
        bucket = self.bucket_of(vm)
        return vm.lacks_capacity or bool(vm.failed and bucket and self._seconds_since_shortage(bucket) is not None)

    def key_of(self, vm: Node) -> str:
        """That of its bucket, as offers and pauses have it."""
        bucket = self.bucket_of(vm)
        return f"{vm.nodearray}/{bucket.machine_type if bucket else vm.machine_type}"

    def pause(self, key: str, memory: Memory, now: float) -> None:
        """Pauses a bucket that lacked capacity, since an older server does not say when that last was."""
        why = "Azure lacked capacity"
        memory.pauses[key] = (now + self._settings.capacity_backoff, why)
        self._paused[key] = memory.paused(now).get(key, why)

    def placement_groups(self, array: NodeArray, bucket: Bucket) -> list[str]:
        """The bucket's placement groups: those in use, and a few fresh ones."""
        own = {
            **self._settings.get("nodearrays", "default", default={}),
            **self._settings.get("nodearrays", array.name, default={}),
        }
        if own.get("placement_groups"):
            return list(map(str, own["placement_groups"]))
        used = [*filter(None, self._groups.get((array.name, bucket.machine_type.lower()), ()))]
        spare = min(own.get("generated_placement_group_buffer", 2), own.get("max_placement_groups", 10000) - len(used))
        names = (f"{bucket.machine_type}_pg{number}" for number in range(len(used) + max(spare, 0)))
        return [*used, *[name for name in names if name not in used][: max(spare, 0)]]

    def offer(
        self,
        array: NodeArray,
        bucket: Bucket,
        group: str = "",
        vm: Node | None = None,
        timers: Timers | None = None,
        now: float = 0,
    ) -> Offer:
        """The bucket as an offer. With `vm`, it describes that VM, and what starting it again would cost."""
        times = times_of(timers, self._settings.timeout("boot_timeout", array.name), now)
        values = with_resources(
            properties_of(array, bucket, group, vm) | times,
            setting(array.configuration, "autoscale.resources"),
            self._settings.rules,
            built_in=not self._settings.get("disable_default_resources"),
        )
        values[FABRIC] = group and f"{array.name}/{bucket.machine_type}/{group}"
        offer = Offer(array.name, bucket.machine_type, values, tuple(self._limits(array, bucket, group)), group)
        return replace(offer, closed=self._closed(bucket) or self._paused.get(offer.bucket, ""))

    def _closed(self, bucket: Bucket) -> str:
        if self._cluster.target_state not in ("", "Started"):
            return f"the cluster is being {self._cluster.target_state.lower()}"
        if not bucket.valid:
            return f"CycleCloud has it as invalid ({bucket.invalid_reason or 'no reason given'})"
        if (ago := self._seconds_since_shortage(bucket)) is not None:
            left = self._settings.capacity_backoff - ago
            return f"Azure lacked capacity {ago:.0f} s ago, so it is paused for {left:.0f} s more"
        return ""

    def _seconds_since_shortage(self, bucket: Bucket) -> float | None:
        """None once the backoff is over."""
        ago = bucket.last_capacity_failure
        return ago if ago is not None and ago < self._settings.capacity_backoff else None

    def _limits(self, array: NodeArray, bucket: Bucket, group: str) -> Iterator[Limit]:
        size, cores = bucket.machine_type.lower(), bucket.vcpus or 0
        own = f"{bucket.machine_type} in {array.name}"
        levels: list[tuple[str, tuple[str, ...], int | None, int | None]] = [
            ("the cluster", (), self._cluster.max_count, self._cluster.max_core_count),
            (f"the node array {array.name}", (array.name,), array.max_count, array.max_core_count),
        ]
        if group:
            levels.append(
                (f"the placement group {group}", (array.name, size, group), bucket.max_placement_group_size, None)
            )
        for name, scope, most, most_cores in levels:
            if most is not None:
                yield Limit(f"the {most} nodes of {name}", f"nodes {scope}", most - self._count[scope])
            if most_cores is not None:
                yield Limit(
                    f"the {most_cores} cores of {name}", f"cores {scope}", most_cores - self._cores[scope], cores
                )
        yield from _quotas(array, bucket)
        # These sum up the above as the server sees them, so they come last, and are named only if nothing else binds.
        if bucket.max_count is not None:
            yield Limit(f"the {bucket.max_count} nodes of {own}", own, bucket.max_count - self._count[array.name, size])
        if bucket.available_count is not None:
            yield Limit(
                f"the {bucket.available_count} more of {own} that CycleCloud offers", own, bucket.available_count
            )


def _quotas(array: NodeArray, bucket: Bucket) -> Iterator[Limit]:
    """Azure's quotas for the bucket.

    CycleCloud does not name a family, so each size has its family's whole quota here, and CycleCloud refuses what two
    sizes of one family ask for beyond it. Spot has a quota of its own.
    """
    cost = bucket.quota_vcpus or bucket.vcpus or 0
    region = f"{array.region} for spot" if array.spot else array.region
    figures = {scope: (each["cores"], each["used_cores"] or 0) for scope, each in bucket.quota.items()}
    quotas = [("regional", "regional quota", f"region {region}")]
    if not array.spot:
        own = f"family {region} {bucket.machine_type.lower()}"
        quotas.insert(0, ("family", f"quota for the family of {bucket.machine_type}", own))
        if figures["regional"][0] is None:
            # An older server gives one figure, which is the lower of the two.
            quotas.append(("effective", "quota", own))
    for scope, name, counter in quotas:
        cores, used = figures[scope]
        if cores is not None:
            yield Limit(f"the {name} of {cores} cores in {region}", counter, cores - used, cost)

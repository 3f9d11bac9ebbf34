"""A compute node takes a job only while it has what the other families have given it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.resources.base import Resource
from .asking import ask
from .spec import ASKED_BY_THE_HEAD, ReadyHost
from .stages import ASK, WATCH, leaving, readiness_stages


class Readiness(Family[int, ReadyHost]):
    name = role = "readiness"
    # A host that fails in one of these is not asked for what it did not get.
    after = ("cluster_base", "directory", "cluster_packages", "cluster_mounts", "software")
    stands_alone = False
    cluster_type, host_type = int, ReadyHost
    stage_order = (WATCH, ASK)

    def is_used(self, inventory: Inventory) -> bool:
        from .describe import is_used

        return is_used(inventory)

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        from .describe import port_of

        return [(f"{name}_compute", port_of(inventory)) for name in ASKED_BY_THE_HEAD]

    def describe(self, inventory: Inventory) -> Spec[int, ReadyHost]:
        from .describe import describe_readiness

        return describe_readiness(inventory)

    def stages(self, cluster: int, host: ReadyHost, machine: Machine) -> Iterator[Contents]:
        return readiness_stages(cluster, host, machine)

    def leaving(self, cluster: int, host: ReadyHost, machine: Machine) -> Sequence[Resource]:
        return leaving() if machine.departed.wholly else []

    def returning(self, cluster: int, host: ReadyHost, machine: Machine) -> Sequence[Resource]:
        return next(self.stages(cluster, host, machine)).resources

    def findings(self, cluster: int, host: ReadyHost, machine: Machine, facts: Any) -> Iterable[str]:
        lack = ask(cluster, "127.0.0.1") if host.needs is not None else ""
        return [f"It is not ready for jobs: {lack}. It opens by itself once that is mended."] if lack else []


FAMILY = Readiness()

"""The site's storage: mounts of any type, and the storage host's own folders, projects and quotas."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.mass_removal import Removal
from ..._engine.needs import NodeNeeds
from ..._engine.resources.base import Resource
from ..._engine.standing import Standing
from ..cluster_base.exports import NFS_PORT
from ..cluster_base.family import FAMILY as CLUSTER_BASE
from .mounting import Mounting, our_targets
from .serving import EXPORTS
from .spec import MountsHost, Storage
from .stages import INSTALL, MOUNT, SERVE, UNEXPORT, mount_stages, roster

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Step


class ClusterMounts(Family[Storage, MountsHost]):
    name = role = "cluster_mounts"
    # A project's group may be the directory's, and a file system's client one of the site's packages.
    after = ("cluster_base", "directory", "cluster_packages")
    stands_alone = False
    cluster_type, host_type = Storage, MountsHost
    stage_order = (INSTALL, SERVE, MOUNT, UNEXPORT)

    def is_used(self, inventory: Inventory) -> bool:
        return inventory.declares("cluster_mounts", "cluster_projects", "cluster_home_quota")

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        from ..._engine.schedulers import heads_of
        from .describe import exports_of, storage_host

        storage = storage_host(inventory)
        groups = ["cluster_storage", *(each.head_group for each in heads_of(inventory))]
        return [(group, NFS_PORT) for group in groups if inventory.is_in(storage, group) and exports_of(inventory)][:1]

    def needs(self, inventory: Inventory, name: str) -> NodeNeeds:
        from .describe import mounts_of

        return NodeNeeds(mounts=[each.target for each in mounts_of(inventory, name) or ()])

    def describe(self, inventory: Inventory) -> Spec[Storage, MountsHost]:
        from .describe import describe_mounts

        return describe_mounts(inventory)

    def sent_to(self, run: Run, name: str) -> tuple[Storage, MountsHost]:
        cluster, host = super().sent_to(run, name)
        served = host.served and replace(host.served, machines=run.cluster(CLUSTER_BASE))
        return cluster, replace(host, served=served)

    def stages(self, cluster: Storage, host: MountsHost, machine: Machine) -> Iterator[Contents]:
        return mount_stages(host, machine)

    def add_standing(self, cluster: Storage, host: MountsHost, machine: Machine, standing: Standing) -> None:
        if host.mounts is not None and not machine.departed.wholly:
            standing.removals.append(Removal.between("mounts", our_targets(), (each.target for each in host.mounts)))

    def leaving(self, cluster: Storage, host: MountsHost, machine: Machine) -> Sequence[Resource]:
        return Mounting(host, machine).given_up() if machine.departed.wholly else []

    def returning(self, cluster: Storage, host: MountsHost, machine: Machine) -> Sequence[Resource]:
        return Mounting(host, machine).resources()

    def roster(self, cluster: Storage, host: MountsHost, machine: Machine) -> Sequence[Resource]:
        return roster(host, machine) if EXPORTS.exists() else []

    def steps(self, run: Run) -> list[Step]:
        from .building import mount_steps

        return mount_steps(self)


FAMILY = ClusterMounts()

"""The machines below any scheduler: open ports for all, and for the group cluster_base users, /home, time and names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.needs import NodeNeeds
from ..._engine.resources.base import Resource
from ..._engine.standing import Standing
from . import home, people
from .admitting import Admission
from .spec import BaseHost, FoundIds, Machines, People
from .stages import DAEMONS, INSTALL, MOUNTS, PEOPLE, MachinePlan, own_user

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Once, Step


class ClusterBase(Family[Machines, BaseHost]):
    name = role = "cluster_base"
    groups = ("cluster_base", "cluster_storage")
    after = ("hostname",)
    cluster_type, host_type = Machines, BaseHost
    stage_order = (INSTALL, DAEMONS, MOUNTS, PEOPLE)

    def is_used(self, inventory: Inventory) -> bool:
        """Every family's machines have their ports opened here."""
        return True

    def needs(self, inventory: Inventory, name: str) -> NodeNeeds:
        from .describe import user_names

        return NodeNeeds(users=user_names(inventory, name))

    def describe(self, inventory: Inventory) -> Spec[Machines, BaseHost] | None:
        from .describe import MachinesInventory

        return MachinesInventory(inventory).describe()

    def stages(self, cluster: Machines, host: BaseHost, machine: Machine) -> Iterator[Contents]:
        return iter(MachinePlan(cluster, host, machine).contents())

    def add_standing(self, cluster: Machines, host: BaseHost, machine: Machine, standing: Standing) -> None:
        if not host.people or machine.departed.wholly:
            return
        users = machine.read(host.people, People).users
        standing.lacks.extend(people.lack(shell, names) for shell, names in people.missing_shells(users).items())
        if (removal := people.removal(users, own_user(machine))).going:
            standing.removals.append(removal)

    def roster(self, cluster: Machines, host: BaseHost, machine: Machine) -> Sequence[Resource]:
        admission = Admission(cluster, host, machine)
        serves = host.is_storage and home.is_exported()
        export = home.export(admission.members, admission.former_members) if serves else ()
        return [*admission.firewall_commands(), *export]

    def leaving(self, cluster: Machines, host: BaseHost, machine: Machine) -> Sequence[Resource]:
        unmount = home.unmount() if machine.departed.wholly and home.has_our_mount() else ()
        return [*unmount, *Admission(cluster, host, machine).firewall_commands()]

    def returning(self, cluster: Machines, host: BaseHost, machine: Machine) -> Sequence[Resource]:
        return home.mount(host) if host.storage and home.has_our_mount() else []

    def before_probe(self, run: Run) -> list[Once]:
        from .building import id_looks

        return id_looks(run.cluster(self))

    def sent_to(self, run: Run, name: str) -> tuple[Machines, BaseHost]:
        cluster, host = super().sent_to(run, name)
        return replace(cluster, found_ids=run.recall_or(FoundIds()).ids), host

    def steps(self, run: Run) -> list[Step]:
        from .building import machine_steps

        return machine_steps(self)


FAMILY = ClusterBase()

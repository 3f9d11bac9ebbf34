"""Users and groups from the site's LDAP or Active Directory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..._engine.family import Contents, Family, Spec, Stage
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.needs import NodeNeeds
from ..._engine.standing import Standing
from ..cluster_base.stages import own_user
from . import access, status
from .connecting import reaching_fault
from .spec import DirectoryHost, Sync
from .stages import ADMIT, CONNECT, INSTALL, directory_stages

if TYPE_CHECKING:
    from ..._engine.running.run import Run


class DirectoryFamily(Family[bool, DirectoryHost]):
    name = role = "directory"
    groups = ("directory",)
    secrets = ("directory_bind_password",)
    cluster_type, host_type = bool, DirectoryHost
    stage_order = (INSTALL, CONNECT, ADMIT)

    @property
    def machine_groups(self) -> tuple[str, ...]:
        """Its hosts are a scheduler's, or images."""
        return ()

    def needs(self, inventory: Inventory, name: str) -> NodeNeeds:
        return NodeNeeds(directory=inventory.is_in(name, self.name))

    def describe(self, inventory: Inventory) -> Spec[bool, DirectoryHost]:
        from .describe import DirectoryInventory

        return DirectoryInventory(inventory).describe()

    def stages(self, cluster: bool, host: DirectoryHost, machine: Machine) -> Iterator[Contents]:
        return directory_stages(host, machine)

    def add_standing(self, cluster: bool, host: DirectoryHost, machine: Machine, standing: Standing) -> None:
        groups = machine.read(host.login_groups, list[str]) if host.login_groups else None
        if access.would_shut_out(user := own_user(machine), groups):
            standing.lacks.append(
                f"would shut out {user}, as whom Ansible logs in. "
                "Add one of that user's groups to directory_admin_groups."
            )

    def secrets_for(self, run: Run, name: str, stage: Stage) -> Mapping[str, str]:
        password = run.inventory.variables(self.name, name)["directory_bind_password"]
        return {"password": password} if password and stage == CONNECT else {}

    def findings(self, cluster: bool, host: DirectoryHost, machine: Machine, facts: Any) -> Iterable[str]:
        found = reaching_fault(machine)
        return [
            *found,
            *(status.findings(machine.read(host.sync, Sync).seconds, machine.clock.now()) if host.sync else ()),
        ]


FAMILY = DirectoryFamily()

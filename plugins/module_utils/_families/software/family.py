"""What jobs are built and run with: compilers, MPI, modules, containers, and whatever the site's tasks add."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.needs import NodeNeeds
from .spec import Software, SoftwareHost
from .stages import INSTALL, MODULES, software_stages

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Step


class SoftwareFamily(Family[Software, SoftwareHost]):
    name = role = "software"
    groups = ("software",)
    # The site's tasks may need all of these.
    after = ("directory", "cluster_packages", "cluster_mounts")
    cluster_type, host_type = Software, SoftwareHost
    stage_order = (INSTALL, MODULES)

    @property
    def machine_groups(self) -> tuple[str, ...]:
        """Its hosts are a scheduler's, or images."""
        return ()

    def needs(self, inventory: Inventory, name: str) -> NodeNeeds:
        from .describe import needs_of, software_of

        return needs_of(software_of(inventory, name))

    def describe(self, inventory: Inventory) -> Spec[Software, SoftwareHost]:
        from .describe import describe_software

        return describe_software(inventory)

    def stages(self, cluster: Software, host: SoftwareHost, machine: Machine) -> Iterator[Contents]:
        return software_stages(host, machine)

    def steps(self, run: Run) -> list[Step]:
        from .building import SiteTasks

        return [*super().steps(run), *([SiteTasks(self).step(run)] if run.cluster(self).has_task_files else [])]


FAMILY = SoftwareFamily()

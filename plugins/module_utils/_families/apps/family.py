"""Interactive apps on a Slurm cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..._core.hostlist import fold
from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from .stages import CATALOGUE, INSTALL, Apps, AppsFacts, AppsHost, apps_stages

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Step


class InteractiveApps(Family[Apps, AppsHost]):
    name = role = "apps"
    groups = ("apps",)
    after = ("slurm",)
    stands_alone = False
    cluster_type, host_type = Apps, AppsHost
    stage_order = (INSTALL, CATALOGUE)

    @property
    def machine_groups(self) -> tuple[str, ...]:
        """Its hosts are Slurm's, or images."""
        return ()

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        from .describe import port_range

        first, last = port_range(inventory.variables(self.name, inventory.group("apps")[0]))
        return [("slurm_compute", f"{first}-{last}")]

    def serves_tls(self, inventory: Inventory) -> Iterable[tuple[str, str]]:
        """The head issues each session's certificate."""
        return [(name, "") for name in inventory.group("slurm_controller")[:1] if self.is_used(inventory)]

    def describe(self, inventory: Inventory) -> Spec[Apps, AppsHost]:
        from .describe import describe_apps

        return describe_apps(inventory)

    def stages(self, cluster: Apps, host: AppsHost, machine: Machine) -> Iterator[Contents]:
        return apps_stages(cluster, host, machine)

    def steps(self, run: Run) -> list[Step]:
        from ..._engine.running.steps import Once

        return [*super().steps(run), Once("See that the apps' session folder is shared", self._check_storage)]

    def _check_storage(self, run: Run) -> None:
        from ..._engine.running.converging import facts_of

        local: dict[str, list[str]] = {}
        for name in run.hosts(self):
            if (facts := facts_of(run, self, name, AppsFacts)) and facts.storage:
                local.setdefault(facts.storage, []).append(name)
        # One of them may be the server.
        if len(local) > 1:
            apart = fold(name for names in local.values() for name in names)
            run.warn(
                f"{run.cluster(self).shared_folder} is not shared: it is a local folder on {apart}, so no app session "
                "will start. Share it, as the group cluster_base does, or set apps_session_folder."
            )


FAMILY = InteractiveApps()

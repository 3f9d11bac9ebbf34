"""One HTTPS address for a Slurm cluster's users."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from ..._engine.family import Contents, Family, Spec, Stage
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from .spec import Portal, PortalHost
from .stages import INSTALL, SERVE, portal_stages

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Once, Step


class PortalFamily(Family[Portal, PortalHost]):
    name = role = "portal"
    groups = ("portal",)
    after = ("certificates", "slurm", "apps")
    secrets = ("portal_certificate_key", "portal_sso_client_secret")
    stands_alone = False
    cluster_type, host_type = Portal, PortalHost
    stage_order = (INSTALL, SERVE)

    @property
    def machine_groups(self) -> tuple[str, ...]:
        """Its host is Slurm's."""
        return ()

    def serves_tls(self, inventory: Inventory) -> Iterable[tuple[str, str]]:
        from .describe import name_of, portal_host

        return [(host.name, name_of(host)) for host in ([portal_host(inventory)] if self.is_used(inventory) else [])]

    def describe(self, inventory: Inventory) -> Spec[Portal, PortalHost]:
        from .describe import describe_portal

        return describe_portal(inventory)

    def stages(self, cluster: Portal, host: PortalHost, machine: Machine) -> Iterator[Contents]:
        return portal_stages(cluster, host, machine)

    def secrets_for(self, run: Run, name: str, stage: Stage) -> Mapping[str, str]:
        if name != run.cluster(self).host or stage != SERVE:
            return {}
        host = run.inventory.variables(self.name, name)
        return {variable: host[variable] for variable in self.secrets if host[variable]}

    def steps(self, run: Run) -> list[Step]:
        from .notes import noting_steps

        return [*super().steps(run), *noting_steps(run.cluster(self), is_doctor=False)]

    def after_examination(self, run: Run) -> list[Once]:
        from .notes import noting_steps

        return noting_steps(run.cluster(self), is_doctor=True)


FAMILY = PortalFamily()

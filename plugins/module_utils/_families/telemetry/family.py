"""Metrics, alerts and job history, for every scheduler that has a head here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..._engine.family import Contents, Family, Spec, Stage
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.resources.base import Resource
from . import exporter, prometheus
from .config import SCHEDULERS
from .login import Login
from .spec import EXPORTER_PORT, ForeignExporters, Telemetry, TelemetryHost
from .stages import DAEMONS, INSTALL, telemetry_stages

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Once, Step


class TelemetryFamily(Family[Telemetry, TelemetryHost]):
    name = role = "telemetry"
    groups = ("telemetry",)
    after = ("certificates", *SCHEDULERS)
    secrets = ("telemetry_database_url", "telemetry_alerts_to")
    stands_alone = False
    cluster_type, host_type = Telemetry, TelemetryHost
    stage_order = (INSTALL, DAEMONS)

    def ports(self, inventory: Inventory) -> Iterator[tuple[str, object]]:
        from ..._engine.schedulers import schedulers_of

        monitor = inventory.variables(self.name, inventory.group("telemetry")[0])
        if monitor["telemetry_node_exporter"]:
            yield from ((group, EXPORTER_PORT) for family in inventory.families for group in family.machine_groups)
        for family in (family for family in schedulers_of(inventory) if family.name in SCHEDULERS):
            # Slurm is read through its REST API, and the others through their commands, so on their heads.
            group = "telemetry" if family.name == "slurm" else family.head_group
            yield group, monitor["telemetry_port"] + SCHEDULERS.index(family.name)

    def serves_tls(self, inventory: Inventory) -> Iterable[tuple[str, str]]:
        from .describe import TelemetryInventory

        return TelemetryInventory(inventory).servers() if self.is_used(inventory) else ()

    def describe(self, inventory: Inventory) -> Spec[Telemetry, TelemetryHost]:
        from .describe import TelemetryInventory

        return TelemetryInventory(inventory).describe()

    def stages(self, cluster: Telemetry, host: TelemetryHost, machine: Machine) -> Iterator[Contents]:
        return telemetry_stages(cluster.login, host, machine)

    def leaving(self, cluster: Telemetry, host: TelemetryHost, machine: Machine) -> Sequence[Resource]:
        return exporter.leaving() if machine.departed.wholly else []

    def roster(self, cluster: Telemetry, host: TelemetryHost, machine: Machine) -> Sequence[Resource]:
        return prometheus.target_files(host.monitor, machine)[0] if host.monitor and prometheus.has_targets() else []

    def before_probe(self, run: Run) -> list[Once]:
        from .building import login_look

        return [login_look(run.cluster(self))]

    def sent_to(self, run: Run, name: str) -> tuple[Telemetry, TelemetryHost]:
        cluster, host = super().sent_to(run, name)
        monitor = host.monitor and replace(host.monitor, foreign_exporters=run.recall_or(ForeignExporters()).by_host)
        return replace(cluster, login=run.recall_or(Login())), replace(host, monitor=monitor)

    def secrets_for(self, run: Run, name: str, stage: Stage) -> Mapping[str, str]:
        from .alertmanager import SECRET
        from .describe import TelemetryInventory

        is_needed = name == run.cluster(self).monitor and stage == DAEMONS
        return {SECRET: to} if is_needed and (to := TelemetryInventory(run.inventory).alerts_to()) else {}

    def steps(self, run: Run) -> list[Step]:
        from .building import telemetry_steps

        return telemetry_steps(self, run.cluster(self))


FAMILY = TelemetryFamily()

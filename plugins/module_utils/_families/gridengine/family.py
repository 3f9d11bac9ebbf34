"""Grid Engine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..._core.errors import MusterError
from ..._drivers.gridengine.client import GridEngine
from ..._engine.allegiance import Allegiance
from ..._engine.family import Stage, install_stage
from ..._engine.inventory import FamilyVariables, HostVariables, Inventory
from ..._engine.joining.admission import Admission, settings_by_node
from ..._engine.joining.granted import Granted
from ..._engine.joining.locking import cluster_lock
from ..._engine.joining.removals import Removals
from ..._engine.lifecycle import Scheduler
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Outcome
from ..._engine.resources.base import RUN_SITE, Resource
from ..._engine.schedulers import Location, NodeOrder
from ..._host.names import compile_patterns
from ..joining import JoiningCluster, JoiningFacts, JoiningFamily
from . import stages
from .allegiance import gridengine_allegiance
from .master import prepare_master
from .nodes import GridEngineNodes
from .queues import converge_queues
from .spec import GridEngineHost, settings_of

_FROM_VARIABLES = ("hostgroups", "slots", "queues", "complex_values")


class GridEngineFamily(JoiningFamily[GridEngineHost]):
    name, role, title = "gridengine", "gridengine_join", "Grid Engine"
    groups = head_group, compute_group = ("gridengine_master", "gridengine_compute")
    node_service = "gridengine-exec"
    care = "_families.gridengine.care:GridEngineCare"
    way_back = "Mount its cell and spool folder, or run the playbook restore."
    host_type = GridEngineHost
    stage_order = (install_stage("Install Grid Engine"), Stage("daemons", "Run Grid Engine's daemons"))

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        return [("gridengine_master", 6444), ("gridengine_compute", 6445)]

    def location(self, variables: HostVariables) -> Location:
        return {key: FamilyVariables(variables, self.name)[f"gridengine_{key}"] for key in ("root", "cell")}

    def describe_host(self, host: FamilyVariables, head_name: str, is_head: bool, is_node: bool) -> GridEngineHost:
        return GridEngineHost(host.name, head_name, is_head, is_node, own=settings_of(host, is_head))

    def node_options(self, host: FamilyVariables) -> dict[str, Any]:
        options = {key: host[f"gridengine_{key}"] for key in _FROM_VARIABLES}
        return {**options, "keep_slots": True} if options["slots"] is None else options

    def detected_options(self, facts: JoiningFacts) -> dict[str, Any]:
        return {"slots": facts.cpus}

    def install_resources(self, host: GridEngineHost, machine: Machine) -> Sequence[Resource]:
        return stages.install_stage(host, machine.distribution)

    def daemon_resources(self, host: GridEngineHost, machine: Machine) -> Sequence[Resource]:
        return stages.daemons_stage(host, machine.runner)

    def allegiance(self, host: GridEngineHost, machine: Machine) -> Allegiance:
        return gridengine_allegiance(host, machine.runner)

    def can_preview(self, host: GridEngineHost, machine: Machine) -> bool:
        try:
            return bool(GridEngine(machine.runner, host.own.root, host.own.cell).names("-sql"))
        except MusterError:
            return False

    def prepare_head(self, host: GridEngineHost, machine: Machine) -> Outcome:
        engine = GridEngine(machine.runner, host.own.root, host.own.cell)
        lock, record = Removals.of(self.name).lock, Granted.of(self.name)
        result = prepare_master(engine, host.head_name, vars(host.own), lock, machine.dry_run)
        first = Outcome.of_module(result, Change("set", "the Grid Engine master's complexes and first queue"))
        with cluster_lock(lock, machine.dry_run):
            then = converge_queues(engine, host, record, machine.dry_run)
        return Outcome([*first.changes, *then.changes], [*first.diffs, *then.diffs], [*first.warnings, *then.warnings])

    def findings(self, cluster: JoiningCluster, host: GridEngineHost, machine: Machine, facts: Any) -> Iterable[str]:
        if not (host.is_head and self.can_preview(host, machine)):
            return []
        due = self.prepare_head(host, replace(machine, dry_run=True)).changes
        return [f"The inventory asks Grid Engine to {each.verb} {each.subject}. {RUN_SITE}" for each in due]

    def nodes(self, machine: Machine, order: NodeOrder) -> Scheduler:
        engine = GridEngine(machine.runner, order.location["root"], order.location["cell"])
        unset = dict.fromkeys((*_FROM_VARIABLES, "keep_slots", "admin_host", "submit_host"))
        settings = settings_by_node(unset, order.per_node, "complex_values")
        admission = Admission(compile_patterns(order.valid_hostnames), order.check_dns)
        return GridEngineNodes(engine, settings, admission, Removals.of(self.name), order.wanted.state)


FAMILY = GridEngineFamily()

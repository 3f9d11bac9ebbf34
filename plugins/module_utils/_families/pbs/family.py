"""OpenPBS."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import Installation
from ..._engine.allegiance import Allegiance
from ..._engine.family import Stage, install_stage
from ..._engine.inventory import FamilyVariables, HostVariables, Inventory
from ..._engine.joining.admission import Admission, settings_by_node
from ..._engine.joining.removals import Removals
from ..._engine.lifecycle import Scheduler
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Outcome
from ..._engine.resources.base import Resource
from ..._engine.schedulers import Location, NodeOrder
from ..._host.names import compile_patterns
from ..joining import JoiningFamily
from . import stages
from .allegiance import pbs_allegiance
from .nodes import PbsNodes
from .server import prepare_server
from .spec import PbsHost, settings_of


class OpenPbs(JoiningFamily[PbsHost]):
    name, role, title = "pbs", "pbs_join", "PBS"
    groups = head_group, compute_group = ("pbs_server", "pbs_compute")
    node_service = "pbs"
    way_back = "Mount its PBS_HOME, or put that back from a backup."
    host_type = PbsHost
    stage_order = (install_stage("Install PBS"), Stage("daemons", "Configure PBS, and run its daemons"))

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        return [("pbs_server", "15001-15004"), ("pbs_server", 17001), ("pbs_compute", "15002-15003")]

    def location(self, variables: HostVariables) -> Location:
        return {"prefix": FamilyVariables(variables, self.name)["pbs_prefix"]}

    def describe_host(self, host: FamilyVariables, head_name: str, is_head: bool, is_node: bool) -> PbsHost:
        return PbsHost(host.name, head_name, is_head, is_node, own=settings_of(host))

    def node_options(self, host: FamilyVariables) -> dict[str, Any]:
        group = host.variables.get("cyclecloud_placement_group")
        placement = {"group_id": group} if group else {}
        return {"resources": {**placement, **host["pbs_node_resources"]}, "queue": host["pbs_queue"]}

    def install_resources(self, host: PbsHost, machine: Machine) -> Sequence[Resource]:
        return stages.install_stage(host, machine.distribution)

    def daemon_resources(self, host: PbsHost, machine: Machine) -> Sequence[Resource]:
        return stages.daemons_stage(host, Installation.find(host.own.prefix), machine.runner)

    def allegiance(self, host: PbsHost, machine: Machine) -> Allegiance:
        return pbs_allegiance(host, machine.runner)

    def prepare_head(self, host: PbsHost, machine: Machine) -> Outcome:
        pbs = Pbs(machine.runner, Installation.find(host.own.prefix))
        result = prepare_server(pbs, vars(host.own), Removals.of(self.name).lock, machine.dry_run)
        return Outcome.of_module(result, Change("set", "the PBS server's resources and placement"))

    def nodes(self, machine: Machine, order: NodeOrder) -> Scheduler:
        pbs = Pbs(machine.runner, Installation.find(order.location["prefix"]))
        settings = settings_by_node(dict.fromkeys(("resources", "queue")), order.per_node, "resources")
        admission = Admission(compile_patterns(order.valid_hostnames), order.check_dns)
        return PbsNodes(pbs, settings, admission, Removals.of(self.name), order.wanted.state)


FAMILY = OpenPbs()

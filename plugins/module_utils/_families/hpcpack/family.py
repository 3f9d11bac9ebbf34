"""HPC Pack's Linux nodes. Its head runs Windows, and any node can call it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..._drivers.hpcpack.connection import Connection
from ..._drivers.hpcpack.head import DEFAULT_TEMPLATE
from ..._drivers.hpcpack.transport import Transport
from ..._engine.family import Contents, Spec, Stage
from ..._engine.inventory import HostVariables, Inventory
from ..._engine.lifecycle import Scheduler, Wanted
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Outcome
from ..._engine.schedulers import NodeOrder, SchedulerFamily, join_nodes
from ..._engine.standing import Standing, check_busy_node_keeps_name
from ..._host.network import short_hostname
from ..hostname.reaching import checked_reachable_name
from .allegiance import hpcpack_allegiance
from .describe import describe_hpcpack, given
from .nodes import HpcPackNodes, asked_by_node
from .spec import HpcPackCluster, HpcPackFacts, HpcPackHost, is_installed
from .stages import AGENT, INSTALL, agent_findings, hpcpack_stages

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Step

_STATE_SECONDS = 600


class HpcPack(SchedulerFamily[HpcPackCluster, HpcPackHost]):
    name, role, title = "hpcpack", "hpcpack_join", "HPC Pack"
    groups, head_group, compute_group = ("hpcpack_compute",), "", "hpcpack_compute"
    secrets = ("hpcpack_authentication_key", "hpcpack_certificate", "hpcpack_certificate_password")
    cluster_type, host_type = HpcPackCluster, HpcPackHost
    stage_order = (INSTALL, AGENT)
    revives_nodes = True

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        return [("hpcpack_compute", 40002)]

    def outside_peers(self, inventory: Inventory) -> Iterable[str]:
        return list(given(inventory.first_of(self.compute_group, self.name, ["hpcpack_heads"]), "hpcpack_heads") or [])

    def describe(self, inventory: Inventory) -> Spec[HpcPackCluster, HpcPackHost]:
        return describe_hpcpack(inventory)

    def add_standing(self, cluster: HpcPackCluster, host: HpcPackHost, machine: Machine, standing: Standing) -> None:
        found = standing.allegiances[self.name] = hpcpack_allegiance(host)
        check_busy_node_keeps_name(short_hostname(), standing.wanted_name, found.jobs)

    def stages(self, cluster: HpcPackCluster, host: HpcPackHost, machine: Machine) -> Iterator[Contents]:
        return hpcpack_stages(host, machine)

    def findings(self, cluster: HpcPackCluster, host: HpcPackHost, machine: Machine, facts: Any) -> Iterable[str]:
        can_ask = is_installed() and machine.distribution.installed(machine.runner, ["python3-requests"])
        return agent_findings() if can_ask else []

    def secrets_for(self, run: Run, name: str, stage: Stage) -> Mapping[str, str]:
        if stage != AGENT:
            return {}
        host = run.inventory.variables(self.name, name)
        return {key: given(host, each) or "" for key, each in zip(("key", "certificate", "password"), self.secrets)}

    def steps(self, run: Run) -> list[Step]:
        from ..._engine.running.steps import Once

        join = Once(
            "Join HPC Pack's nodes",
            self._join,
            on=lambda run: next((name for name in run.in_play if run.is_alive(name) and run.has(self, name)), ""),
            due=lambda run: run.hosts(self),
            waits_for="the head to take the nodes",
            fails=lambda run: run.hosts(self),
        )
        return [*super().steps(run), join]

    def node_name(self, variables: HostVariables) -> str:
        return checked_reachable_name(variables)

    def called_from(self, inventory: Inventory, nodes: Collection[str]) -> str:
        """Another node if there is one, since these may be down."""
        hosts = inventory.group(self.compute_group)
        if not hosts:
            return ""
        others = (host for host in hosts if self.node_name(inventory.variables_of(host)) not in nodes)
        first = inventory.first_of(self.compute_group, self.name, ["hpcpack_api_host"])
        return str(first["hpcpack_api_host"] or next(others, hosts[0]))

    def revive(self, run: Run, host: str) -> None:
        from .agent import revive

        if run.on(host).call(revive):
            run.record(host, Outcome([Change("start", "the node manager")]))

    def nodes(self, machine: Machine, order: NodeOrder) -> Scheduler:
        asked = asked_by_node({"template": DEFAULT_TEMPLATE, "groups": [], "per_node": order.per_node})
        transport = Transport(Connection.resolve({}), machine.runner.journal)
        seconds = _STATE_SECONDS if order.wait is None else order.wait
        return HpcPackNodes(transport, asked, order.wanted.state, machine.clock, seconds)

    def _join(self, run: Run) -> None:
        from ..._engine.running import converging

        names = run.hosts(self)
        if run.dry_run and any(converging.latest_look(run, self, name).due for name in names):
            run.warn("The node managers are not set up yet, so the join cannot be previewed.")
            return
        per_node, host_of = {}, {}
        for name in names:
            host, facts = run.host(self, name), converging.facts_of(run, self, name, HpcPackFacts)
            if facts:
                host_of[facts.hostname] = name
                own = {"template": host.template, "groups": host.groups, "address": host.address}
                per_node[facts.hostname] = {**own, "marked": facts.is_marked}
        order = NodeOrder(list(per_node), Wanted("present"), run.cluster(self).join_timeout, per_node=per_node)
        join_nodes(run, self, names[0], order, host_of)


FAMILY = HpcPack()

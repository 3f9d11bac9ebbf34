"""What OpenPBS and Grid Engine share: one head, and nodes that it knows by their host names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._core.codec import decode, encode
from .._core.errors import MusterError
from .._core.hostlist import fold
from .._core.records import dataclass
from .._engine import visit
from .._engine.allegiance import Allegiance
from .._engine.calls import reference, resolve
from .._engine.family import Contents, Spec
from .._engine.inventory import FamilyVariables, HostVariables, Inventory
from .._engine.joining.hosts import JoiningHost, NodeSettings
from .._engine.joining.own_address import leads_to_loopback, own_address
from .._engine.joining.removals import Removals, still_removed
from .._engine.lifecycle import Wanted
from .._engine.machine import Machine
from .._engine.outcome import Outcome
from .._engine.resources.base import Resource
from .._engine.resources.services import Service
from .._engine.schedulers import ImageResources, NodeOrder, SchedulerFamily, join_nodes
from .._engine.standing import HeadStanding, Standing, check_busy_node_keeps_name
from .._host import network
from .._host.names import compile_patterns, short
from .hostname.reaching import checked_reachable_name, stated_address

if TYPE_CHECKING:
    from .._engine.running.run import Run
    from .._engine.running.steps import Once, Step

Host = TypeVar("Host", bound=JoiningHost)
_JOIN_SECONDS = 120


@dataclass(frozen=True)
class JoiningCluster:
    head: str  # by its name in the inventory
    head_settings: Any  # its JoiningHost, encoded, since it may be outside the run
    location: dict[str, Any]
    valid_hostnames: list[str]
    # Not in check mode, where the hosts' names are still to be registered.
    head_resolves: bool = True
    nodes_resolve: bool = True


@dataclass(frozen=True)
class JoiningFacts:
    cpus: int


@dataclass(frozen=True)
class Refusals:
    by_family: dict[str, str] = field(default_factory=dict)


class JoiningFamily(SchedulerFamily[JoiningCluster, Host], Generic[Host]):
    way_back: str
    cluster_type = JoiningCluster
    returns_at_once = True

    def describe_host(self, host: FamilyVariables, head_name: str, is_head: bool, is_node: bool) -> Host:
        raise NotImplementedError

    def node_options(self, host: FamilyVariables) -> dict[str, Any]:
        """Those of its node module. One that is None is left out."""
        raise NotImplementedError

    def detected_options(self, facts: JoiningFacts) -> dict[str, Any]:
        return {}

    def install_resources(self, host: Host, machine: Machine) -> Sequence[Resource]:
        raise NotImplementedError

    def daemon_resources(self, host: Host, machine: Machine) -> Sequence[Resource]:
        raise NotImplementedError

    def allegiance(self, host: Host, machine: Machine) -> Allegiance:
        raise NotImplementedError

    def can_preview(self, host: Host, machine: Machine) -> bool:
        """Head. Whether `prepare_head` works in check mode now. Its refusal then stops a run before any change."""
        return False

    def prepare_head(self, host: Host, machine: Machine) -> Outcome:
        raise NotImplementedError

    def node_name(self, variables: HostVariables) -> str:
        return checked_reachable_name(variables)

    def describe(self, inventory: Inventory) -> Spec[JoiningCluster, Host]:
        head, compute = inventory.variables(self.name, self._head_of(inventory)), inventory.group(self.compute_group)
        head_name, is_node = self.node_name(head.variables), set(compute)
        patterns = [each.pattern for each in compile_patterns(head[f"{self.name}_valid_hostnames"])]
        hosts, named = {}, dict[str, str]()
        for host in inventory.checked(self.name, dict.fromkeys([head.name, *compute])):
            name, node = host.name, self.node_name(host.variables)
            if named.setdefault(short(node), name) != name:
                raise MusterError(
                    f"{named[short(node)]} and {name} are both {short(node)} to the scheduler. Rename one."
                )
            if name in inventory.in_run:
                described = self.describe_host(host, head_name, name == head.name, name in is_node)
                hosts[name] = replace(described, address=stated_address(host.variables))
            if name in inventory.in_run and name in is_node:
                options = {**self.node_options(host), "node_id": host.variables.get("cyclecloud_id")}
                given = {key: value for key, value in options.items() if value is not None}
                hosts[name] = replace(hosts[name], node=NodeSettings(node, given))
        cluster = JoiningCluster(
            head.name,
            encode(self.describe_host(head, head_name, True, head.name in is_node)),
            dict(self.location(head.variables)),
            patterns,
            head_resolves=head.name not in inventory.unnamed,
            nodes_resolve=inventory.unnamed.isdisjoint(hosts),
        )
        return Spec(cluster, hosts, nodes={node: name for node, name in named.items() if name in is_node})

    def before_probe(self, run: Run) -> list[Once]:
        from .._engine.running.steps import Once

        head = run.cluster(self).head
        return [Once(f"The head of {self.title}", self._ask_head, head, fails=lambda run: run.hosts(self))]

    def _ask_head(self, run: Run) -> None:
        from .._engine.running.caller import UnreachableError

        cluster = run.cluster(self)
        self.note_removals(run)
        try:
            run.on(cluster.head).call(prepare_head, reference(type(self)), cluster.head_settings, previewing=True)
        except UnreachableError:
            raise
        except MusterError as refusal:
            # The plan names the head itself.
            words = re.sub(r"^\S+: ", "", str(refusal))
            run.note(Refusals({**run.recall_or(Refusals()).by_family, self.name: words}))

    def note_removals(self, run: Run) -> None:
        from .._engine.running.departures import note_removed

        hosts, removed = run.nodes(self), {}
        for node, node_id in run.on(run.cluster(self).head).call(removed_ids, self.name).items():
            host = hosts.get(node, "")
            id_now = run.inventory.variables_of(host).get("cyclecloud_id") if host else ""
            if still_removed({"node_id": node_id}, id_now or ""):
                removed[node] = host
        note_removed(run, self, removed)

    def add_standing(self, cluster: JoiningCluster, host: Host, machine: Machine, standing: Standing) -> None:
        found = standing.allegiances[self.name] = self.allegiance(host, machine)
        check_busy_node_keeps_name(network.short_hostname(), standing.wanted_name, found.jobs)

    def head_standing(self, run: Run) -> HeadStanding:
        refusal = run.recall_or(Refusals()).by_family.get(self.name, "")
        return HeadStanding(run.cluster(self).head, self.way_back, refusal=refusal)

    def leaving(self, cluster: JoiningCluster, host: Host, machine: Machine) -> Sequence[Resource]:
        return [Service(self.node_service, running=False)] if self._has_left(host, machine) else []

    def returning(self, cluster: JoiningCluster, host: Host, machine: Machine) -> Sequence[Resource]:
        is_stopped = host.is_node and not host.is_head and not machine.systemd.unit(self.node_service).active
        return self.daemon_resources(host, machine) if is_stopped and not self._has_left(host, machine) else []

    def _has_left(self, host: Host, machine: Machine) -> bool:
        """A head keeps its node's daemon, which PBS cannot stop without restarting the server."""
        return self.name in machine.departed.groups and not host.is_head

    def stages(self, cluster: JoiningCluster, host: Host, machine: Machine) -> Iterator[Contents]:
        if self._has_left(host, machine):
            return
        install = self.install_resources(host, machine)
        if cluster.head_resolves and not network.addresses_of(host.head_name):
            raise MusterError(
                f"{host.name} cannot resolve {host.head_name}. Put it in DNS, or set hostname_hosts_file: true."
            )
        yield Contents(self.stage_order[0], install, JoiningFacts(os.cpu_count() or 1))
        yield Contents(self.stage_order[1], [*self._own_address(host, machine), *self.daemon_resources(host, machine)])

    def _own_address(self, host: Host, machine: Machine) -> Sequence[Resource]:
        """A head that answers, or a node that runs jobs, works under the name that it has, and keeps it."""
        if leads_to_loopback(host) and (
            self.can_preview(host, machine) if host.is_head else self.allegiance(host, machine).jobs
        ):
            return []
        return own_address(host, machine)

    def steps(self, run: Run) -> list[Step]:
        from .._engine.running.steps import Once

        join = Once(
            f"Prepare the head of {self.title}, and join the nodes",
            self._join,
            run.cluster(self).head,
            due=lambda run: run.hosts(self),
            waits_for=f"the nodes to answer {self.title}",
            fails=lambda run: run.hosts(self),
        )
        return [*super().steps(run), join]

    def describe_image(self, inventory: Inventory, name: str) -> Host:
        head_name = self.node_name(inventory.variables_of(self._head_of(inventory)))
        return self.describe_host(inventory.variables(self.name, name), head_name, is_head=False, is_node=True)

    def image_resources(
        self, image: Any, machine: Machine, head_ids: Sequence[int], head_version: str
    ) -> ImageResources:
        host = decode(self.host_type, image)
        if machine.systemd.unit(self.node_service).active:
            raise MusterError(
                f"{host.name} runs {self.node_service}, which may have jobs. Use a host of no cluster as the image."
            )
        return ImageResources(self.install_resources(host, machine), [Service(self.node_service, running=False)])

    def boot(self, image: Any, name: str, machine: Machine, ask_head: Callable[[Mapping[str, Any]], Any]) -> None:
        host = decode(self.host_type, image)
        visit.apply_installed(self.stages(JoiningCluster(host.head_name, None, {}, []), host, machine), machine)

    def _head_of(self, inventory: Inventory) -> str:
        heads, nodes = inventory.group(self.head_group), inventory.group(self.compute_group)
        if len(heads) != 1:
            found = f"has {', '.join(heads)}" if heads else f"is empty, and {fold(nodes[:5])} need one"
            raise MusterError(f"The group {self.head_group} {found}. Put exactly one host in it.")
        return heads[0]

    def _join(self, run: Run) -> None:
        from .._engine.running import converging

        cluster = run.cluster(self)
        if run.dry_run and converging.latest_look(run, self, cluster.head).due:
            run.warn(f"The head of {self.title} is not set up yet, so the join cannot be previewed.")
            return
        run.record(cluster.head, run.on(cluster.head).call(prepare_head, reference(type(self)), cluster.head_settings))
        per_node, host_of = {}, {}
        for host in run.hosts(self):
            if settings := run.host(self, host).node:
                facts = converging.facts_of(run, self, host, JoiningFacts) or JoiningFacts(1)
                per_node[settings.name], host_of[settings.name] = (
                    {**self.detected_options(facts), **settings.options},
                    host,
                )
        order = NodeOrder(
            list(per_node),
            Wanted("present"),
            _JOIN_SECONDS,
            cluster.location,
            per_node,
            cluster.valid_hostnames,
            cluster.nodes_resolve,
        )
        join_nodes(run, self, cluster.head, order, host_of)


def removed_ids(machine: Machine, family: str) -> dict[str, str]:
    return {node: settings.get("node_id") or "" for node, settings in Removals.of(family).read().items()}


def prepare_head(machine: Machine, family: str, head: Any, previewing: bool = False) -> Outcome:
    scheduler: JoiningFamily[Any] = resolve(family)()
    host = decode(scheduler.host_type, head)
    if previewing and not scheduler.can_preview(host, machine):
        return Outcome()
    return scheduler.prepare_head(host, replace(machine, dry_run=True) if previewing else machine)

"""What a family that schedules jobs adds to the contract: its nodes' lifecycle, and its images for the cloud."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any

from .._core.records import dataclass
from .calls import reference, resolve
from .family import Cluster, Family, Host
from .inventory import HostVariables, Inventory
from .lifecycle import Scheduler, Wanted, converge
from .machine import Machine
from .outcome import Change, Diff, Outcome
from .resources.base import Resource

if TYPE_CHECKING:
    from .care import Care
    from .rota import Rota
    from .running.run import Run
    from .running.steps import Once

JOIN_SECONDS = 150
# Where its commands are on a host, by the names of its modules' options.
Location = Mapping[str, Any]


@dataclass(frozen=True)
class NodeOrder:
    names: list[str]
    wanted: Wanted
    wait: int | None
    location: Location = field(default_factory=dict)
    # As the options of its node module.
    per_node: dict[str, dict[str, Any]] = field(default_factory=dict)
    valid_hostnames: list[str] = field(default_factory=list)
    check_dns: bool = True
    # What only this scheduler has.
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class NodeState:
    state: str
    reason: str
    jobs: list[str]


@dataclass(frozen=True)
class NodeResult:
    nodes: dict[str, NodeState]
    changed_nodes: list[str]
    failed_nodes: dict[str, str]
    warnings: list[str]
    states_before: dict[str, str]

    def outcome_of(self, node: str, title: str) -> Outcome:
        """For a node that has changed."""
        before, after = self.states_before[node], self.nodes[node].state
        if before.partition(" ")[0] == after:
            return Outcome([Change("update", f"the node in {title}")])
        change = Change("bring", f"the node from {before.partition(' ')[0]} to {after} in {title}")
        return Outcome([change], [Diff(node, f"{before}\n", f"{after}\n")])


@dataclass(frozen=True)
class ImageResources:
    install: Sequence[Resource]
    # What is switched off or removed, so that the copies share no identity.
    finish: Sequence[Resource]


class SchedulerFamily(Family[Cluster, Host]):
    title: str
    head_group: str  # empty if Ansible does not manage its head
    compute_group: str
    node_service: str = ""  # the daemon of a node that can be autoscaled
    # A reference to its class of Care, with which it has backup and restore, and rolling minds interactive jobs.
    care = ""
    revives_nodes = False
    plans_removals = False
    returns_at_once = False  # `returning` starts a resumed node's daemon, with no run of site.yml
    # What to do about {nodes} that were removed, and could not be made to give up what they hold.
    if_not_reached = "{nodes} may still run its daemon. Stop that, unless it is wiped."

    def node_name(self, variables: HostVariables) -> str:
        """Control node."""
        raise NotImplementedError

    def location(self, variables: HostVariables) -> Location:
        """Control node."""
        return {}

    def names_of_node(self, variables: HostVariables) -> list[str]:
        """Control node. What an admin may call it."""
        name = self.node_name(variables)
        return [name, name.partition(".")[0]]

    def called_from(self, inventory: Inventory, nodes: Collection[str]) -> str:
        """Control node. The host that gives the scheduler its orders about these nodes, if the inventory has one."""
        return next(iter(inventory.group(self.head_group)), "")

    def order_options(self, variables: HostVariables) -> dict[str, Any]:
        """Control node. NodeOrder.options, from the variables of the host that is called."""
        return {}

    def plan_removal(self, run: Run, on: str, order: NodeOrder) -> NodeOrder:
        """Control node. With `plans_removals`, refuses before any node is drained, or gives the order to go on with."""
        raise NotImplementedError

    def note_removals(self, run: Run) -> None:
        """Control node. Asks its head which nodes were removed, and tells `departures.note_removed`."""

    def revive(self, run: Run, host: str) -> None:
        """Control node. With `revives_nodes`, starts on a host what its removal stopped, before it is resumed."""

    def nodes(self, machine: Machine, order: NodeOrder) -> Scheduler:
        """Head. Its side of the lifecycle."""
        raise NotImplementedError

    def care_on(self, machine: Machine, location: Location) -> Care:
        """Any host."""
        care: Care = resolve(self.care)(machine, location)
        return care

    def rota(self, run: Run) -> Rota:
        """Control node. Its part in the playbook rolling."""
        from .rota import Rota

        return Rota(self, run)

    def after_examination(self, run: Run) -> list[Once]:
        from .rota import Rota

        return Rota(self, run).examining_steps() if self.care else []

    def describe_image(self, inventory: Inventory, name: str) -> object:
        """Control node. A dataclass for the nodes that are made from that host's image. It is stored there."""
        raise NotImplementedError

    def image_resources(
        self, image: Any, machine: Machine, head_ids: Sequence[int], head_version: str
    ) -> ImageResources:
        """Host. `image` is that dataclass, encoded. The head has `head_version`, and its user `head_ids`."""
        raise NotImplementedError

    def boot(self, image: Any, name: str, machine: Machine, ask_head: Callable[[Mapping[str, Any]], Any]) -> None:
        """A VM that was made from the image. Starts its daemon. `ask_head` asks the service muster-keys."""
        raise NotImplementedError


AnyScheduler = SchedulerFamily[Any, Any]


def schedulers_of(inventory: Inventory) -> list[AnyScheduler]:
    return [family for family in inventory.families if isinstance(family, SchedulerFamily)]


def heads_of(inventory: Inventory) -> dict[AnyScheduler, str]:
    """The first host of each scheduler's head group, where it has one."""
    return {each: hosts[0] for each in schedulers_of(inventory) if (hosts := inventory.group(each.head_group))}


def change_nodes(machine: Machine, family: str, order: NodeOrder) -> NodeResult:
    scheduler = resolve(family)().nodes(machine, order)
    result = converge(scheduler, order.names, order.wanted, machine.clock, wait=order.wait, dry_run=machine.dry_run)
    nodes = {
        name: NodeState(node["state"], node["reason"], list(map(str, node["jobs"])))
        for name, node in result["nodes"].items()
    }
    before = dict(result["diff"]["before"])
    return NodeResult(nodes, result["changed_nodes"], result["failed_nodes"], result["warnings"], before)


def order_nodes(run: Run, family: AnyScheduler, on: str, order: NodeOrder, host_of: Mapping[str, str]) -> NodeResult:
    """Records each node's change under its host, or under `on` if it has none."""
    result = run.on(on).call(change_nodes, reference(type(family)), order)
    run.warn(*result.warnings)
    for node in result.changed_nodes:
        outcome = result.outcome_of(node, family.title)
        if node in host_of:
            run.record(host_of[node], outcome)
        else:
            run.record(on, Outcome([Change(f"make {result.nodes[node].state}", f"the node {node}")], outcome.diffs))
    return result


def join_nodes(run: Run, family: AnyScheduler, on: str, order: NodeOrder, host_of: Mapping[str, str]) -> None:
    """A node that does not join fails alone."""
    if order.names:
        failed = order_nodes(run, family, on, order, host_of).failed_nodes
        run.fail({host_of[node]: fault for node, fault in failed.items() if node in host_of})

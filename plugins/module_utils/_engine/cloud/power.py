"""Creating, starting and stopping CycleCloud nodes: the plan, and carrying it out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.cyclecloud.client import CycleCloud, NodeSet
from ..._drivers.cyclecloud.replies import Node
from .lookup import described, nodearray_named
from .naming import HostnameRules
from .selection import Selection, Waiting, not_ready, unknown_node

# For each state that stops nodes: CycleCloud's action, and the targets that need none.
_STOPS = {
    "shutdown": ("shutdown", ("Deallocated", "Terminated")),
    "deallocated": ("deallocate", ("Deallocated",)),
    "terminated": ("terminate", ("Terminated",)),
    "absent": ("remove", ()),
}
STATES = ("present", "started", *_STOPS)


@dataclass(frozen=True)
class Wanted:
    state: str
    selection: Selection
    nodearray: str | None = None
    count: int | None = None
    machine_type: str | None = None
    placement_group: str | None = None
    ignore_keep_alive: bool = False

    def __post_init__(self) -> None:
        selection = self.selection
        if self.count is None and not (selection.names or selection.ids or selection.hostnames):
            raise MusterError("No node is selected, and that never means all. Give names, ids or hostnames, or count.")
        if self.count is not None and (
            self.state in _STOPS or selection.is_given or not self.nodearray or self.count < 0
        ):
            raise MusterError(
                f"count is {self.count}. It only adds nodes: give it from 0 up, with nodearray and no names."
            )
        for name in selection.names or ():
            if "%" in name:
                raise MusterError(f"The name {name!r} has a %, which CycleCloud reads as a pattern. Give exact names.")

    def new_nodes(self, count: int = 1, name: str | None = None) -> NodeSet:
        return NodeSet(self.nodearray or "", count, name, self.machine_type, self.placement_group)


@dataclass
class Plan:
    selected: list[Node]
    action: str = "start"
    acted_on: list[Node] = field(default_factory=list)
    create: list[NodeSet] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)


def plan(listed: Sequence[Node], wanted: Wanted, cluster: str) -> Plan:
    if wanted.count is not None:
        return _plan_total(listed, wanted, wanted.count)
    selected, missing = wanted.selection.pick(listed)
    result = Plan([])
    for node in selected:
        if why := _refusal(node, wanted):
            result.refused[node.name] = why
        else:
            result.selected.append(node)
    if wanted.state in _STOPS:
        result.action, satisfied = _STOPS[wanted.state]
        result.acted_on = [node for node in result.selected if node.heading not in satisfied]
        result.gone = missing if wanted.state != "deallocated" else []
    else:
        result.acted_on = [node for node in result.selected if wanted.state == "started" and node.heading != "Started"]
        creatable = set(wanted.selection.names or ()) if wanted.nodearray else set()
        result.create = [wanted.new_nodes(name=name) for name in missing if name in creatable]
    settled = {*result.gone, *(each.name for each in result.create)}
    fix = "" if wanted.state in _STOPS else " To create it, give it in names, with nodearray."
    result.refused |= {word: unknown_node(word, cluster, listed) + fix for word in missing if word not in settled}
    return result


def _plan_total(listed: Sequence[Node], wanted: Wanted, total: int) -> Plan:
    """The plan that brings a node array up to `total` nodes.

    Deallocated nodes count, and are started before new ones are made.
    """
    alike = [
        node
        for node in listed
        if node.nodearray == wanted.nodearray
        and node.heading != "Terminated"
        and (wanted.machine_type or node.machine_type).lower() == node.machine_type.lower()
        and wanted.placement_group in (None, node.placement_group)
    ]
    resting = [node for node in alike if node.heading != "Started"]
    lacking = max(0, total - len(alike) + len(resting)) if wanted.state == "started" else 0
    create = [wanted.new_nodes(total - len(alike))] if total > len(alike) else []
    return Plan(alike, acted_on=resting[:lacking], create=create)


def _refusal(node: Node, wanted: Wanted) -> str:
    if wanted.nodearray and node.nodearray != wanted.nodearray:
        return (
            f"{node.name} belongs to the node array {node.nodearray}, not {wanted.nodearray}. Correct one of the names."
        )
    if wanted.state not in _STOPS:
        if _is_leaving(node):
            return f"{node.name} is still being terminated. Run again once it is gone, or set wait."
        return ""
    if wanted.state == "deallocated" and node.heading == "Terminated":
        return f"{node.name} is terminated, and has no VM to deallocate. Use state: shutdown to accept either."
    if node.keep_alive and not wanted.ignore_keep_alive and node.heading not in _STOPS[wanted.state][1]:
        return f"{node.name} has KeepAlive set, so it is left as it is. Clear that, or set ignore_keep_alive: true."
    return ""


def _is_leaving(node: Node) -> bool:
    return node.heading == "Terminated" and node.status not in ("Terminated", "Off")


def _not_stopped(node: Node, state: str) -> str:
    stopped = state != "absent" and node.status in (*_STOPS[state][1], "Off")
    return "" if stopped else f"is not {'gone' if state == 'absent' else 'stopped'}"


def converge(cloud: CycleCloud, wanted: Wanted, waiting: Waiting | None, dry_run: bool) -> dict[str, Any]:
    listed = cloud.nodes()
    leaving = [node for node in wanted.selection.pick(listed)[0] if _is_leaving(node)]
    if leaving and waiting and wanted.state not in _STOPS:
        # Its name is free only once it has gone.
        if not dry_run:
            waiting.until(lambda node: "is not gone" if _is_leaving(node) else "", leaving, cloud.nodes, may_go=True)
        listed = [node for node in listed if node not in leaving] if dry_run else cloud.nodes()
    steps = plan(listed, wanted, cloud.connection.cluster)
    if steps.create:
        _check_bucket(cloud, wanted)
    failed, nodes = dict(steps.refused), steps.selected
    changed = [node.name for node in steps.acted_on] + [each.name for each in steps.create if each.name]
    requested, added = sum(each.count for each in steps.create), 0
    if not dry_run and (steps.acted_on or steps.create):
        refused = cloud.act(steps.action, steps.acted_on) if steps.acted_on else {}
        failed |= {name: f"CycleCloud did not {steps.action} {name}: {words}." for name, words in refused.items()}
        made, shortfalls = _create(cloud, steps.create)
        failed |= shortfalls
        changed, added = [node.name for node in (*steps.acted_on, *made) if node.name not in refused], len(made)
        ours = {node.name for node in (*nodes, *made)}
        nodes = [node for node in cloud.nodes() if node.name in ours]
    if waiting and not dry_run:
        nodes, late = _wait(cloud, wanted, waiting, nodes, failed)
        failed |= late
    before = {node.name: node.heading for node in steps.selected}
    after = {**before, **dict.fromkeys(changed, wanted.state)}
    return {
        "changed": bool(changed or (dry_run and requested)),
        "nodes": described(nodes, HostnameRules()),
        "changed_nodes": changed,
        "failed_nodes": failed,
        "missing": steps.gone,
        "requested": requested,
        "added": added,
        "warnings": cloud.warnings + [unknown_node(word, cloud.connection.cluster, []) for word in steps.gone[:5]],
        "diff": {
            "before": before,
            "after": after | ({"new nodes": requested} if dry_run and wanted.count and requested else {}),
        },
    }


def _check_bucket(cloud: CycleCloud, wanted: Wanted) -> None:
    array = nodearray_named(cloud.cluster(), wanted.nodearray or "", cloud.connection.cluster)
    sizes = [bucket.machine_type for bucket in array.buckets]
    if wanted.machine_type and wanted.machine_type not in sizes:
        raise MusterError(
            f"The node array {array.name} has no machine type {wanted.machine_type}. Use one of {', '.join(sizes)}."
        )


def _create(cloud: CycleCloud, sets: Sequence[NodeSet]) -> tuple[list[Node], dict[str, str]]:
    """Creates nodes. Gives them, and the reason for each name or node array that was not granted in full."""
    made, messages = cloud.create(sets) if sets else ([], [])
    names = {node.name.lower() for node in made}
    shortfalls = {}
    for each, message in zip(sets, messages):
        why = f"{message.rstrip('.') or 'it gave no reason'}. cyclecloud_cluster_info shows the limits and quota."
        if each.name and each.name.lower() not in names:
            shortfalls[each.name] = f"CycleCloud did not create {each.name}: {why}"
        elif not each.name and len(made) < each.count:
            shortfalls[each.nodearray] = (
                f"CycleCloud granted {len(made)} of {each.count} new nodes in {each.nodearray}: {why}"
            )
    return made, shortfalls


def _wait(
    cloud: CycleCloud, wanted: Wanted, waiting: Waiting, nodes: Sequence[Node], failed: dict[str, str]
) -> tuple[list[Node], dict[str, str]]:
    stopping = wanted.state in _STOPS
    awaited = {n.name: n for n in nodes if n.name not in failed and (stopping or n.heading == "Started")}
    if stopping:
        arrived, late = waiting.until(
            lambda n: _not_stopped(n, wanted.state), [*awaited.values()], cloud.nodes, may_go=True
        )
    else:
        arrived, late = waiting.until(not_ready, [*awaited.values()], cloud.nodes)
    return [*arrived, *(node for node in nodes if node.name not in awaited)], late

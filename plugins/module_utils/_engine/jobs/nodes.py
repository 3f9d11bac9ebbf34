"""The playbooks drain, resume and remove, for the nodes of every scheduler."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from typing import Any

from ..._core.codec import encode
from ..._core.errors import MusterError, some_of
from ..._core.hostlist import expand, fold
from ..._core.records import dataclass
from ..inventory import FamilyVariables
from ..lifecycle import Wanted
from ..running.caller import UnreachableError
from ..running.job import Job
from ..running.run import Run
from ..running.steps import EachHost, Once, Step
from ..schedulers import JOIN_SECONDS, AnyScheduler, NodeOrder, NodeState, order_nodes, schedulers_of
from . import moving
from .named_nodes import as_text, hosts_matching

# By scheduler, each node's host. A node that has left the inventory has none.
Chosen = dict[AnyScheduler, dict[str, str]]


@dataclass(frozen=True)
class Heads:
    """The host that is called, for each scheduler that has any of the nodes."""

    by_family: dict[str, str]


@dataclass(frozen=True)
class Orders:
    by_family: dict[str, NodeOrder]
    # By scheduler, the host of each node that has one.
    hosts: dict[str, dict[str, str]]


@dataclass(frozen=True)
class Named:
    """Noted for each host that `nodes` names, with its schedulers."""

    families: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Answers:
    states: dict[str, NodeState] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


class NodeJob(Job):
    state: str
    waits_by_default = False

    def describe(self) -> None:
        run, inventory = self.run, self.run.inventory
        given = inventory.variables("node_state", run.began[0])
        chosen = self._by_name(given) if given.variables.get("node_names") else self._by_host(given)
        wanted = Wanted(self.state, given["reason"] or None, bool(given["force"]), bool(given["override_drain"]))
        waits = self.waits_by_default if given["wait"] is None else given["wait"]
        heads, orders, hosts = {}, {}, {}
        for family, nodes in chosen.items():
            head = heads[family.name] = family.called_from(inventory, nodes)
            if not head:
                raise MusterError(
                    f"The group {family.head_group} is empty, and {some_of(nodes)} need it. Add the head."
                )
            own, wait = inventory.variables_of(head), given["wait_timeout"] if waits else None
            orders[family.name] = NodeOrder(
                list(nodes), wanted, wait, family.location(own), options=family.order_options(own)
            )
            hosts[family.name] = {node: host for node, host in nodes.items() if host}
            for host in hosts[family.name].values():
                run.note(Named([*run.recall_or(Named(), host).families, family.name]), host)
            run.link.say(f"Nodes to {self.asked.job} ({family.name}): {fold(nodes)}")
        run.note(Heads(heads))
        run.note(Orders(orders, hosts))

    def steps(self) -> list[Step]:
        heads = self._heads()
        steps = self._first_steps(heads)
        for family, head in heads.items():
            title = f"{self.asked.job.capitalize()} the nodes of {family.title}"
            awaited = "the nodes to respond" if self.state == "online" else "the nodes' jobs to end"
            steps.append(Once(title, partial(_give_order, family, head), head, waits_for=awaited))
        return [*steps, *self._last_steps(), Once("Fail if some node did not get there", _fail_on_faults)]

    def results(self) -> dict[str, Any]:
        answers = self.run.find(Answers)
        return {"node_states": encode(answers.states)} if answers else {}

    def _first_steps(self, heads: dict[AnyScheduler, str]) -> list[Step]:
        """Every scheduler stops giving out jobs before any is waited for."""
        if len(heads) == 1:
            return []
        return [
            Once(f"Keep new jobs off the nodes of {family.title}", partial(_drain_at_once, family, head), head)
            for family, head in heads.items()
        ]

    def _last_steps(self) -> list[Step]:
        return []

    def _heads(self) -> dict[AnyScheduler, str]:
        heads = self.run.recall(Heads).by_family
        return {family: heads[family.name] for family in schedulers_of(self.run.inventory) if family.name in heads}

    def _by_host(self, given: FamilyVariables) -> Chosen:
        inventory, nodes = self.run.inventory, given.variables.get("nodes")
        hosts, chosen = hosts_matching(self.run, nodes), {}
        for family in schedulers_of(inventory):
            members = set(inventory.group(family.compute_group))
            if own := {family.node_name(inventory.variables_of(host)): host for host in hosts if host in members}:
                chosen[family] = own
        if not chosen:
            raise MusterError(
                f"nodes is {nodes!r}, which matches no compute node. "
                "For one that has left the inventory, give node_names."
            )
        return chosen

    def _by_name(self, given: FamilyVariables) -> Chosen:
        inventory = self.run.inventory
        present = {each.name: each for each in schedulers_of(inventory) if each.called_from(inventory, [])}
        name = given["scheduler"] or (next(iter(present)) if len(present) == 1 else "")
        if name not in present or given.variables.get("nodes"):
            raise MusterError(f"node_names goes without nodes, and with scheduler set to one of: {', '.join(present)}.")
        nodes = expand(as_text(given.variables.get("node_names")))
        if not nodes:
            raise MusterError("node_names is empty. Give at least one node.")
        return {present[name]: dict.fromkeys(nodes, "")}


class Drain(NodeJob):
    state = "drained"


class Remove(NodeJob):
    state = "absent"
    waits_by_default = True

    def plan(self) -> list[Once]:
        return [
            Once(
                f"Rehearse the removal in {each.title}", partial(_plan_removal, each, head), head, waits_for=each.title
            )
            for each, head in self._heads().items()
            if each.plans_removals
        ]

    def _last_steps(self) -> list[Step]:
        return [Once("See which nodes have gone", _note_the_removed), *moving.leaving_steps(self.run.inventory)]


class Resume(NodeJob):
    state = "online"

    def _first_steps(self, heads: dict[AnyScheduler, str]) -> list[Step]:
        steps: list[Step] = [_reviving_step(family) for family in heads if family.revives_nodes]
        steps += [
            Once(f"Join the removed nodes of {family.title} again", partial(_rejoin, family, head), head)
            for family, head in heads.items()
            if not family.revives_nodes
        ]
        return [*steps, *moving.returning_steps(self.run.inventory)]


def _plan_removal(family: AnyScheduler, head: str, run: Run) -> None:
    orders = run.recall(Orders)
    order = family.plan_removal(run, head, orders.by_family[family.name])
    run.note(replace(orders, by_family={**orders.by_family, family.name: order}))


def _note_the_removed(run: Run) -> None:
    states, orders = run.recall(Answers).states, run.recall(Orders)
    for family in (each for each in schedulers_of(run.inventory) if each.name in orders.by_family and each.head_group):
        nodes = orders.by_family[family.name].names
        absent = [node for node in nodes if node in states and states[node].state == "absent"]
        moving.note_moved(run, family, {node: orders.hosts[family.name].get(node, "") for node in absent}, leaves=True)


def _rejoin(family: AnyScheduler, head: str, run: Run) -> None:
    """It does not wait, since a removed node's daemon has yet to be started."""
    orders = run.recall(Orders)
    order, hosts = orders.by_family[family.name], orders.hosts[family.name]
    if run.dry_run:
        return
    # The order itself meets the same fault, and reports it.
    with suppress(MusterError):
        result = order_nodes(run, family, head, replace(order, wait=None), hosts)
        back = [node for node in result.changed_nodes if result.states_before[node] == "absent"]
        moving.note_moved(run, family, {node: hosts.get(node, "") for node in back}, leaves=False)
        if family.returns_at_once and order.wait is None and any(map(hosts.get, back)):
            run.note(replace(orders, by_family={**orders.by_family, family.name: replace(order, wait=JOIN_SECONDS)}))


def _reviving_step(family: AnyScheduler) -> EachHost:
    def take(run: Run, host: str) -> None:
        # The scheduler says what that means for the node.
        with suppress(UnreachableError):
            family.revive(run, host)

    def due(run: Run, host: str) -> bool:
        return family.name in run.recall_or(Named(), host).families

    return EachHost(f"Start the agents of {family.title} that a removal stopped", take, due, "its agent to answer")


def _drain_at_once(family: AnyScheduler, head: str, run: Run) -> None:
    orders = run.recall(Orders)
    order = orders.by_family[family.name]
    draining = replace(order, wanted=replace(order.wanted, state="drained"), wait=None)
    # The order itself meets the same fault, and reports it.
    with suppress(MusterError):
        order_nodes(run, family, head, draining, orders.hosts[family.name])


def _give_order(family: AnyScheduler, head: str, run: Run) -> None:
    """A fault is left for the last step, so that one scheduler's does not keep the others from their turn."""
    orders, answers = run.recall(Orders), run.recall_or(Answers())
    try:
        result = order_nodes(run, family, head, orders.by_family[family.name], orders.hosts[family.name])
    except MusterError as fault:
        run.note(replace(answers, faults=[*answers.faults, str(fault)]))
        return
    draining = {name: node for name, node in result.nodes.items() if node.state == "draining"}
    if draining and not run.dry_run:
        jobs = some_of(dict.fromkeys(job for node in draining.values() for job in node.jobs))
        run.advise(f"{fold(draining)} still runs job {jobs}. To wait until it is empty, run drain with -e wait=true.")
    if drained := [name for name, node in result.nodes.items() if node.state in ("draining", "drained")]:
        run.advise(f"{fold(drained)} takes no new jobs until you run the playbook resume for it.")
    faults = [some_of(result.failed_nodes.values(), separator=" ")] if result.failed_nodes else []
    run.note(Answers({**answers.states, **result.nodes}, [*answers.faults, *faults]))


def _fail_on_faults(run: Run) -> None:
    if faults := run.recall(Answers).faults:
        raise MusterError(" ".join(dict.fromkeys(faults)))

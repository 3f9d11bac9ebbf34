"""HPC Pack's side of the node lifecycle."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field, replace
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.hpcpack.head import DEFAULT_TEMPLATE, Head, NodeStatus
from ..._drivers.hpcpack.node_manager import NodeManager
from ..._drivers.hpcpack.transport import Transport, UnreachableError
from ..._engine.joining.admission import check_distinct
from ..._engine.lifecycle import JOIN_REASON, Hold, Node, Step
from ..._host.names import short
from .node_commands import SERVICE, NodeCommands

# A group with no member. It counts while its node is not approved, so it need never be deleted.
_REMOVED = "muster-removed-{}"
_PROTECTED_GROUPS = ("HeadNodes", "WCFBrokerNodes")
_UNAPPROVED = ("unknown", "rejected", "notdeployed")
_SOME_JOB = ("(HPC Pack does not say which)",)


@dataclass(frozen=True)
class Asked:
    template: str = DEFAULT_TEMPLATE
    groups: Sequence[str] = ()
    address: str | None = None
    marked: bool = False  # known to have a mark, which is otherwise not looked for while it is online


def asked_by_node(given: Mapping[str, Any]) -> Callable[[str], Asked]:
    shared = Asked(given["template"], given["groups"])
    try:
        own = {short(name): replace(shared, **each) for name, each in given["per_node"].items()}
    except TypeError:
        raise MusterError("per_node is to give each node a mapping with any of template, groups and address.") from None
    return lambda name: own.get(short(name), shared)


@dataclass
class HpcPackNodes:
    transport: Transport
    asked_of: Callable[[str], Asked]
    state: str
    clock: Clock
    timeout: float = 120
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._head = Head(self.transport)
        self._statuses: dict[str, NodeStatus] = {}
        self._marks: dict[str, str] = {}

    def observe(self, names: Sequence[str]) -> list[Node]:
        check_distinct(names)
        statuses = self._statuses = self._head.statuses(list(map(short, names)))
        idle = self._head.idle([each.name for each in statuses.values() if each.state == "online"])
        approved = [
            name for name in names if short(name) in statuses and statuses[short(name)].state not in _UNAPPROVED
        ]
        removed = set(map(str.lower, self._head.groups())) if len(approved) < len(names) else set()

        def read(name: str) -> None:
            self._marks[name] = ""
            self._marks[name] = self._commands_on(name).read_mark()

        unread = [name for name in approved if name not in self._marks and not self._is_head_or_broker(name)]
        may_have = [
            n
            for n in unread
            if statuses[short(n)].state != "online" or self.state == "online" or self.asked_of(n).marked
        ]
        self._warn("Its drain counts as someone else's.", self._on_each(may_have, read))
        return [
            self._standing(name, statuses[short(name)], short(name) in idle)
            if name in approved
            else Node(name, joined=False, removed=_REMOVED.format(short(name)) in removed)
            for name in names
        ]

    def apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        faults = {
            n.name: f"{n.name} is a head or a broker, which Muster never touches."
            for n in nodes
            if self._is_head_or_broker(n.name)
        }
        names = [node.name for node in nodes if node.name not in faults]
        if step is Step.JOIN:
            faults |= self._join(names)
        elif step is Step.UPDATE:
            faults |= self._update(names)
        elif step is Step.RELEASE:
            faults |= self._order("bringOnline", names, ("online",))
            faults |= self._mark([name for name in names if name not in faults], "")
        elif step is Step.END_JOBS:
            faults |= self._on_each(names, lambda name: self._commands_on(name).restart_agent())
        elif step is Step.REMOVE:
            faults |= self._remove(names)
        else:
            # The mark comes first: offline without it, the node would pass for someone else's.
            why = JOIN_REASON if step is Step.HOLD else reason
            self._warn(
                "It is taken offline all the same, and resuming it will need override_drain.", self._mark(names, why)
            )
            self._marks.update(dict.fromkeys(names, why))
            faults |= self._order(
                "takeOffline",
                [n for n in names if self._state_of(n) in ("online", "starting")],
                ("draining", "offline"),
            )
        if faults:
            raise MusterError(" ".join(dict.fromkeys(faults.values())))

    def _standing(self, name: str, status: NodeStatus, idle: bool) -> Node:
        mark, lacking = self._marks.get(name, ""), self._lacking_groups(name)
        fault = ""
        if status.health == "error":
            fault = f"the head has its health as Error. Check that {SERVICE} runs there, with the head's key."
        if status.state == "online":
            if lacking and self.state == "present":
                self._warn(
                    "",
                    {name: f"{name} joins {', '.join(lacking)} only when offline. Drain it, and run again."},
                )
            return Node(name, jobs=() if idle else _SOME_JOB, fault=fault, outdated=bool(mark))
        hold = {JOIN_REASON: Hold.JOIN, "": Hold.FOREIGN}.get(mark, Hold.OURS)
        node = Node(name, hold=hold, reason=mark or "taken offline on the head", fault=fault)
        if status.state in ("draining", "stopping"):
            return replace(node, jobs=_SOME_JOB)
        if status.state == "offline":
            return replace(node, outdated=bool(lacking))
        return replace(node, fault=f"it is still {status.state}.", releasable=status.state == "starting")

    def _join(self, names: list[str]) -> dict[str, str]:
        faults = {
            name: f"{name} has not registered with the head within {self.timeout:g} s. Check {SERVICE} there, "
            "that it has the head's key, and that each resolves the other."
            for name in self._await(names, bool)
        }
        faults |= self._mark([name for name in names if name not in faults], JOIN_REASON)
        ready = [name for name in names if name not in faults]
        for template in dict.fromkeys(self.asked_of(name).template for name in ready):
            self._head.assign_template(
                [short(name) for name in ready if self.asked_of(name).template == template], template
            )
        return faults | self._late(ready, ("offline",), "assignTemplate")

    def _update(self, names: list[str]) -> dict[str, str]:
        wanted = {name: self._lacking_groups(name) for name in names if self._state_of(name) == "offline"}
        for group in dict.fromkeys(group for groups in wanted.values() for group in groups):
            self._head.make_group(group, "Made by muster.hpc")
            self._head.add_to_group(group, [short(name) for name in wanted if group in wanted[name]])
        return self._mark([name for name in names if name not in wanted], "")

    def _remove(self, names: list[str]) -> dict[str, str]:
        def retire(name: str) -> None:
            try:
                self._commands_on(name).retire_agent()
            except UnreachableError as fault:
                self._warn("If it comes back it registers again, and stays unapproved.", {name: str(fault)})

        for name in names:
            self._head.make_group(
                _REMOVED.format(short(name)), "muster.hpc does not join this node again until it is resumed"
            )
        faults = self._on_each(names, retire)
        return faults | self._order("remove", [name for name in names if name not in faults], ("", "unknown"))

    def _order(self, verb: str, names: list[str], states: Collection[str]) -> dict[str, str]:
        self._head.order(verb, list(map(short, names)))
        return self._late(names, states, verb)

    def _late(self, names: list[str], states: Collection[str], verb: str) -> dict[str, str]:
        late = self._await(names, lambda state: state in states)
        return {
            name: f"{name} is {self._state_of(name) or 'unknown to the head'} {self.timeout:g} s after {verb}."
            for name in late
        }

    def _await(self, names: list[str], has_arrived: Callable[[str], bool]) -> list[str]:
        """Waits for the nodes to reach a state, and gives those that have not."""
        for _poll in self.clock.polls(self.timeout) if names else ():
            found = self._head.statuses(list(map(short, names)))
            self._statuses = {
                key: each for key, each in self._statuses.items() if key not in set(map(short, names))
            } | found
            if not (names := [name for name in names if not has_arrived(self._state_of(name))]):
                break
        return names

    def _mark(self, names: list[str], reason: str) -> dict[str, str]:
        def write(name: str) -> None:
            self._commands_on(name).write_mark(reason)
            self._marks[name] = reason

        return self._on_each(names, write)

    def _on_each(self, names: Sequence[str], work: Callable[[str], object]) -> dict[str, str]:
        """Does `work` for all nodes in parallel, and gives the faults by node."""

        def attempt(name: str) -> str:
            try:
                work(name)
            except MusterError as fault:
                return str(fault)
            return ""

        with ThreadPoolExecutor(32) as pool:
            return {name: fault for name, fault in zip(names, pool.map(attempt, names)) if fault}

    def _warn(self, consequence: str, faults: Mapping[str, str]) -> None:
        if not faults:
            return
        text = f"{fold(faults)}: {next(iter(faults.values()))} {consequence}".strip()
        if text not in self.warnings:
            self.warnings.append(text)

    def _commands_on(self, name: str) -> NodeCommands:
        return NodeCommands(NodeManager(self.transport, name, self.asked_of(name).address), self.clock)

    def _state_of(self, name: str) -> str:
        return self._statuses[short(name)].state if short(name) in self._statuses else ""

    def _is_head_or_broker(self, name: str) -> bool:
        return short(name) in self._statuses and any(map(self._statuses[short(name)].is_in, _PROTECTED_GROUPS))

    def _lacking_groups(self, name: str) -> list[str]:
        return [group for group in self.asked_of(name).groups if not self._statuses[short(name)].is_in(group)]

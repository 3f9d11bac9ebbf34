"""One execution host as the cell has it, and where it differs from what is asked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any
from urllib.parse import quote, unquote

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.complexes import ComplexTable, understood, written
from ..._drivers.gridengine.replies import QueueInstance, assignments, listed, overrides
from ..._engine.joining.admission import HOLD_MARK, NODE_ID
from ..._engine.lifecycle import JOIN_REASON, Hold, Node
from ..._host.names import short
from .master import DEFAULT_GROUP


@dataclass
class Host:
    name: str  # as asked for
    stored: str = ""  # as the master has it. Empty until it is an execution host
    values: dict[str, str] = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)
    slots: dict[str, str] = field(default_factory=dict)  # by queue, its own overrides
    group_slots: set[str] = field(default_factory=set)  # the queues that have an override for a group of its
    instances: list[QueueInstance] = field(default_factory=list)
    roles: set[str] = field(default_factory=set)  # admin, submit
    required_by: list[str] = field(default_factory=list)

    @property
    def mark(self) -> tuple[str, list[str]]:
        """Our reason, and the queues that were disabled there before we came."""
        reason, *queues = unquote(self.values.get(HOLD_MARK, "")).split("\n")
        return reason, queues

    @property
    def disabled(self) -> list[str]:
        return [each.queue for each in self.instances if "d" in each.state]

    def has_slots_set(self, queue: str) -> bool:
        """Whether the host has a number of slots in that queue. The queue's default of 0 does not count."""
        instance = next((each for each in self.instances if each.queue == queue), None)
        return instance is not None and (instance.slots > 0 or queue in self.slots or queue in self.group_slots)

    def standing(self) -> Node:
        if not self.stored:
            return Node(self.name, joined=False)
        reason, theirs = self.mark
        silent = self.instances and all("u" in each.state for each in self.instances)
        fault = "the master does not hear from it. Check that sge_execd runs there, and that both agree on its name."
        jobs = tuple(dict.fromkeys(job for each in self.instances for job in each.jobs))
        node = Node(self.name, jobs=jobs, required_by=tuple(self.required_by), fault=fault if silent else "")
        closed = len(self.disabled) == len(self.instances)
        if reason == JOIN_REASON:
            return replace(node, hold=Hold.JOIN, reason=reason, lapsed=not closed)
        # With our mark and none of our queues disabled, someone has enabled it by hand.
        if reason and (closed or set(self.disabled) - set(theirs)):
            return replace(node, hold=Hold.OURS, reason=reason, lapsed=not closed)
        return replace(node, hold=Hold.FOREIGN, reason="disabled with qmod") if closed and self.instances else node

    def as_settings(self) -> dict[str, Any]:
        values = {key: text for key, text in self.values.items() if key not in (HOLD_MARK, NODE_ID)}
        slots = {"slots": int(max(self.slots.values(), key=int)), "queues": list(self.slots)} if self.slots else {}
        return {"complex_values": values, "hostgroups": self.groups, "node_id": self.values.get(NODE_ID, ""), **slots}


def marked(reason: str, already_disabled: list[str]) -> str:
    return quote("\n".join([reason, *already_disabled]), safe=":()")


def hosts_of(cell: Cell, names: list[str]) -> dict[str, Host]:
    """The named hosts as the cell has them.

    The key is the short name in lower case, since the master stores a name as it resolves.
    """
    hosts = {short(name): Host(name) for name in names}
    # Takes what belongs to the hosts that were not asked for.
    discarded = Host("")
    for stored, attributes in cell.hosts.items():
        host = hosts.get(short(stored), discarded)
        host.stored, host.values = stored, assignments(attributes["complex_values"])
    for group, members in cell.groups.items():
        for member in members:
            hosts.get(short(member), discarded).groups.append(group)
    _add_slots(cell, hosts)
    for instance in cell.instances:
        hosts.get(short(instance.host), discarded).instances.append(instance)
    for role, members in (("admin", cell.admin_hosts), ("submit", cell.submit_hosts)):
        for member in members:
            hosts.get(short(member), discarded).roles.add(role)
    _add_waiting_jobs(cell, hosts)
    return hosts


def _add_slots(cell: Cell, hosts: Mapping[str, Host]) -> None:
    for queue, attributes in cell.queues.items():
        for place, slots in overrides(attributes["slots"]).items():
            if short(place) in hosts:
                hosts[short(place)].slots[queue] = slots
            if place.startswith("@"):
                for name in hosts.keys() & map(short, cell.reached_from([place])):
                    hosts[name].group_slots.add(queue)


def _add_waiting_jobs(cell: Cell, hosts: Mapping[str, Host]) -> None:
    """Notes each queued job on the one host that it asks for, by hostname or by its queue instances."""
    for job in (job for job in cell.jobs if not job.hosts):
        named = {short(job.requests.get("hostname", ""))}
        places = {short(queue.partition("@")[2]) for queue in job.queues}
        if len(places) == 1:
            named |= places
        for name in named & hosts.keys():
            hosts[name].required_by.append(job.id)


@dataclass
class Changes:
    values: dict[str, str] = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    new_queues: list[str] = field(default_factory=list)
    slots: dict[str, str | None] = field(default_factory=dict)  # by queue. None drops the override
    closed_queues: list[str] = field(default_factory=list)  # those of the new ones where it is to stay disabled

    def __bool__(self) -> bool:
        return any(vars(self).values())


def value_changes(host: Host, asked: Mapping[str, Any], table: ComplexTable) -> tuple[Changes, list[str]]:
    """The changes to the host's complex values, and the names asked for that are no complex."""
    changes, undefined = Changes(), []
    for word, value in asked.get("complex_values", {}).items():
        each = table.find(str(word))
        if not each or each.name == HOLD_MARK:
            undefined.append(str(word))
        elif value is None:
            if each.name in host.values:
                changes.unset.append(each.name)
        else:
            text = _written(each.name, value, each.type)
            has = host.values.get(each.name)
            if has is None or understood(has, each.type) != understood(text, each.type):
                changes.values[each.name] = text
    if asked.get("node_id") and NODE_ID not in host.values:
        changes.values[NODE_ID] = _written(NODE_ID, asked["node_id"], "RESTRING")
    return changes, undefined


def add_membership(
    changes: Changes, host: Host, asked: Mapping[str, Any], reach: Mapping[str, set[str]], joining: bool
) -> None:
    """Adds the changes to the host's roles, groups and slots.

    `reach` has, for each queue, the hosts and groups that its host list leads to.
    """
    default = [DEFAULT_GROUP] if joining or not host.instances else []
    groups = [f"@{str(name).lstrip('@')}" for name in _as_list(asked.get("hostgroups", default))]
    for group in groups:
        if not re.fullmatch(r"@[A-Za-z][\w.-]*", group, re.ASCII):
            raise MusterError(
                f"{group!r} cannot name a host group. Start with a letter, and go on with letters, digits, _ . and -"
            )
    slots, chosen = asked.get("slots"), _as_list(asked.get("queues", list(reach)))
    if slots is not None and not (str(slots).isdecimal() and len(str(slots)) < 8):
        raise MusterError(f"its slots are {slots!r}. Give a whole number.")
    if unknown := [queue for queue in chosen if queue not in reach]:
        raise MusterError(f"its queue {unknown[0]!r} does not exist. Use one of {', '.join(reach)}.")
    changes.roles = [role for role in ("admin", "submit") if asked.get(f"{role}_host", True) and role not in host.roles]
    changes.groups = [group for group in groups if group not in host.groups]
    present = [each.queue for each in host.instances]
    changes.new_queues = [
        queue for queue in reach if queue not in present and not reach[queue].isdisjoint(changes.groups)
    ]
    for queue in (*present, *changes.new_queues):
        has = host.slots.get(queue)
        # A 0 is what an unfinished join has left there.
        wanted = None if joining and has == "0" else has
        kept = asked.get("keep_slots") and not joining and host.has_slots_set(queue)
        if slots is not None and queue in chosen and not kept:
            wanted = str(slots)
        if wanted != has or queue in changes.new_queues:
            changes.slots[queue] = wanted


def closed_queues(cell: Cell) -> set[str]:
    """The queues that someone has disabled on every host. Instances that we disabled are not counted."""
    closed, opened = set(), set()
    for each in cell.instances:
        values = assignments(cell.hosts.get(each.host, {}).get("complex_values", ""))
        reason, theirs = Host(each.host, values=values).mark
        if reason and each.queue not in theirs:
            continue
        if "d" in each.state:
            closed.add(each.queue)
        else:
            opened.add(each.queue)
    return closed - opened


def _as_list(given: Any) -> list[str]:
    return listed(given) if isinstance(given, str) else list(given)


def _written(name: str, value: Any, kind: str) -> str:
    try:
        return written(value, kind)
    except MusterError as fault:
        raise MusterError(f"its complex {name} is {value!r}, and {fault}.") from None

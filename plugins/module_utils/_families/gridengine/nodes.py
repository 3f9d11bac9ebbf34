"""Grid Engine's side of the node lifecycle."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from typing import Any

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError, NotYetError, some_of
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.client import GridEngine, UnresolvedError, batches
from ..._drivers.gridengine.replies import assignments, format_object, listed, overrides, parse_objects
from ..._engine.joining.admission import HOLD_MARK, NODE_ID, Admission, check_distinct, id_refusal
from ..._engine.joining.locking import apply_under_lock
from ..._engine.joining.removals import Removals, still_removed
from ..._engine.lifecycle import JOIN_REASON, Hold, Node, Step
from ..._host.names import short
from ..._host.network import short_hostname
from .hosts import Changes, Host, add_membership, closed_queues, hosts_of, marked, value_changes
from .master import converge_complexes
from .shrinking import may_shrink, stranded_by
from .stranding import stranded

_OUR_COMPLEXES = {HOLD_MARK: {"type": "RESTRING", "requestable": "NO"}, NODE_ID: {"type": "RESTRING"}}
_REPORTED_ONLY = ("load_values", "processors")
_FAILED_LOOKUP_CACHED = (
    "its name resolves here, but not for sge_qmaster, which remembers a failed lookup for a minute. "
    "Run again then, or set wait: true. If it lasts, correct DNS or /etc/hosts on the master."
)


def _grouped(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    """Each key with a batch of its values, so that hosts that get the same thing share a command."""
    by_key: dict[str, list[str]] = {}
    for key, value in pairs:
        by_key.setdefault(key, []).append(value)
    return [(key, batch) for key, values in by_key.items() for batch in batches(values)]


@dataclass(frozen=True)
class SavedSlots:
    """By host and queue, the slots to put back after a join has set them to 0. None is the queue's default."""

    slots: dict[str, dict[str, str | None]] = field(default_factory=dict)


SLOTS_FORMAT = Format(SavedSlots)


class GridEngineNodes:
    def __init__(
        self,
        engine: GridEngine,
        settings_of: Callable[[str], dict[str, Any]],
        admission: Admission,
        removals: Removals,
        state: str,
    ) -> None:
        self._engine, self._settings_of, self._admission = engine, settings_of, admission
        self._removals, self._state = removals, state
        self._table = engine.complexes()
        self._cell = Cell({}, [], {}, {}, [], [], [], [])
        self._hosts: dict[str, Host] = {}
        self._changes: dict[str, Changes] = {}
        self._skipped: dict[str, set[str]] = {}
        self._closed: set[str] = set()
        self._left_disabled: dict[str, set[str]] = {}
        # By host and queue, the slots that are at 0 for a moment, with what they are to be.
        self._saved_slots_path = removals.path.with_name("gridengine-slots.json")
        self._saved_slots: dict[str, dict[str, str | None]] = {}

    @property
    def warnings(self) -> list[str]:
        return [
            f"The complex {name} is not defined (gridengine_complex defines one), so it is skipped for {fold(hosts)}."
            for name, hosts in self._skipped.items()
        ] + [
            f"Someone has disabled {queue} on every host, so it stays disabled on {fold(hosts)} too. qmod -e opens it."
            for queue, hosts in self._left_disabled.items()
        ]

    def observe(self, names: Sequence[str]) -> list[Node]:
        check_distinct(names)
        cell = self._cell = Cell.read(self._engine)
        self._hosts, removed = hosts_of(cell, list(names)), self._removals.read()
        holders = {assignments(each["complex_values"]).get(NODE_ID, ""): name for name, each in cell.hosts.items()}
        reach = {queue: cell.reached_from(listed(each["hostlist"])) for queue, each in cell.queues.items()}
        self._closed, self._saved_slots = closed_queues(cell), self._read_saved_slots()
        nodes = []
        for key, host in self._hosts.items():
            node, given = host.standing(), self._settings_of(host.name)
            if not node.joined:
                node = replace(node, removed=still_removed(removed.get(key), given.get("node_id", "")))
            if self._state in ("present", "online"):
                node = self._compared(node, host, given or removed.get(key, {}), reach, holders)
            nodes.append(node)
        nodes = self._with_shrinking_refusals(nodes)
        if self._state in ("drained", "absent") or any(node.stale for node in nodes):
            return self._with_removal_refusals(nodes)
        return nodes

    def apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        try:
            apply_under_lock(
                self._removals.lock,
                step,
                nodes,
                lambda: self.observe([node.name for node in nodes]),
                lambda due: self._apply(step, due, reason),
            )
        except UnresolvedError as error:
            lost = set(map(short, error.hosts))
            resolvable = [
                each.name for each in nodes if short(each.name) in lost and self._admission.addresses_of(each.name)
            ]
            if not resolvable:
                raise
            raise NotYetError(_FAILED_LOOKUP_CACHED, resolvable) from None

    def _apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        hosts = [self._hosts[short(node.name)] for node in nodes]
        if missing := {name: fields for name, fields in _OUR_COMPLEXES.items() if name not in self._table.by_name}:
            converge_complexes(self._engine, missing, self._removals.lock, dry_run=False)
            self._table = self._engine.complexes()
        if step is Step.JOIN:
            self._add(hosts)
        elif step is Step.UPDATE:
            self._update(hosts, held=[host for node, host in zip(nodes, hosts) if node.hold is not Hold.NONE])
        elif step is Step.RELEASE:
            self._release(hosts)
        elif step is Step.END_JOBS:
            self._end_jobs(nodes)
        elif step in (Step.REMOVE, Step.REPLACE):
            self._remove(hosts, remember=step is Step.REMOVE)
        else:
            self._drain(hosts, {Step.HOLD: JOIN_REASON, Step.RESTORE: None}.get(step, reason))

    def _end_jobs(self, nodes: Sequence[Node]) -> None:
        """Deletes the nodes' jobs. Those on a host that the master does not hear from need -f."""
        jobs = (("-f" if node.fault else "", job) for node in nodes for job in (*node.jobs, *node.required_by))
        for flag, batch in _grouped(dict.fromkeys(jobs)):
            flags = [flag] if flag else []
            self._engine.change(*flags, *batch, program="qdel")

    def _with_shrinking_refusals(self, nodes: list[Node]) -> list[Node]:
        due = {short(node.name): self._changes[node.name] for node in nodes if node.outdated and not node.refusal}
        shrinking = {key for key, changes in due.items() if may_shrink(self._hosts[key], changes)}
        if not (shrinking and (jobs := stranded_by(self._engine, self._cell, self._table, due))):
            return nodes
        refusal = (
            f"queued job {some_of(jobs)} could run nowhere with its new slots or complex values. "
            "Let it run first, change it with qalter, or cancel it with qdel."
        )
        return [replace(node, refusal=refusal) if short(node.name) in shrinking else node for node in nodes]

    def _with_removal_refusals(self, nodes: list[Node]) -> list[Node]:
        """The nodes, each with why it may not be removed.

        The master itself would let a host go that a reservation holds, and force cancels only the jobs that name the
        one host.
        """
        reserved: dict[str, dict[str, None]] = {}
        for number, names in self._engine.reservations().items():
            for name in names:
                reserved.setdefault(short(name), {})[number] = None
        waiting = stranded(self._cell, self._hosts.keys()) if self._state == "absent" else {}
        found = []
        for node in nodes:
            key, keeps = short(node.name), ""
            if key in reserved:
                keeps = f"the reservation {some_of(reserved[key])} holds it. Wait for its end, or delete it with qrdel."
            # The autoscaler starts another cloud node for such a job.
            elif NODE_ID not in self._hosts[key].values and (jobs := set(waiting.get(key, ())) - {*node.required_by}):
                keeps = (
                    f"queued job {some_of(sorted(jobs, key=int))} would have no host left that it asks for. "
                    "Let it run first, change it with qalter, or cancel it with qdel."
                )
            found.append(replace(node, keeps=keeps, refusal=node.refusal or (keeps if node.stale else "")))
        return found

    def _compared(
        self, node: Node, host: Host, asked: Mapping[str, Any], reach: Mapping[str, set[str]], holders: dict[str, str]
    ) -> Node:
        if host.stored in self._cell.unresolved:
            return replace(node, refusal="its name no longer resolves here. Put it back in DNS, or remove the node.")
        node_id = asked.get("node_id", "")
        try:
            changes, undefined = value_changes(host, asked, self._table)
            add_membership(changes, host, asked, reach, joining=node.hold is Hold.JOIN or not node.joined)
        except MusterError as fault:
            return replace(node, refusal=str(fault))
        for name in undefined:
            self._skipped.setdefault(name, set()).add(host.name)
        self._keep_closed(node, host, changes, is_cloud_node=bool(node_id))
        if node.hold is Hold.NONE and HOLD_MARK in host.values:
            changes.unset.append(HOLD_MARK)
        self._changes[host.name] = changes
        stale = bool(node_id) and host.values.get(NODE_ID, node_id) != node_id
        refusal = id_refusal(host.name, node_id, holders)
        if not refusal and (stale or not node.joined):
            refusal = self._admission.refusal(host.name)
        return replace(node, refusal=refusal, stale=stale, outdated=node.joined and bool(changes))

    def _keep_closed(self, node: Node, host: Host, changes: Changes, is_cloud_node: bool) -> None:
        """Adds the new queues in which the host is to stay disabled, and the slots that a killed run left at 0."""
        present = {each.queue for each in host.instances}
        # The autoscaler never lets go of a node that someone else has disabled.
        if not is_cloud_node:
            changes.closed_queues = [queue for queue in changes.new_queues if queue in self._closed]
        for queue in changes.closed_queues:
            self._left_disabled.setdefault(queue, set()).add(host.name)
        reason, theirs = host.mark
        if node.hold in (Hold.JOIN, Hold.OURS) and set(changes.closed_queues) - set(theirs):
            changes.values[HOLD_MARK] = marked(reason, sorted({*theirs, *changes.closed_queues}))
        for queue, count in self._saved_slots.get(short(host.name), {}).items():
            if host.slots.get(queue) != "0" or queue not in (*present, *changes.new_queues):
                continue
            if changes.slots.get(queue, "0") == "0":
                changes.slots[queue] = count
            changes.closed_queues.append(queue)

    def _add(self, hosts: list[Host]) -> None:
        """Adds execution hosts.

        Their files follow what the master prints, since other vendors' hosts have more fields.
        """
        (template,) = parse_objects(self._engine.show("-se", "global"), "hostname").values()
        blank = {key: "NONE" for key in template if key not in _REPORTED_ONLY}
        texts = []
        for host in hosts:
            values = {**self._changes[host.name].values, HOLD_MARK: marked(JOIN_REASON, [])}
            texts.append(format_object({**blank, "hostname": host.name, "complex_values": _assigned(values)}))
        self._engine.submit("-Ae", texts)

    def _update(self, hosts: list[Host], held: list[Host]) -> None:
        """Applies the hosts' changes.

        A group makes new queue instances that are enabled at once, so for a held host they start with no slots.
        """
        change, work = self._engine.change, [(host, self._changes[host.name]) for host in hosts]
        for role, batch in _grouped((role, host.stored) for host, changes in work for role in changes.roles):
            change({"admin": "-ah", "submit": "-as"}[role], ",".join(batch))
        for values, batch in _grouped(
            (_assigned(changes.values), host.stored) for host, changes in work if changes.values
        ):
            change("-mattr", "exechost", "complex_values", values, *batch)
        self._unset((name, host.stored) for host, changes in work for name in changes.unset)
        opening = {(queue, host.stored) for host in held for queue in self._changes[host.name].new_queues}
        opening |= {(queue, host.stored) for host, changes in work for queue in changes.closed_queues}
        slots = {(queue, host.stored): count for host, changes in work for queue, count in changes.slots.items()}
        self._save_slots(hosts, {place: slots[place] for place in opening})
        self._set_slots({place: "0" if place in opening else count for place, count in slots.items()})
        for group, batch in _grouped((group, host.stored) for host, changes in work for group in changes.groups):
            if group not in self._cell.groups:
                self._engine.submit("-Ahgrp", [format_object({"group_name": group, "hostlist": "NONE"})])
                self._cell.groups[group] = []
            change("-aattr", "hostgroup", "hostlist", " ".join(batch), group)
        self._switch("-d", sorted(opening))
        self._set_slots({place: slots[place] for place in sorted(opening)}, existing=True)
        self._save_slots(hosts, {})

    def _read_saved_slots(self) -> dict[str, dict[str, str | None]]:
        found = stored.load(self._saved_slots_path, SLOTS_FORMAT, "Delete it, and check the hosts' slots.")
        return found.slots if found else {}

    def _save_slots(self, hosts: list[Host], slots: Mapping[tuple[str, str], str | None]) -> None:
        """Writes down the slots to put back, in place of whatever was written down for these hosts."""
        before, names = self._read_saved_slots(), {short(host.name) for host in hosts}
        saved = {name: each for name, each in before.items() if name not in names}
        for (queue, host), count in slots.items():
            saved.setdefault(short(host), {})[queue] = count
        if saved != before:
            stored.save(self._saved_slots_path, SLOTS_FORMAT, SavedSlots(saved), 0o644)

    def _set_slots(self, slots: Mapping[tuple[str, str], str | None], existing: bool = False) -> None:
        for queue, batch in _grouped((queue, f"[{host}={count}]") for (queue, host), count in slots.items() if count):
            self._engine.change("-mattr", "queue", "slots", ",".join(batch), queue)
        for queue, host in (place for place, count in slots.items() if count is None):
            if existing or queue in self._hosts[short(host)].slots:
                self._engine.change("-purge", "queue", "slots", f"{queue}@{host}")

    def _drain(self, hosts: list[Host], reason: str | None) -> None:
        """Marks the hosts, and then disables their queues.

        Disabled without the mark, a host would pass for someone else's.
        """
        marks = (
            (marked(reason, h.mark[1] if h.standing().hold is not Hold.NONE else h.disabled), h.stored)
            for h in hosts
            # qconf cannot change a host whose name is gone. qmod can, and that is enough to remove it.
            if reason and h.stored not in self._cell.unresolved
        )
        for mark, batch in _grouped(marks):
            self._engine.change("-mattr", "exechost", "complex_values", f"{HOLD_MARK}={mark}", *batch)
        self._switch(
            "-d", [(each.queue, each.host) for host in hosts for each in host.instances if "d" not in each.state]
        )

    def _release(self, hosts: list[Host]) -> None:
        self._switch(
            "-e", [(queue, host.stored) for host in hosts for queue in host.disabled if queue not in host.mark[1]]
        )
        self._unset((HOLD_MARK, host.stored) for host in hosts if HOLD_MARK in host.values)
        self._removals.forget(host.name for host in hosts)
        self._save_slots(hosts, {})

    def _remove(self, hosts: list[Host], remember: bool) -> None:
        """Takes the hosts out of the cell.

        The execution host goes last, so that a removal that is cut short can be found and finished.
        """
        change, names = self._engine.change, {host.stored for host in hosts}
        if remember:
            self._removals.remember({host.name: host.as_settings() for host in hosts})
        # A daemon that runs on through this sends only changes in its load, and stays unknown for long after a join.
        for batch in batches(host.stored for host in hosts if not host.standing().fault):
            with suppress(MusterError):
                change("-ke", ",".join(batch))
        for group, batch in _grouped((group, host.stored) for host in hosts for group in host.groups):
            change("-dattr", "hostgroup", "hostlist", " ".join(batch), group)
        for queue, attributes in self._cell.queues.items():
            for batch in batches(names.intersection(listed(attributes["hostlist"]))):
                change("-dattr", "queue", "hostlist", " ".join(batch), queue)
            for name in names.intersection(place for value in attributes.values() for place in overrides(value)):
                change("-purge", "queue", "*", f"{queue}@{name}")
        # The master stays an administrative and submit host.
        others = [host for host in hosts if short(host.stored) != short_hostname().lower()]
        leaving = [
            ({"admin": "-dh", "submit": "-ds"}[role], host.stored) for host in others for role in sorted(host.roles)
        ]
        leaving += [("-dconf", name) for name in self._engine.names("-sconfl") if name in names]
        for switch, batch in _grouped([*leaving, *(("-de", host.stored) for host in hosts)]):
            change(switch, ",".join(batch))

    def _switch(self, flag: str, instances: Sequence[tuple[str, str]]) -> None:
        for batch in batches(f"{queue}@{host}" for queue, host in instances):
            self._engine.change(flag, *batch, program="qmod")

    def _unset(self, pairs: Iterable[tuple[str, str]]) -> None:
        for name, batch in _grouped(pairs):
            self._engine.change("-dattr", "exechost", "complex_values", f"{name}=0", *batch)


def _assigned(values: Mapping[str, str]) -> str:
    return ",".join(f"{name}={text}" for name, text in values.items())

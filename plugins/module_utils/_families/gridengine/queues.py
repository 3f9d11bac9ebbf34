"""Brings the master's queues and parallel environments to what the inventory declares."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from ..._core.errors import MusterError, did_you_mean, some_of
from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.client import GridEngine
from ..._drivers.gridengine.complexes import ComplexTable
from ..._drivers.gridengine.replies import format_object, listed, parse_objects
from ..._engine.joining.granted import Grant, Granted, Plan, plan
from ..._engine.outcome import Change, Diff, Outcome
from ..._host.names import short
from .access import Usersets
from .attributes import assembled, attribute_of, check_known, flattened, meaning, names_in, override_key, place_of
from .hosts import closed_queues, hosts_of
from .master import FIRST_QUEUE, new_queue
from .placing import Judge, Setup
from .spec import GridEngineHost

_Objects = dict[str, dict[str, str]]
# With control_slaves, MPI starts its ranks through Grid Engine, which then limits and ends them.
_NEW_ENVIRONMENT = {"slots": "9999999", "control_slaves": "TRUE", "job_is_first_task": "TRUE"}
_DEFAULT_ENVIRONMENTS = {"smp": {"allocation_rule": "$pe_slots"}, "mpi": {"allocation_rule": "$fill_up"}}
# By attribute: what its value names, the switch of qconf that lists those, and the one that makes one.
_MADE_BY_HAND = {
    **dict.fromkeys(("user_lists", "xuser_lists"), ("access list", "-sul", "-au")),
    **dict.fromkeys(("projects", "xprojects"), ("project", "-sprjl", "-aprj")),
    "calendar": ("calendar", "-scall", "-acal"),
    "ckpt_list": ("checkpointing environment", "-sckptl", "-ackpt"),
}
_OF_COMPLEXES = ("complex_values", "load_thresholds", "suspend_thresholds")


def converge_queues(engine: GridEngine, head: GridEngineHost, record: Granted, dry_run: bool) -> Outcome:
    """The caller holds the cluster's lock."""
    work = _Work(engine, head, record, head.own.queues)
    outcome = work.outcome()
    closed = []
    if outcome.changes:
        work.check()
        closed = work.closed_instances()
    if closed:
        instances = some_of(f"{queue}@{host}" for queue, host in closed)
        outcome.warnings.append(f"{instances} starts disabled, as the rest of its host or queue is.")
    if dry_run:
        return outcome
    if closed and head.own.queues is not None:
        # A new instance is enabled at once, unless its initial_state says otherwise. That is set for a moment, and
        # like any attribute of ours it is taken back by the next plan, also after a run that was cut short.
        declared = {name: dict(each) for name, each in head.own.queues.items()}
        for queue, host in closed:
            declared.setdefault(queue, {})[override_key("initial_state", host)] = "disabled"
        _Work(engine, head, record, declared).carry_out()
        work = _Work(engine, head, record, head.own.queues)
    work.carry_out()
    return outcome


class _Work:
    """One plan, from one look at the master."""

    def __init__(self, engine: GridEngine, head: GridEngineHost, record: Granted, declared: _Objects | None) -> None:
        self._engine, self._head, self._record = engine, head, record
        self._environments = engine.objects("pe")
        # There is no queue only while check mode previews a new master.
        self._queues = engine.objects("queue") or {FIRST_QUEUE: {**self._new_queue, "qname": FIRST_QUEUE}}
        self._flat = {name: flattened(each) for name, each in self._queues.items()}
        self._environment_plan = self._plan_environments(record.read("parallel_environment"))
        self._new_environments = _planned(self._environments, self._environment_plan, self._blank_environment)
        template = self._new_queue if (declared or {}).keys() - self._queues.keys() else {}
        self._queue_plan = plan(declared, self._flat, record.read("queue"), self._same, template)
        self._new_flat = _planned(self._flat, self._queue_plan, template)
        self._attach_environments()
        self._changed_queues = [name for name, each in self._new_flat.items() if each != self._flat.get(name)]

    @cached_property
    def _new_queue(self) -> dict[str, str]:
        return new_queue(self._engine)

    @cached_property
    def _table(self) -> ComplexTable:
        return self._engine.complexes()

    @cached_property
    def _cell(self) -> Cell:
        return replace(Cell.read(self._engine), queues=self._queues)

    def _same(self, key: str, first: str, second: str) -> bool:
        return first == second or meaning(key, first, self._table) == meaning(key, second, self._table)

    def _plan_environments(self, granted: Mapping[str, Grant]) -> Plan:
        given, declared = self._head.own.environments, {}
        for name in {**_DEFAULT_ENVIRONMENTS, **given}:
            attributes = given.get(name, {})
            is_sites = name in self._environments and not granted.get(name, Grant()).made
            if attributes is not None:
                declared[name] = attributes if is_sites else {**_DEFAULT_ENVIRONMENTS.get(name, {}), **attributes}
        is_needed = declared.keys() - self._environments.keys()
        self._blank_environment = {**self._engine.template("pe"), **_NEW_ENVIRONMENT} if is_needed else {}
        return plan(declared, self._environments, granted, self._same, self._blank_environment)

    def _attach_environments(self) -> None:
        """Those that Muster made are on all.q and on the queues that it made, unless the inventory gives a pe_list."""
        ours = [name for name, grant in self._environment_plan.after.items() if grant.made]
        for name, queue in self._new_flat.items():
            grant = self._queue_plan.after.get(name, Grant())
            if "pe_list" not in grant.attributes and (grant.made or name == FIRST_QUEUE):
                kept = [each for each in listed(queue["pe_list"]) if each in self._new_environments]
                if (names := list(dict.fromkeys([*kept, *ours]))) != listed(queue["pe_list"]):
                    queue["pe_list"] = " ".join(names) or "NONE"

    def outcome(self) -> Outcome:
        found = [
            *_differences("parallel environment", self._environments, self._new_environments),
            *_differences("queue", self._flat, self._new_flat),
        ]
        groups = [Change("make", f"the host group {name}") for name in self._new_groups] if found else []
        return Outcome([*groups, *(change for change, diff in found)], [diff for change, diff in found])

    @cached_property
    def _new_groups(self) -> dict[str, list[str]]:
        """qsub rejects a queue that has no host, so the master is in its new group, unless it would run jobs there."""
        queues = [self._new_flat[name] for name in self._changed_queues]
        in_lists = [name for queue in queues for name in listed(queue["hostlist"])]
        in_overrides = [place_of(key) for queue in queues for key in queue if place_of(key).startswith("@")]
        with_slots = {name for queue in queues if queue["slots"] != "0" for name in listed(queue["hostlist"])}
        for_master = set() if self._head.is_node else set(in_lists) - with_slots - set(in_overrides)
        known = self._engine.names("-shgrpl") if queues else []
        return {
            name: [self._head.head_name] if name in for_master else []
            for name in (*in_lists, *in_overrides)
            if name not in known
        }

    def _assembled(self, name: str) -> dict[str, str]:
        return assembled(self._new_flat[name], self._queues.get(name, {}), self._cell.hosts)

    @cached_property
    def _after(self) -> Setup:
        queues = {name: self._assembled(name) for name in self._new_flat}
        cell = replace(self._cell, queues=queues, groups={**self._cell.groups, **self._new_groups})
        return Setup(cell, self._new_environments)

    def check(self) -> None:
        self._check_attributes()
        refusals = list(self._missing_objects())
        if not refusals:
            everywhere = parse_objects(self._engine.show("-se", "global"), "hostname")["global"]["complex_values"]
            before, usersets = Setup(self._cell, self._environments), Usersets(self._engine)
            refusals += Judge(before, self._after, self._table, usersets, everywhere).refusals()
        if refusals:
            raise MusterError(some_of(refusals, 5, " "))

    def _check_attributes(self) -> None:
        for due, has, blank, variable in (
            (self._queue_plan, self._flat, self._new_queue, "gridengine_queue_settings"),
            (self._environment_plan, self._environments, self._blank_environment, "gridengine_parallel_environments"),
        ):
            for name, attributes in {**due.create, **due.change}.items():
                check_known(attributes, has.get(name, blank), f"{name} in {variable}")

    def _missing_objects(self) -> Iterator[str]:
        """The master would say so too, but only after the changes that come first, and not in check mode."""
        known: dict[str, Collection[str]] = {"pe_list": self._new_environments, "subordinate_list": self._new_flat}
        coming = self._head.own.complexes
        complexes = [*coming, *(str(each.get("shortcut", "")) for each in coming.values())]
        complexes += [word for each in self._table.by_name.values() for word in (each.name, each.shortcut)]
        known |= dict.fromkeys(_OF_COMPLEXES, complexes)
        for name, attributes in (*self._new_flat.items(), *self._new_environments.items()):
            for key, text in attributes.items():
                attribute = attribute_of(key)
                if attribute in _MADE_BY_HAND and attribute not in known and listed(text):
                    known[attribute] = self._engine.names(_MADE_BY_HAND[attribute][1])
                for missing in names_in(key, text) if attribute in known else ():
                    if missing not in known[attribute]:
                        yield f"{key} of {name} names {missing}, {self._advice(attribute, missing, known[attribute])}"

    def _advice(self, attribute: str, missing: str, known: Collection[str]) -> str:
        if attribute in _MADE_BY_HAND:
            kind, make = _MADE_BY_HAND[attribute][::2]
            return f"which is no {kind}. Make it with qconf {make}.{did_you_mean(missing, known)}"
        if attribute in _OF_COMPLEXES:
            return f"which is no complex. Define it in gridengine_complexes.{did_you_mean(missing, known)}"
        variable = "gridengine_parallel_environments" if attribute == "pe_list" else "gridengine_queue_settings"
        return f"which would not exist. Declare it in {variable}, or take it out there.{did_you_mean(missing, known)}"

    def closed_instances(self) -> list[tuple[str, str]]:
        """The new queue instances on a host, or in a queue, that is disabled everywhere else."""
        hosts, queues = hosts_of(self._cell, list(self._cell.hosts)), closed_queues(self._cell)
        closed = {key for key, host in hosts.items() if host.instances and len(host.disabled) == len(host.instances)}
        present = {(each.queue, short(each.host)) for each in self._cell.instances}
        return [
            (queue, host)
            for queue, host in sorted(self._after.members - present)
            if host in closed or (queue in queues and not host.startswith("@"))
        ]

    def carry_out(self) -> None:
        """Whatever another object refers to is made first, and deleted last."""
        engine, due = self._engine, self._environment_plan
        with self._record.carrying_out({"queue": self._queue_plan, "parallel_environment": due}):
            for name, hosts in self._new_groups.items():
                engine.submit("-Ahgrp", [format_object({"group_name": name, "hostlist": " ".join(hosts) or "NONE"})])
            for switch, names in (("-Ap", due.create), ("-Mp", due.change)):
                engine.submit(switch, [format_object(self._new_environments[name]) for name in names])
            new, gone = list(self._queue_plan.create), self._queue_plan.delete
            engine.submit("-Aq", [_without_subordinates(self._assembled(name)) for name in new])
            again = [name for name in new if self._assembled(name)["subordinate_list"] != "NONE"]
            changed = [*again, *(name for name in self._changed_queues if name not in new)]
            engine.submit("-Mq", [format_object(self._assembled(name)) for name in changed])
            superior = [self._queues[name] for name in gone if self._queues[name]["subordinate_list"] != "NONE"]
            engine.submit("-Mq", list(map(_without_subordinates, superior)))
            for switch, name in (*(("-dq", name) for name in gone), *(("-dp", name) for name in due.delete)):
                engine.change(switch, name)


def _planned(objects: _Objects, due: Plan, blank: Mapping[str, str]) -> _Objects:
    found = {}
    for name in (name for name in {**objects, **due.create} if name not in due.delete):
        named = {key: name if key in ("qname", "pe_name") else text for key, text in objects.get(name, blank).items()}
        merged = {**named, **due.create.get(name, {}), **due.change.get(name, {})}
        found[name] = {key: text for key, text in merged.items() if text is not None}
    return found


def _differences(kind: str, before: _Objects, after: _Objects) -> Iterator[tuple[Change, Diff]]:
    for name in {**before, **after}:
        old, new = before.get(name, {}), after.get(name, {})
        if keys := [key for key in {**old, **new} if old.get(key) != new.get(key)]:
            sides = (format_object({key: side[key] for key in keys if key in side}) for side in (old, new))
            if old and new:
                change = Change("set", f"{some_of(keys, 8)} of the {kind} {name}")
            else:
                change = Change("make" if new else "delete", f"the {kind} {name}")
            yield change, Diff(f"{kind} {name}", *sides)


def _without_subordinates(queue: Mapping[str, str]) -> str:
    return format_object({**queue, "subordinate_list": "NONE"})

"""Grid Engine's hosts as room for jobs, and its queue as requests."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from ..._drivers.cyclecloud.replies import Bucket, NodeArray
from ..._drivers.cyclecloud.replies import Node as Vm
from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.client import GridEngine
from ..._drivers.gridengine.complexes import Complex, understood
from ..._drivers.gridengine.replies import Job, assignments
from ..._engine.joining.admission import NODE_ID, Admission
from ..._engine.joining.removals import Removals
from ..._engine.lifecycle import Scheduler
from ..._host.names import short
from ..gridengine.access import Access, setting_at
from ..gridengine.hosts import Host, hosts_of
from ..gridengine.master import DEFAULT_GROUP
from ..gridengine.nodes import GridEngineNodes
from .batch import Admitted, Entry, Queue, within_limits
from .buckets import Buckets
from .gridengine_layout import Layout
from .gridengine_limits import RunLimits, usage
from .model import FABRIC, HOSTNAME, Chunk, Limit, Machine, Offer, Request, Shape, Want, amounts, as_text
from .settings import Settings, group_names

_ROUTES, _FORCED = "@queue", "@forced"
# What an execution daemon reports, as far as a VM's size predicts it. No other load value keeps a VM from starting.
_PREDICTED = {"num_proc": "vcpu_count", "m_core": "pcpu_count"} | dict.fromkeys(
    ("mem_total", "mem_free", "virtual_total", "virtual_free"), "memory"
)
_REPORTED = re.compile(r"arch|cpu|calendar|display_win_gui|(np_)?load_.*|m_(socket|thread|topology.*)|swap_.*|.*_used")
# Grid Engine puts the request on the left.
_FROM_THE_HOST = {"<=": ">=", "<": ">", ">=": "<=", ">": "<"}


class GridEngineBatch:
    name = "gridengine"

    def __init__(self, engine: GridEngine, settings: Settings, removals: Removals, admission: Admission) -> None:
        self._engine, self._settings, self._removals, self._admission = engine, settings, removals, admission
        self._shapes: dict[Any, tuple[Shape, str, list[Limit], str]] = {}

    def read(self) -> Queue:
        cell, self.table = Cell.read(self._engine), self._engine.complexes()
        self.layout = Layout(cell, self._engine.objects("pe"))
        self._limits, self._shapes = RunLimits(self._engine, self.table, self.layout), {}
        self._limited_elsewhere = set(self._limits.global_values).union(
            *(re.findall(r"([\w.-]+)=[^\[\]=,]*(?:$|[,\]])", queue["complex_values"]) for queue in cell.queues.values())
        )
        running = {job.id: job for job in cell.jobs if job.hosts}
        hosts = [host for host in hosts_of(cell, list(cell.hosts)).values() if host.stored]
        in_use = ([*self._limits.of(job, job.parallel_environment)] for job in running.values())
        return Queue(
            [self._entry(host, running) for host in hosts],
            within_limits(
                self._requests([job for job in cell.jobs if not job.hosts], self._engine.not_yet_due()), in_use
            ),
            {each.get("node_id", "") for each in self._removals.read().values()},
        )

    def offers(self, buckets: Buckets, array: NodeArray, bucket: Bucket) -> Iterator[Offer]:
        own = _configured_groups(array.configuration)
        memberships = [(own, False)] if own else list(self.layout.memberships())
        for in_placement_group in (False, True):
            for groups, for_parallel_jobs in memberships:
                routes = self.layout.routes(self.layout.closure(groups))
                needs_group = any(self._needs_placement_group(route.partition("/")[2]) for route in routes)
                is_offered = needs_group if in_placement_group else not (needs_group and for_parallel_jobs)
                if is_offered:
                    placement_group = re.sub(r"\W", "_", groups[0][1:]) if in_placement_group else ""
                    offer = buckets.offer(array, bucket, placement_group)
                    rules = [self._settings.hostgroup_constraints.get(name) for name in self.layout.closure(groups)]
                    if all(rule(offer.values) for rule in rules if rule):
                        yield self.completed(replace(offer, hostgroups=groups), None)

    def completed(self, offer: Offer, vm: Vm | None) -> Offer:
        groups = offer.hostgroups or _configured_groups(vm.configuration if vm else {}) or self._default_groups(offer)
        usual = {name: True for name, each in self.table.by_name.items() if each.relop == "EXCL"}
        given = {
            each.name: understood(as_text(value), each.type)
            for name, value in {"slots": offer.values["node.vcpu_count"], **usual, **offer.values}.items()
            if (each := self.table.find(name)) and each.name not in ("hostname", NODE_ID)
        }
        values = {name: offer.values[f"node.{source}"] for name, source in _PREDICTED.items()}
        values |= {**offer.values, **self._as_host(given), "@given": tuple(given)}
        return replace(
            offer, hostgroups=groups, values={**values, _ROUTES: self.layout.routes(self.layout.closure(groups))}
        )

    def join_settings(self, offer: Offer) -> dict[str, Any]:
        values = {name: as_text(offer.values[name]) for name in offer.values["@given"]}
        # Root on an administrative host rules the whole cell, and a cloud node has no need of that.
        return {
            "complex_values": values,
            "slots": values["slots"],
            "hostgroups": list(offer.hostgroups),
            "admin_host": False,
        }

    def nodes(self, settings_of: Callable[[str], dict[str, Any]], state: str) -> Scheduler:
        return GridEngineNodes(self._engine, settings_of, self._admission, self._removals, state)

    def other_autoscalers(self) -> list[str]:
        return []

    def check(self, offers: Sequence[Offer]) -> Iterator[str]:
        """What the settings name that the cell lacks, and the host groups that no VM can join."""
        settings, groups = self._settings, self.layout.cell.groups
        named = {*settings.hostgroup_constraints, *(name for each in settings.default_hostgroups for name in each[1])}
        lacking = [
            *(f"host group {name}" for name in sorted(named - groups.keys())),
            *(
                f"complex {name}"
                for name in settings.get("gridengine", "relevant_complexes", default=[])
                if not self.table.find(name)
            ),
            *(
                f"parallel environment {name}"
                for name in settings.get("gridengine", "pes", default={})
                if name not in self.layout.environments
            ),
        ]
        yield from (f"The settings name the {each}, which Grid Engine lacks." for each in lacking)
        offered = {name for offer in offers for name in self.layout.closure(offer.hostgroups)}
        for name in sorted(settings.hostgroup_constraints.keys() & groups.keys() - offered):
            yield f"No bucket meets the constraints of {name}, or no queue has that group."

    def _default_groups(self, offer: Offer) -> tuple[str, ...]:
        """For a VM that no job asked for. As in azge, the last entry that selects it wins."""
        chosen = [names for select, names in self._settings.default_hostgroups if select(offer.values) and names]
        return tuple(chosen[-1]) if chosen else (DEFAULT_GROUP,)

    def _needs_placement_group(self, environment: str) -> bool:
        spans = self.layout.environments.get(environment, {}).get("allocation_rule", "$pe_slots") != "$pe_slots"
        return spans and self._settings.get("gridengine", "pes", environment, "requires_placement_groups", default=True)

    def _as_host(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values as a host would have them.

        A consumable that only the cell or a queue limits, or that jobs use unasked, sets a host no limit.
        """
        table = self.table
        unlimited = [
            n
            for n, each in table.consumables.items()
            if n in self._limited_elsewhere or understood(each.default, each.type)
        ]
        forced = frozenset(name for name in given if table.by_name[name].requestable == "FORCED")
        return {**dict.fromkeys(set(unlimited) - {"slots"}, math.inf), **given, _FORCED: forced}

    def _entry(self, host: Host, running: Mapping[str, Job]) -> Entry:
        node, table = host.standing(), self.table
        reported = assignments(self.layout.cell.hosts[host.stored].get("load_values", ""))
        texts = {name: reported.get(name.replace("_free", "_total"), "") for name in _PREDICTED if reported}
        given = {
            name: understood(text, table.by_name[name].type)
            for name, text in host.values.items()
            if name in table.by_name
        }
        values = {name: understood(text, "MEMORY") for name, text in texts.items() if text} | self._as_host(given)
        # Our own drain is lifted for a job that needs the node, and a daemon's silence is the planner's to judge.
        harmless_states = set("uad" if host.mark[0] else "ua")
        instances = [each for each in host.instances if set(each.state) <= harmless_states]
        free = amounts(values)
        for job in (running[job_id] for job_id in node.jobs):
            per_slot, once = usage(job, table)
            for name in free:
                free[name] -= per_slot.get(name, 0) * job.slots / len(job.hosts)
                if job.hosts[0] == host.stored:
                    free[name] -= once.get(name, 0)
            if any(
                table.by_name[name].relop == "EXCL" and understood(text, "BOOL") for name, text in job.requests.items()
            ):
                instances = []
        in_queues = max((each.slots - each.used_slots - each.reserved_slots for each in instances), default=0)
        free["slots"] = min(free.get("slots", math.inf), in_queues)
        places = self.layout.closure([host.stored])
        values |= {HOSTNAME: short(host.name), _ROUTES: self.layout.routes(places, [each.queue for each in instances])}
        if NODE_ID not in host.values:
            values[FABRIC] = "on premises"
        return Entry(node, host.values.get(NODE_ID, ""), Machine(short(host.name), values, free, empty=not node.jobs))

    def _requests(self, jobs: list[Job], not_yet_due: set[str]) -> Iterator[Admitted]:
        for job in jobs:
            key = (job.user, job.project, job.slots, job.parallel_environment, job.queues, *job.requests.items())
            if key not in self._shapes:
                self._shapes[key] = self._shape(job)
            shape, environment, quotas, blocked = self._shapes[key]
            if job.state not in ("qw", "Rq"):
                blocked = "it is held, or waits for another job" if "h" in job.state else f"its state is {job.state}"
            if not blocked and job.id in not_yet_due:
                blocked = "its start time has not come"
            yield Request(job.id, shape, job.tasks, blocked), [*self._limits.of(job, environment), *quotas]

    def _shape(self, job: Job) -> tuple[Shape, str, list[Limit], str]:
        """The job's shape, its parallel environment, its quotas, and why it can run nowhere."""
        layout, relevant = self.layout, self._settings.get("gridengine", "relevant_complexes")
        asked = {
            each.name: (each, text)
            for name, text in job.requests.items()
            if (each := self.table.find(name)) and not (relevant and {each.name, each.shortcut}.isdisjoint(relevant))
        }
        queue_keys = {
            access.queue_key(name): name
            for name, queue in layout.cell.queues.items()
            if all(_queue_allows(queue, *each) for each in asked.values())
            for access in Access.anywhere(queue)
            if self._limits.usersets.admits(job, access)
        }
        routes, hosts = layout.asked_routes(job.queues, queue_keys)
        environments = [
            name
            for name, each in layout.environments.items()
            if fnmatchcase(name, job.parallel_environment) and self._limits.usersets.admits(job, Access.at(each))
        ]
        environment = next(iter(environments), "")
        rule = layout.environments[environment]["allocation_rule"] if environment else "$pe_slots"
        ends = [f"/{name}" for name in environments if layout.environments[name]["allocation_rule"] == rule]
        ways = frozenset(route + end for route in routes for end in (ends if job.parallel_environment else [""]))

        wants = [Want(_ROUTES, "any", ways), Want(_FORCED, "within", frozenset(job.requests))]
        if hosts:
            wants.append(Want(HOSTNAME, "like", tuple(hosts)))
        wants += [want for each, text in asked.values() for want in self._wants(each, text)]
        per_slot, once = (
            {name: amount for name, amount in part.items() if name in (*asked, "slots") or name not in job.requests}
            for part in usage(job, self.table)
        )
        each_host = _slots_per_host(rule, job.slots)
        uses, count = {name: amount * each_host for name, amount in per_slot.items()}, math.ceil(job.slots / each_host)
        parts = [(1, {**uses, **once}), (count - 1, uses)] if once else [(count, uses)]
        chunks = tuple(Chunk(count, tuple(sorted(own.items())), tuple(wants)) for count, own in parts if count)
        exclusive = any(each.relop == "EXCL" and understood(text, "BOOL") is True for each, text in asked.values())
        shape = Shape(chunks, rule.isdecimal(), exclusive, FABRIC if self._needs_placement_group(environment) else "")
        quotas = [*self._limits.quota_limits(job, environment, ways)]
        return shape, environment, quotas, "" if ways else "no queue or parallel environment admits it"

    def _wants(self, each: Complex, text: str) -> Iterator[Want]:
        value, queue = understood(text, each.type), next(iter(self.layout.cell.queues.values()), {})
        if each.name == "hostname":
            yield Want(HOSTNAME, "like", tuple(map(short, text.split("|"))))
        elif (
            each.consumable != "NO" or each.name in (*queue, *self._limited_elsewhere) or _REPORTED.fullmatch(each.name)
        ):
            return
        elif isinstance(value, str):
            # An expression with ! or & is left to Grid Engine.
            yield Want(each.name, "like", ("*",) if re.search("[!&(]", text) else tuple(text.split("|")))
        else:
            yield Want(each.name, _FROM_THE_HOST.get(each.relop, each.relop), value)


def _configured_groups(configuration: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(group_names(configuration.get("gridengine_hostgroups") or "")))


def _slots_per_host(allocation_rule: str, slots: int) -> int:
    if allocation_rule.isdecimal() and int(allocation_rule):
        return int(allocation_rule)
    return slots if allocation_rule == "$pe_slots" else 1


def _queue_allows(queue: Mapping[str, str], each: Complex, text: str) -> bool:
    """Whether the queue's own limits, such as h_rt, and its fixed complex values allow this request."""
    own = queue.get(each.name) or assignments(setting_at(queue["complex_values"], ())).get(each.name)
    if own is None or "[" in own or each.relop == "EXCL":
        return True
    has, wanted = understood(own, each.type), understood(text, each.type)
    if isinstance(wanted, str):
        return any(fnmatchcase(own, pattern) for pattern in text.split("|"))
    return own == "INFINITY" or Want("", _FROM_THE_HOST.get(each.relop, each.relop), wanted).holds({"": has})

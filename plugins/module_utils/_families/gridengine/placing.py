"""Where a job could run under one set of queues and parallel environments, and what a change would do to jobs.

Grid Engine cannot be asked about settings that are not in force, and leaves a job waiting for ever without a word.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from ..._core.errors import some_of
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.complexes import ComplexTable, understood
from ..._drivers.gridengine.replies import Job, assignments, listed
from ..._host.names import short
from .access import Access, Usersets
from .attributes import attribute_of, flattened, override_key, place_of, values_of
from .stranding import Instance, asked_for

# The request is on the left.
_RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt, "!=": operator.ne}
# A job that runs was started under these, and its tasks are ended under them.
_FIXED_WHILE_RUNNING = ("control_slaves", "job_is_first_task")


@dataclass(frozen=True)
class Setup:
    cell: Cell
    environments: Mapping[str, Mapping[str, str]]

    @cached_property
    def queues(self) -> dict[str, dict[str, str]]:
        return {name: flattened(each) for name, each in self.cell.queues.items()}

    @cached_property
    def members(self) -> set[Instance]:
        """Each queue's hosts and host groups. A group stands for the hosts that may yet come."""
        return {
            (name, short(member))
            for name, queue in self.cell.queues.items()
            for member in self.cell.reached_from(listed(queue["hostlist"]))
        }

    @cached_property
    def groups_of(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for group in self.cell.groups:
            for member in self.cell.reached_from([group]):
                found.setdefault(short(member), []).append(group)
        return found

    @cached_property
    def slots(self) -> dict[Instance, int]:
        return {(each.queue, short(each.host)): each.slots for each in self.cell.instances}

    @cached_property
    def most_slots(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for (_queue, host), slots in self.slots.items():
            found[host] = max(slots, found.get(host, 0))
        return found

    @cached_property
    def host_values(self) -> dict[str, dict[str, str]]:
        return {short(name): assignments(each["complex_values"]) for name, each in self.cell.hosts.items()}

    def room(self, instance: Instance) -> float:
        """In a queue that is new to a host, the join gives it the slots that it has elsewhere."""
        member = instance[1]
        return math.inf if member.startswith("@") else self.slots.get(instance, self.most_slots.get(member, 0))

    def shared_slots(self, host: str) -> float:
        """The most that all of a host's queues can have together."""
        return float(self.host_values.get(host, {}).get("slots", math.inf))

    def setting(self, instance: Instance, attribute: str) -> str | None:
        queue, member = self.queues[instance[0]], instance[1]
        keys = [override_key(attribute, place) for place in (member, *self.groups_of.get(member, ()))]
        return next((queue[key] for key in (*keys, attribute) if key in queue), None)

    def ambiguous(self) -> set[tuple[str, str, str]]:
        """Each queue, attribute and host with the overrides of two groups. Such an instance takes no job."""
        by_group = {
            name: {attribute_of(key) for key in queue if place_of(key).startswith("@")}
            for name, queue in self.queues.items()
        }
        return {
            (name, attribute, host)
            for name, host in self.members
            for attribute in by_group[name]
            if not host.startswith("@")
            and override_key(attribute, host) not in self.queues[name]
            and sum(override_key(attribute, group) in self.queues[name] for group in self.groups_of.get(host, ())) > 1
        }


class Judge:
    def __init__(self, before: Setup, after: Setup, table: ComplexTable, usersets: Usersets, everywhere: str) -> None:
        """`everywhere` are the complex values of the global host."""
        self._before, self._after, self._table, self._usersets = before, after, table, usersets
        self._of_hosts = {
            short(name): {*assignments(each["complex_values"]), *assignments(each.get("load_values", ""))}
            for name, each in before.cell.hosts.items()
        }
        # A job that asks for one of these needs a queue or a host that has it.
        self._from_queues = {
            name
            for queue in before.queues.values()
            for key, text in queue.items()
            if attribute_of(key) == "complex_values"
            for name in values_of(text, table)
        } - assignments(everywhere).keys()
        self._requested = sorted({name for job in before.cell.jobs for name in job.requests})
        self._alike_before, self._alike_after = self._alike(before), self._alike(after)

    def refusals(self) -> Iterator[str]:
        jobs = self._before.cell.jobs
        yield from self._of_running([job for job in jobs if job.hosts])
        for name in self._before.environments.keys() - self._after.environments.keys():
            if users := [job.id for job in jobs if fnmatchcase(name, job.parallel_environment)]:
                yield (
                    f"Cannot delete the parallel environment {name}: job {some_of(users)} asks for it. "
                    "Run again when that has ended, or change its request with qalter."
                )
        unclear: dict[tuple[str, str], list[str]] = {}
        for queue, attribute, host in sorted(self._after.ambiguous() - self._before.ambiguous()):
            if self._after.room((queue, host)):
                unclear.setdefault((queue, attribute), []).append(host)
        for (queue, attribute), hosts in unclear.items():
            yield (
                f"{queue} would take no job on {fold(hosts)}, where {attribute} has overrides for two host groups. "
                "Drop one, or give the host its own."
            )
        if stranded := self.stranded():
            yield (
                f"Queued job {some_of(stranded)} could run nowhere with the new settings of queues and parallel "
                "environments. Let it run first, change it with qalter, or cancel it with qdel. If it is to use hosts "
                "that are new to a host group, add those in a run of their own."
            )

    def _of_running(self, jobs: list[Job]) -> Iterator[str]:
        leaving: dict[str, dict[str, None]] = {}
        for each in self._before.cell.instances:
            instance = (each.queue, short(each.host))
            is_deleted = each.queue not in self._after.queues
            if each.jobs and (is_deleted or (instance in self._before.members and instance not in self._after.members)):
                leaving.setdefault(each.queue, {}).update(dict.fromkeys(each.jobs))
        for queue, ids in leaving.items():
            what = f"take hosts out of {queue}" if queue in self._after.queues else f"delete the queue {queue}"
            yield f"Cannot {what}: job {some_of(ids)} runs there. Disable it with qmod -d, and wait for that."
        for name, new in self._after.environments.items():
            old = self._before.environments.get(name, new)
            keys = [key for key in _FIXED_WHILE_RUNNING if old[key].upper() != new[key].upper()]
            if keys and (users := [job.id for job in jobs if fnmatchcase(name, job.parallel_environment)]):
                yield (
                    f"Cannot change {' and '.join(keys)} of the parallel environment {name}: job {some_of(users)} "
                    "runs in it. Run again when that has ended."
                )

    def stranded(self) -> list[str]:
        verdicts: dict[str, bool] = {}
        found = []
        for job in (job for job in self._before.cell.jobs if not job.hosts):
            shape = repr(replace(job, id="", name="", state="", tasks=1, submit_time=None))
            if shape not in verdicts:
                verdicts[shape] = self._loses_its_place(job)
            if verdicts[shape]:
                found.append(job.id)
        return found

    def _loses_its_place(self, job: Job) -> bool:
        if self._fits(job, self._after, on_hosts=True):
            return False
        if self._fits(job, self._before, on_hosts=True):
            return True
        # A job that no host can run yet may be waiting for the autoscaler, or for hosts that are to join.
        return self._fits(job, self._before, on_hosts=False) and not self._fits(job, self._after, on_hosts=False)

    def _alike(self, setup: Setup) -> list[list[Instance]]:
        """The instances with slots, in sets that differ in nothing else, so that a large cell is judged quickly."""
        own = {place_of(key) for queue in setup.queues.values() for key in queue if attribute_of(key) != "slots"}
        found: dict[object, list[Instance]] = {}
        for queue, member in filter(setup.room, setup.members):
            values = frozenset(self._from_queues.intersection(self._of_hosts.get(member, ())))
            name = member if member in own or member.startswith("@") else ""
            amounts = [each.host_values.get(member, {}) for each in (self._before, setup)]
            asked = tuple(each.get(request) for each in amounts for request in self._requested)
            found.setdefault((queue, name, values, asked, *setup.groups_of.get(member, ())), []).append((queue, member))
        return list(found.values())

    def _fits(self, job: Job, setup: Setup, on_hosts: bool) -> bool:
        admitting = [
            alike
            for alike in (self._alike_before if setup is self._before else self._alike_after)
            if alike[0][1].startswith("@") != on_hosts and self._admits(job, setup, alike[0])
        ]
        usable = asked_for(setup.cell, job, {each for alike in admitting for each in alike})
        if not job.parallel_environment:
            return any("BATCH" in (setup.setting(each, "qtype") or "").upper() for each in usable)
        for name, environment in setup.environments.items():
            if fnmatchcase(name, job.parallel_environment) and self._usersets.admits(job, Access.at(environment)):
                rooms: dict[str, float] = {}
                offering = (alike for alike in admitting if name in listed(setup.setting(alike[0], "pe_list") or ""))
                for each in (each for alike in offering for each in alike if each in usable):
                    rooms[each[1]] = min(rooms.get(each[1], 0) + setup.room(each), setup.shared_slots(each[1]))
                if _can_allocate(job, environment, rooms.values()):
                    return True
        return False

    def _admits(self, job: Job, setup: Setup, instance: Instance) -> bool:
        lists = {key: setup.setting(instance, key) or "" for key in Access._fields}
        values = values_of(setup.setting(instance, "complex_values") or "", self._table)
        forced = {name for name in values if (each := self._table.find(name)) and each.requestable == "FORCED"}
        if not (forced <= job.requests.keys() and self._usersets.admits(job, Access.at(lists))):
            return False
        for name, text in job.requests.items():
            each, limit = self._table.find(name), setup.setting(instance, name)
            if not each or name == "slots":
                continue
            if name in values or limit is not None:
                has = values[name] if name in values else understood(limit or "", each.type)
                if not _satisfies(understood(text, each.type), each.relop, has):
                    return False
            elif name in self._from_queues and name not in self._of_hosts.get(instance[1], ()):
                return False
        return self._host_admits(job, setup, instance[1])

    def _host_admits(self, job: Job, setup: Setup, host: str) -> bool:
        had, has = (each.host_values.get(host, {}) for each in (self._before, setup))
        for name, text in job.requests.items():
            if not (each := self._table.find(name)):
                continue
            if name in has:
                if not _satisfies(understood(text, each.type), each.relop, understood(has[name], each.type)):
                    return False
            elif name in had and name not in self._from_queues:
                return False
        return setup.shared_slots(host) > 0


def _satisfies(wanted: Any, relation: str, has: Any) -> bool:
    wanted, has = (math.inf if str(each).upper() == "INFINITY" else each for each in (wanted, has))
    if isinstance(wanted, (int, float)) and isinstance(has, (int, float)):
        return relation == "EXCL" or bool(_RELATIONS.get(relation, operator.eq)(wanted, has))
    # An expression with ! or & is left to Grid Engine.
    if relation != "==" or set(str(wanted)) & set("!&("):
        return True
    return any(fnmatchcase(str(has).lower(), pattern) for pattern in str(wanted).lower().split("|"))


def _can_allocate(job: Job, environment: Mapping[str, str], rooms: Collection[float]) -> bool:
    """`rooms` are the slots of each host."""
    rule, needed = environment["allocation_rule"], job.slots
    if rule.isdecimal() and (step := int(rule)):
        needed += -needed % step
        tops = [part.rpartition("-")[2] for part in listed(job.parallel_range)] or [str(job.slots)]
        if all(top.isdecimal() and int(top) < needed for top in tops):
            return False
        rooms = [room if math.isinf(room) else step for room in rooms if room >= step]
    most = max(rooms, default=0) if rule == "$pe_slots" else sum(rooms)
    return needed <= min(most, int(environment["slots"]))

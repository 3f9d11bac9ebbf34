"""The changes to the server's and the queues' attributes that would end a job, or leave one unable to start."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..._core.errors import some_of
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.pbs.attributes import entries, is_true
from ..._drivers.pbs.replies import Job, Vnode
from ..._drivers.pbs.values import Resource
from ..autoscale.pbs_limits import RunLimits

# What a job must pass to enter a queue. PBS deletes a routed job that all of its destinations turn down.
_ENTRY_RULES = ("resources_max.", "resources_min.", "acl_user", "acl_group", "acl_host", "max_array_size", "queue_type")
_EXPRESS_PRIORITY = "150"


@dataclass(frozen=True)
class Objects:
    server: Mapping[str, str]
    queues: Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class JobHazards:
    before: Objects
    after: Objects
    schedulers: Mapping[str, Mapping[str, str]]
    resources: Mapping[str, Resource]
    jobs: Sequence[Job]
    vnodes: Sequence[Vnode]

    def refusals(self) -> list[str]:
        return [
            *self._queues_in_use(),
            *self._stopped(),
            *self._over_limits(),
            *self._unroutable(),
            *self._preempted(),
            *self._regrouped(),
        ]

    @property
    def _waiting(self) -> list[Job]:
        return [job for job in self.jobs if job.state in ("Q", "H", "W", "T", "S", "U") and not job.is_array]

    def _queues_in_use(self) -> Iterator[str]:
        for name, old in self.before.queues.items():
            new = self.after.queues.get(name)
            changed = _changed(old, new or {}, ("queue_type", "partition"))
            if new is not None and not changed:
                continue
            what = f"The queue {name} cannot " + ("be deleted" if new is None else f"get another {changed[0]}")
            if jobs := [job for job in self.jobs if job.queue == name and job.state not in ("F", "X", "M")]:
                yield f"{what}: it holds job {_ids(jobs)}. Set enabled: false and let it empty, or use qmove."
            elif nodes := [each.name for each in self.vnodes if each.queue == name]:
                yield f"{what}: {fold(nodes)} belongs to it. Change pbs_queue there first, in a run of its own."

    def _stopped(self) -> Iterator[str]:
        if _goes_off(self.before.server, self.after.server, "scheduling") and self._waiting:
            yield (
                f"With scheduling off, job {_ids(self._waiting)} could not start. "
                "If that is meant, run `qmgr -c 'set server scheduling=false'` first."
            )
        for name, new in self.after.queues.items():
            if _goes_off(self.before.queues.get(name, {}), new, "started") and (jobs := self._waiting_in(name)):
                yield (
                    f"With the queue {name} not started, job {_ids(jobs)} could not start. "
                    f"If that is meant, run `qstop {name}` first."
                )

    def _over_limits(self) -> Iterator[str]:
        old, new = (
            RunLimits({"Server": {"": each.server}, "Queue": each.queues}, [], self.resources)
            for each in (self.before, self.after)
        )
        over: dict[str, list[Job]] = {}
        for job in self._waiting:
            passed = [limit.name for limit in new.of(job) if limit.cost > limit.room]
            if passed and not any(limit.cost > limit.room for limit in old.of(job)):
                over.setdefault(passed[0], []).append(job)
        for limit, jobs in over.items():
            yield f"Job {_ids(jobs)} alone is over {limit}, and could never start. Let it run first, or use qalter."

    def _unroutable(self) -> Iterator[str]:
        for name, new in self.after.queues.items():
            old = self.before.queues.get(name, {})
            if old.get("queue_type") != "Route" or not (jobs := self._waiting_in(name)):
                continue
            destinations = entries(old.get("route_destinations"))
            causes = _changed(old, new, ("route_lifetime",)) if "route_lifetime" in new else []
            if not set(destinations) <= set(entries(new.get("route_destinations"))):
                causes.append("route_destinations")
            causes += [
                f"the server's {key}" for key in _changed(self.before.server, self.after.server, _ENTRY_RULES[:1])
            ]
            for each in self._reached_from(name):
                rules = _changed(self.before.queues[each], self.after.queues.get(each, {}), _ENTRY_RULES)
                causes += [f"{key} of {each}" for key in rules]
            if causes:
                yield (
                    f"Job {_ids(jobs)} waits in the routing queue {name}, and with another {some_of(causes, 3)} PBS "
                    "may find no queue for it, and delete it. Wait until it is routed, or use qmove."
                )

    def _reached_from(self, name: str) -> list[str]:
        reached = [name]
        for each in reached:
            onward = (one.partition("@")[0] for one in entries(self.before.queues[each].get("route_destinations")))
            reached += [one for one in dict.fromkeys(onward) if one in self.before.queues and one not in reached]
        return reached[1:]

    def _preempted(self) -> Iterator[str]:
        """A job of an express queue suspends or requeues those of the others, and one over a soft limit gives way."""
        running = [job for job in self.jobs if job.state == "R"]
        queued = [job for job in self.jobs if job.state == "Q"]
        for scheduler in self.schedulers.values():
            levels = scheduler.get("preempt_prio", "express_queue")
            least = int(scheduler.get("preempt_queue_prio", _EXPRESS_PRIORITY))
            was, now = (
                {name for name, queue in each.queues.items() if int(queue.get("Priority", 0)) >= least}
                for each in (self.before, self.after)
            )
            express = {job.queue for job in queued} & now if "express_queue" in levels else set()
            victims = [job for job in running if job.queue not in now and (express - was or job.queue in was)]
            if express and victims:
                yield (
                    f"A Priority of {least} or more makes an express queue, so the jobs that wait in "
                    f"{some_of(sorted(express))} could preempt job {_ids(victims)}. Run again when none waits there."
                )
                return
            if "softlimits" in levels and queued and running and (soft := self._new_soft_limits()):
                yield f"With another {some_of(soft, 3)}, job {_ids(running)} may be preempted. Run it when none waits."
                return

    def _new_soft_limits(self) -> list[str]:
        pairs = [(self.before.server, self.after.server)]
        pairs += [(old, self.after.queues.get(name, {})) for name, old in self.before.queues.items()]
        return [key for old, new in pairs for key in new if "_soft" in key and old.get(key) != new[key]]

    def _regrouped(self) -> Iterator[str]:
        if not any(is_true(each.get("do_not_span_psets")) for each in self.schedulers.values()):
            return
        wide = [job for job in self._waiting if sum(count for count, needs in job.chunks) > 1]
        if jobs := [job for job in wide if _group_keys(self.after, job) not in (set(), _group_keys(self.before, job))]:
            yield (
                f"With another node_group_key, job {_ids(jobs)} may fit no placement set, and may not span them. "
                "Let it run first."
            )

    def _waiting_in(self, queue: str) -> list[Job]:
        return [job for job in self._waiting if job.queue == queue]


def _group_keys(objects: Objects, job: Job) -> set[str]:
    own = objects.queues.get(job.queue, {}).get("node_group_key") or objects.server.get("node_group_key")
    return set(entries(own)) if is_true(objects.server.get("node_group_enable")) else set()


def _changed(old: Mapping[str, str], new: Mapping[str, str], prefixes: tuple[str, ...]) -> list[str]:
    return [key for key in {**old, **new} if key.startswith(prefixes) and old.get(key) != new.get(key)]


def _goes_off(old: Mapping[str, str], new: Mapping[str, str], key: str) -> bool:
    return is_true(old.get(key)) and not is_true(new.get(key))


def _ids(jobs: Iterable[Job]) -> str:
    return some_of(job.id for job in jobs)

"""PBS's nodes as room for jobs, and its queue as requests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from ..._core.errors import some_of
from ..._core.files import read_text
from ..._drivers.cyclecloud.replies import Bucket, NodeArray
from ..._drivers.cyclecloud.replies import Node as Vm
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.replies import Job, Vnode, parse_chunks
from ..._drivers.pbs.values import Resource, understood
from ..._engine.joining.admission import NODE_ID, Admission
from ..._engine.joining.removals import Removals
from ..._engine.lifecycle import Scheduler
from ..._host.names import short
from ..pbs.nodes import PbsNodes, standing
from ..pbs.server import GROUP_ID, scheduled_resources
from .batch import Admitted, Entry, Queue, within_limits
from .buckets import Buckets
from .model import FABRIC, HOSTNAME, Chunk, Machine, Offer, Request, Shape, Want, amounts, as_text
from .pbs_limits import RunLimits
from .settings import Settings

_QUEUE, _UNGROUPED, _NO_GROUP = "@queue", "ungrouped", "_none_"
_WAITS = {"H": "it is held, or waits for another job", "W": "its start time has not come"}
# Its MoM reports these, and they are the same on any Linux VM.
_REPORTED = {"arch": "linux"}


class PbsBatch:
    name = "pbs"

    def __init__(self, pbs: Pbs, settings: Settings, removals: Removals, admission: Admission) -> None:
        self._pbs, self._settings, self._removals, self._admission = pbs, settings, removals, admission
        self._resources: dict[str, Resource] = {}
        self._scheduled: set[str] = set()

    def read(self) -> Queue:
        # Jobs first: one that starts in between then counts twice for a cycle, and its node is never seen as idle.
        jobs, unreadable = self._pbs.jobs()
        vnodes = self._pbs.vnodes()
        asked = {name for chunks in {job.select: job.chunks for job in jobs}.values() for c in chunks for name in c[1]}
        listing, self._resources = self._pbs.settings(sorted(filter(str.isidentifier, asked)))
        sched_config = read_text(self._pbs.installation.home / "sched_priv/sched_config")
        self._scheduled = set(scheduled_resources(sched_config) if sched_config else self._resources)
        by_host: dict[str, list[Vnode]] = {}
        for vnode in vnodes:
            by_host.setdefault(short(vnode.host), []).append(vnode)
        entries = [self._entry(name, own) for name, own in by_host.items() if not self._settings.ignores(name)]
        limits = RunLimits(listing, jobs, self._resources)
        running = ([*limits.of(job)] for job in jobs if job.state in ("R", "E") and not job.is_array)
        warnings = []
        if unreadable:
            warnings.append(f"What qstat prints for job {some_of(unreadable)} cannot be read. It starts no node.")
        requests = within_limits(self._requests(jobs, listing, {vnode.queue for vnode in vnodes}, limits), running)
        # The end of a job starts a scheduling cycle, but a node whose MoM has just answered does not.
        has_free_node = any(each.node.state == "online" and not (each.node.fault or each.node.jobs) for each in entries)
        is_overlooked = has_free_node and not all(request.blocked for request in requests)
        return Queue(
            [entry for entry in entries if entry.node_id or not self._settings.get("pbspro", "ignore_onprem")],
            requests,
            {each.get("node_id", "") for each in self._removals.read().values()},
            warnings,
            wake=self._pbs.start_scheduling_cycle if is_overlooked else None,
        )

    def offers(self, buckets: Buckets, array: NodeArray, bucket: Bucket) -> Iterator[Offer]:
        for group in ("", *buckets.placement_groups(array, bucket)):
            yield self.completed(buckets.offer(array, bucket, group), None)

    def completed(self, offer: Offer, vm: Vm | None) -> Offer:
        ours = {"ncpus": offer.values["node.vcpu_count"], "mem": offer.values["node.memory"], **_REPORTED}
        values = {**ours, _UNGROUPED: not offer.placement_group, **offer.values}
        values[GROUP_ID] = offer.placement_group or _NO_GROUP
        typed = {name: self._typed(name, as_text(value)) for name, value in values.items() if name in self._resources}
        return replace(offer, values={**values, **typed})

    def join_settings(self, offer: Offer) -> dict[str, Any]:
        left_out = {"host", "vnode", *_REPORTED, *self._settings.get("pbspro", "read_only_resources", default=[])}
        known = {name: value for name, value in offer.values.items() if name in self._resources.keys() - left_out}
        return {"resources": {name: as_text(value) for name, value in known.items()}}

    def nodes(self, settings_of: Callable[[str], dict[str, Any]], state: str) -> Scheduler:
        return PbsNodes(self._pbs, settings_of, self._admission, self._removals, state)

    def other_autoscalers(self) -> list[str]:
        hooks = [name for name in self._pbs.enabled_hooks() if "autoscale" in name]
        return [f"PBS's hook {name} (qmgr -c 'set hook {name} enabled=false')" for name in hooks]

    def _entry(self, name: str, vnodes: list[Vnode]) -> Entry:
        vnodes.sort(key=lambda vnode: short(vnode.name) != name)
        own, node = vnodes[0], standing(name, vnodes)
        values = {key: self._typed(key, text) for key, text in own.available.items()}
        free: Counter[str] = Counter()
        for vnode in vnodes:
            free.update(amounts({key: self._typed(key, text) for key, text in vnode.available.items()}))
            free.subtract(amounts({key: self._typed(key, text) for key, text in vnode.assigned.items()}))
        group = values.get(GROUP_ID, "" if NODE_ID in values else "on premises")
        values |= {HOSTNAME: name, _QUEUE: own.queue} | ({} if NODE_ID in values else {FABRIC: group})
        closed = any("exclusive" in state for vnode in vnodes for state in vnode.states)
        machine = Machine(name, values, {} if closed else dict(free), empty=not node.jobs)
        return Entry(node, own.available.get(NODE_ID, ""), machine)

    def _requests(
        self, jobs: list[Job], listing: Mapping[str, Any], queues_with_nodes: set[str], limits: RunLimits
    ) -> Iterator[Admitted]:
        shape_of = cache(self._shape)
        ignored = self._settings.get("pbspro", "ignore_queues", default=[])
        closed = {
            name: f"its queue {name} is {'ignored' if name in ignored else 'not started, or only routes'}"
            for name, queue in listing["Queue"].items()
            if name in ignored or queue.get("started", "").lower() != "true" or queue.get("queue_type") == "Route"
        }
        for job in jobs:
            if job.state in ("Q", "H", "W") and not job.is_array:
                place, ungrouped = job.resources.get("place", ""), job.resources.get(_UNGROUPED, "")
                shape = shape_of(job.select, place, ungrouped, job.queue if job.queue in queues_with_nodes else "")
                blocked = _WAITS.get(job.state) or closed.get(job.queue, "")
                yield Request(job.id, shape, 1, blocked), [*limits.of(job)]

    def _shape(self, select: str, place: str, ungrouped: str, queue: str) -> Shape:
        words, chunks = place.lower().split(":"), parse_chunks(select) or ((1, {"ncpus": "1"}),)
        group = next((word[6:] for word in place.split(":") if word.lower().startswith("group=")), "")
        # The chunk's word wins over the queue's default.
        ungrouped = next((needs[_UNGROUPED] for count, needs in chunks if _UNGROUPED in needs), ungrouped)
        if group == GROUP_ID or (not group and understood(ungrouped, "boolean") is False):
            group = FABRIC
        parts = [self._chunk(count, needs, queue) for count, needs in chunks if count]
        if "pack" in words or group in ("host", "vnode"):
            total: Counter[str] = Counter()
            for part in parts:
                total.update({name: amount * part.copies for name, amount in part.uses})
            parts = [Chunk(1, tuple(sorted(total.items())), tuple({w: 0 for part in parts for w in part.wants}))]
        scatter, exclusive = "scatter" in words or "vscatter" in words, "excl" in words or "exclhost" in words
        return Shape(tuple(parts or [Chunk(1, ())]), scatter, exclusive, "" if group in ("host", "vnode") else group)

    def _chunk(self, count: int, needs: Mapping[str, str], queue: str) -> Chunk:
        uses, wants = [], [Want(_QUEUE, "==", queue)]
        for name, text in sorted(needs.items()):
            value, resource = self._typed(name, text), self._resources.get(name, Resource("string"))
            if name in ("host", "vnode"):
                wants.append(Want(HOSTNAME, "==", short(text.partition("[")[0])))
            elif name not in self._scheduled:
                continue
            elif isinstance(value, bool):
                wants.append(Want(name, "==", value))
            elif isinstance(value, (str, tuple)):
                wants.append(Want(name, "any", frozenset([value] if isinstance(value, str) else value)))
            elif value and set(resource.flag) & set("nf"):
                uses.append((name, value))
            elif value:
                wants.append(Want(name, ">=", value))
        return Chunk(count, tuple(uses), tuple(wants))

    def _typed(self, name: str, text: str) -> Any:
        value = understood(text, self._resources[name].type) if name in self._resources else text
        return tuple(value) if isinstance(value, list) else value

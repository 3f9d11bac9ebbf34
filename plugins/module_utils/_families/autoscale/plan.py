"""What to do about each node of PBS or Grid Engine, and why. Nothing here touches the outside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace

from ..._core.errors import some_of
from ..._core.records import dataclass
from ..._drivers.cyclecloud.replies import Node as Vm
from ..._engine.lifecycle import MARK, Hold
from ..._host.names import short
from .batch import Batch, Entry, Queue
from .buckets import Buckets
from .demand import Demand, calculate
from .memory import Memory, Timers
from .model import HOSTNAME, Machine, Offer, amounts
from .settings import Settings

OUR_DRAIN = f"{MARK}autoscale: "
# The drain of `muster scale suspend`, `restart` or `reimage`. A cycle lifts it only once the VM is gone.
ORDERED_DRAIN = f"{MARK}scale "
# PBS marks every node down for a moment when one is added.
_SILENT_SECONDS = 120
# Longer than PBS's node_fail_requeue and Grid Engine's max_unheard, so that the scheduler deals with the jobs first.
_LOST_JOB_SECONDS = 900


@dataclass(frozen=True)
class Action:
    kind: str  # create, start, join, resume, drain, remove (from the scheduler), end_jobs or delete (the VM)
    name: str
    reason: str
    vm: Vm | None = None
    offer: Offer | None = None

    @property
    def nodearray(self) -> str:
        source = self.offer or self.vm
        return source.nodearray if source else ""


@dataclass(eq=False)
class NodePair:
    """A VM and the scheduler's entry for it. Either may be missing."""

    vm: Vm | None = None
    entry: Entry | None = None
    offer: Offer | None = None  # only for a VM that we manage
    machine: Machine | None = None  # only if it counts as room for jobs
    note: str = ""

    @property
    def node_id(self) -> str:
        if self.vm:
            return self.vm.id
        return self.entry.node_id if self.entry else ""

    @property
    def jobs(self) -> tuple[str, ...]:
        return self.entry.node.jobs if self.entry else ()


@dataclass
class Plan:
    pairs: list[NodePair]
    offers: list[Offer]
    demand: Demand = field(default_factory=Demand)
    actions: list[Action] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Planner:
    """Plans one cycle. It brings `memory` up to `now`. Whether that is saved is the caller's choice."""

    def __init__(self, batch: Batch, buckets: Buckets, settings: Settings, memory: Memory, now: float) -> None:
        self._batch, self._buckets, self._settings, self._memory, self._now = batch, buckets, settings, memory, now
        self._actions: list[Action] = []

    def plan(self, queue: Queue, vms: Sequence[Vm]) -> Plan:
        for vm in vms:
            timers = self._memory.vms.get(vm.id)
            is_news = not (vm.keep_alive or (timers and (timers.heard or timers.leaving)))
            if vm.lacks_capacity and vm.heading == "Started" and vm.nodearray in self._buckets.arrays and is_news:
                self._buckets.pause(self._buckets.key_of(vm), self._memory, self._now)
        pairs = self._pairs(queue.entries, vms)
        for pair in pairs:
            self._update_timers(pair, queue)
            pair.machine = self._capacity(pair, queue)
        ids = {pair.node_id for pair in pairs}
        self._memory.vms = {key: timers for key, timers in self._memory.vms.items() if key in ids}
        offers = [offer for each in self._buckets for offer in self._batch.offers(self._buckets, *each)]
        # Nodes that are up come first, so that of two that fit equally it is they that are kept.
        ranked = sorted(pairs, key=lambda pair: not pair.entry)
        demand = calculate(queue.requests, [pair.machine for pair in ranked if pair.machine], offers)
        taken = {short(entry.node.name) for entry in queue.entries}
        for pair in pairs:
            self._decide(pair, queue, taken)
        for machine in demand.new:
            self._act(
                "create", machine.dormant.label if machine.dormant else "", _reason_for(machine), offer=machine.dormant
            )
        return Plan(pairs, offers, demand, self._actions, self._stall_warnings(pairs))

    def _pairs(self, entries: Sequence[Entry], vms: Sequence[Vm]) -> list[NodePair]:
        by_id = {entry.node_id: entry for entry in entries if entry.node_id}
        # PBS's join writes the id last.
        unclaimed = {short(entry.node.name): entry for entry in entries if not entry.node_id}
        pairs = []
        for vm in vms:
            entry = by_id.pop(vm.id, None) or (vm.heading == "Started" and unclaimed.pop(short(vm.hostname), None))
            array, bucket = self._buckets.arrays.get(vm.nodearray), self._buckets.bucket_of(vm)
            pairs.append(pair := NodePair(vm, entry or None))
            if array and vm.id and (bucket := bucket or next(iter(array.buckets), None)):
                own = self._buckets.offer(array, bucket, vm.placement_group, vm, self._timers(pair), self._now)
                pair.offer = self._batch.completed(own, vm)
        paired = {id(pair.entry) for pair in pairs}
        return pairs + [NodePair(entry=entry) for entry in entries if id(entry) not in paired]

    def _timers(self, pair: NodePair) -> Timers | None:
        return self._memory.vms.get(pair.node_id)

    def _update_timers(self, pair: NodePair, queue: Queue) -> None:
        vm, entry, now, timers = pair.vm, pair.entry, self._now, self._timers(pair)
        if vm and not pair.offer:
            self._memory.vms.pop(vm.id, None)
        elif vm and vm.heading == "Started":
            if not timers or timers.gone is not None or vm.id in queue.removed_ids:
                timers = self._memory.vms[vm.id] = Timers(now, now)
            if entry and not entry.node.fault and entry.node.hold is not Hold.JOIN:
                if not timers.heard:
                    timers.needed = now
                timers.heard = now
            if pair.jobs or vm.keep_alive:
                timers.needed, timers.leaving = now, ""
        elif entry and timers and timers.stranger and not entry.node.fault:
            del self._memory.vms[entry.node_id]
        elif entry and entry.node_id and (timers or vm or entry.node.fault):
            timers = self._memory.vms.setdefault(entry.node_id, Timers(now, now, stranger=not vm))
            self._note_gone(timers, is_heard=not entry.node.fault)
        elif vm:
            self._memory.vms.pop(vm.id, None)

    def _note_gone(self, timers: Timers, is_heard: bool) -> None:
        if timers.gone is None:
            timers.gone = self._now
        if is_heard:
            timers.heard = self._now

    def _capacity(self, pair: NodePair, queue: Queue) -> Machine | None:
        vm, entry, offer, timers = pair.vm, pair.entry, pair.offer, self._timers(pair)
        if not (vm and offer):
            usable = entry and not timers and entry.node.hold is Hold.NONE and not entry.node.fault
            return entry.machine if entry and usable else None
        unjoined = Machine(vm.name, {**offer.values, HOSTNAME: short(vm.hostname)}, amounts(offer.values))
        if vm.id in queue.removed_ids:
            return None
        if vm.heading != "Started":
            startable = vm.status == "Deallocated" == vm.heading and not (entry or vm.keep_alive)
            return replace(unjoined, dormant=offer) if startable else None
        if not timers or timers.leaving or self._why_never_up(vm, offer, timers):
            return None
        if entry and not (entry.node.hold in (Hold.NONE, Hold.JOIN) or entry.node.reason.startswith(OUR_DRAIN)):
            return None
        if not entry or timers.heard is None:
            return unjoined if not pair.jobs else None
        silent = self._now - timers.heard > _SILENT_SECONDS
        return None if silent else replace(entry.machine, values={**offer.values, **entry.machine.values})

    def _why_never_up(self, vm: Vm, offer: Offer, timers: Timers) -> str:
        """Why we no longer wait for a VM to boot, if so."""
        if timers.heard is not None:
            return ""
        if self._buckets.lacked_capacity(vm):
            return f"Azure lacked capacity for {offer.machine_type}"
        boot_timeout = self._settings.timeout("boot_timeout", offer.nodearray)
        return f"not up after {boot_timeout:g} s" if self._now - timers.started > boot_timeout else ""

    def _decide(self, pair: NodePair, queue: Queue, taken: set[str]) -> None:
        vm, entry, timers, machine = pair.vm, pair.entry, self._timers(pair), pair.machine
        if entry and timers and timers.gone is not None:
            self._decide_without_vm(pair, entry, timers)
        elif not (vm and pair.offer):
            pair.note = "not managed"
        elif vm.id in queue.removed_ids:
            pair.note = "was removed, and stays out until join_nodes or delete_nodes names it"
        elif timers:
            wanted = machine and machine.job_ids
            if wanted:
                timers.needed = self._now
            timers.reserved = (timers.reserved or self._now) if wanted and timers.heard and not pair.jobs else None
            self._decide_for_running_vm(pair, vm, pair.offer, timers, taken)
        elif machine and machine.job_ids:
            pair.note = self._act("start", vm.name, _reason_for(machine), vm, pair.offer)

    def _decide_without_vm(self, pair: NodePair, entry: Entry, timers: Timers) -> None:
        node, why = entry.node, "its VM is gone"
        lost = node.fault and self._now - max(timers.gone or 0, timers.heard or 0) > _LOST_JOB_SECONDS
        if timers.stranger and (node.jobs or not lost):
            pair.note = "is silent, and has an id that no VM of this cluster has"
            return
        if node.hold in (Hold.NONE, Hold.JOIN) or node.lapsed:
            self._act("drain", node.name, why)
        if not node.jobs:
            pair.note = self._act("remove", node.name, why)
        elif lost:
            pair.note = self._act("end_jobs", node.name, f"{why}, and job {some_of(node.jobs)} ended with it")
        else:
            pair.note = f"{why}, and the scheduler still has job {some_of(node.jobs)} there"

    def _decide_for_running_vm(self, pair: NodePair, vm: Vm, offer: Offer, timers: Timers, taken: set[str]) -> None:
        node = pair.entry and pair.entry.node
        ours = bool(node and node.reason.startswith(OUR_DRAIN))
        why = "" if vm.keep_alive or pair.jobs else timers.leaving or self._why_unwanted(vm, offer, timers)
        if node and not ours and node.hold in (Hold.OURS, Hold.FOREIGN):
            pair.note = f"is left alone, since someone drained it ({node.reason})"
        elif why and node and (not ours or node.lapsed):
            pair.note = self._act("drain", node.name, why, vm)
        elif why:
            timers.leaving = why
            if node:
                self._act("remove", node.name, why, vm)
            pair.note = self._act("delete", vm.name, why, vm)
        elif node and ours:
            pair.note = self._act("resume", node.name, "it is needed after all", vm, offer)
        elif node and node.hold is not Hold.JOIN:
            pair.note = "has KeepAlive" if vm.keep_alive else ""
        elif fault := self._settings.hostnames.fault(vm) or ("" if vm.private_ip else "has no address yet"):
            pair.note = f"is {vm.progress}, and {fault}"
        elif not node and short(vm.hostname) in taken:
            pair.note = "waits until the earlier node with its hostname is cleared"
        elif vm.status in ("Preparing", "Ready", "Started"):
            taken.add(short(vm.hostname))
            pair.note = self._act(
                "join", node.name if node else short(vm.hostname), f"{vm.name} is {vm.status}", vm, offer
            )
        else:
            pair.note = f"is {vm.progress}"

    def _why_unwanted(self, vm: Vm, offer: Offer, timers: Timers) -> str:
        if why := self._why_never_up(vm, offer, timers):
            return why
        limit = self._settings.timeout("idle_timeout", offer.nodearray)
        return f"idle for over {limit:g} s" if timers.heard is not None and self._now - timers.needed > limit else ""

    def _stall_warnings(self, pairs: Sequence[NodePair]) -> list[str]:
        """Warns of VMs that stand empty for a job which does not start.

        The scheduler may have a limit that we do not read. The wait is boot_timeout, so the job's other nodes have had
        the time to boot.
        """
        kept = [
            pair.machine
            for pair in pairs
            if pair.offer and pair.machine and (timers := self._timers(pair)) and timers.reserved
            if self._now - timers.reserved > self._settings.timeout("boot_timeout", pair.offer.nodearray)
        ]
        job_ids = some_of(dict.fromkeys(job_id for machine in kept for job_id in machine.job_ids), 5)
        words = (
            f"{some_of([machine.name for machine in kept])} has stood empty for over boot_timeout, kept for job "
            f"{job_ids}, which the scheduler does not start. See why with qstat, or hold the job to let the VM go."
        )
        return [words] if kept else []

    def _act(self, kind: str, name: str, reason: str, vm: Vm | None = None, offer: Offer | None = None) -> str:
        self._actions.append(Action(kind, name, reason, vm, offer))
        return f"{kind}: {reason}"


def _reason_for(machine: Machine) -> str:
    return f"for job {some_of(dict.fromkeys(machine.job_ids), 5)}"

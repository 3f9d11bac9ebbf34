"""What to do about each of Slurm's cloud nodes. Slurm decides which are needed, and this makes the VMs agree."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..._core.errors import some_of
from ..._drivers.cyclecloud.replies import Node as Vm
from ..._drivers.slurm.replies import Job, NodeStatus
from ..._engine.cloud.naming import is_autoscaled
from ..._engine.lifecycle import NOT_READY_REASON, Node
from ..._host.names import short
from .batch import Entry
from .buckets import Buckets
from .budget import Budget
from .memory import Memory, Timers
from .model import Machine, Offer, amounts
from .plan import ORDERED_DRAIN, OUR_DRAIN, Action, NodePair, Plan
from .settings import Settings
from .slurm_nodes import NodeRange, node_ranges, range_of_node

_AT_REST = ("Deallocated", "Terminated", "Off")
_GONE = "its VM is gone"
_TIMED_OUT = "ResumeTimeout reached"
# What slurmctld itself says of a VM that has gone since.
_OUTDATED_REASONS = (OUR_DRAIN, ORDERED_DRAIN, NOT_READY_REASON, "Not responding", "Node unexpectedly rebooted")


class SlurmPlanner:
    """Plans one cycle. It brings `memory` up to `now`. Whether that is saved is the caller's choice."""

    def __init__(self, buckets: Buckets, settings: Settings, memory: Memory, now: float) -> None:
        self._buckets, self._settings, self._memory, self._now = buckets, settings, memory, now
        self._budget, self._actions = Budget(), list[Action]()
        # By node array: the size that its placement group has, since a group has only one.
        self._size_of_group: dict[str, str] = {}
        self._waited_for: set[str] = set()  # partitions

    def plan(
        self, statuses: Sequence[NodeStatus], jobs: Sequence[Job], vms: Sequence[Vm], without_requeue: Collection[str]
    ) -> Plan:
        """`without_requeue` are the nodes of batch jobs that may not be requeued."""
        by_name, on_node = {vm.name.lower(): vm for vm in vms}, dict[str, list[str]]()
        for job in jobs:
            for name in job.nodes:
                on_node.setdefault(name, []).append(job.label)
            if job.state in ("PENDING", "CONFIGURING"):
                self._waited_for.update(job.partitions)
        self._note_vms(statuses, vms, {name.lower() for name in on_node})
        ranges, pairs, warnings = node_ranges(self._buckets), [], []
        for status in statuses:
            own, vm = range_of_node(status, ranges), by_name.get(status.name.lower())
            if not own or (vm and vm.nodearray != own.array.name):
                continue
            pair = self._plan_node(status, vm, own, on_node.get(status.name, ()), status.name in without_requeue)
            if vm or pair.note or pair.jobs:
                pairs.append(pair)
            if vm and status.dynamic:
                warnings += _unknown_size_warnings(status, own)
        known = {status.name.lower() for status in statuses}
        if lost := [
            vm.name for vm in vms if is_autoscaled(vm) and vm.heading == "Started" and vm.name.lower() not in known
        ]:
            warnings.append(
                f"Slurm has no node for the VM {some_of(lost)}, so nothing stops it. Do that in CycleCloud."
            )
        offers = [offer for each in ranges.values() for offer in (each.sizes if each.features else each.choices)]
        return Plan(pairs, offers, actions=self._actions, warnings=warnings)

    def _note_vms(self, statuses: Sequence[NodeStatus], vms: Sequence[Vm], busy: Collection[str]) -> None:
        """Keeps each VM's timers, and pauses the sizes that Azure lacks."""
        waking = {status.name.lower() for status in statuses if "POWERING_UP" in status.flags}
        earlier, self._memory.vms = self._memory.vms, {}
        for vm in (each for each in vms if each.nodearray in self._buckets.arrays):
            timers, is_waking = earlier.get(vm.id) or Timers(self._now, self._now), vm.name.lower() in waking
            if vm.heading == "Started" or (timers.lacked and vm.status not in _AT_REST):
                self._memory.vms[vm.id] = timers
            if vm.heading != "Started":
                continue
            has_failed = is_waking and self._buckets.lacked_capacity(vm)
            timers.lacked = self._buckets.key_of(vm) if has_failed and not vm.keep_alive else ""
            if vm.name.lower() in busy:
                timers.needed = self._now
            if vm.ready and not is_waking:
                timers.heard = self._now
            if vm.placement_group and not has_failed:
                self._size_of_group[vm.nodearray] = vm.machine_type.lower()
        # Its node gets no other VM until the failed one is gone, so the pause starts anew until then.
        for key in {timers.lacked for timers in (*earlier.values(), *self._memory.vms.values())} - {""}:
            self._buckets.pause(key, self._memory, self._now)

    def _plan_node(
        self, status: NodeStatus, vm: Vm | None, own: NodeRange, jobs: Sequence[str], without_requeue: bool
    ) -> NodePair:
        before, note, offer = len(self._actions), "", own.offer
        if "POWERING_UP" in status.flags:
            note = self._plan_powering_up(status, vm, own, jobs, without_requeue)
        elif {"POWERED_DOWN", "POWERING_DOWN"} & set(status.flags):
            self._plan_powered_down(status, vm, own, jobs)
        else:
            self._plan_powered_up(status, vm, jobs)
        if vm and (bucket := self._buckets.bucket_of(vm)):
            timers = self._memory.vms.get(vm.id)
            offer = self._buckets.offer(own.array, bucket, vm.placement_group, vm, timers, self._now)
        machine = Machine(status.name, offer.values, amounts(offer.values))
        machine.free["ncpus"] = status.cpus - status.allocated_cpus
        entry = Entry(Node(status.name, reason=status.reason, jobs=tuple(jobs)), vm.id if vm else "", machine)
        note = "; ".join(f"{each.kind}: {each.reason}" for each in self._actions[before:]) or note or status.reason
        return NodePair(vm, entry, offer, machine, note)

    def _plan_powering_up(
        self, status: NodeStatus, vm: Vm | None, own: NodeRange, jobs: Sequence[str], without_requeue: bool
    ) -> str:
        name, fault = status.name, ""
        if status.state == "DOWN":
            self._act("power_down", name, status.reason)
        elif vm and vm.heading == "Started" and self._buckets.lacked_capacity(vm):
            fault = vm.progress
            if not vm.keep_alive:
                self._act("delete", name, f"Azure lacked capacity for {vm.machine_type}", vm)
                # The job keeps its node, which gets a VM of the other size once this one is gone.
                fault = fault if self._choose(own, None, None)[0] is None else ""
        elif vm and vm.heading == "Started":
            # Any other failure of a boot may be retried by CycleCloud, until Slurm's own timeout.
            waits = self._settings.hostnames.fault(vm) or ("" if vm.private_ip else "has no address yet")
            if not waits and status.address != vm.private_ip:
                self._act("join", name, f"{short(vm.hostname)} is at {vm.private_ip}", vm)
            return f"is {vm.progress}" + (f", and {waits}" if waits else "")
        elif vm and vm.status not in _AT_REST:
            return "waits until its earlier VM has stopped"
        else:
            fault = self._ask_for_vm(name, vm, own, f"for job {', '.join(jobs)}" if jobs else "Slurm asks for it")
        if fault and not without_requeue:
            self._act("fail", name, fault)
        return f"{fault}. It is tried until ResumeTimeout, since its job cannot be requeued" if fault else ""

    def _ask_for_vm(self, name: str, vm: Vm | None, own: NodeRange, reason: str) -> str:
        """Gives the fault, if there is no VM to be had."""
        offer, fault = self._choose(own, vm, self._budget)
        if offer:
            self._budget.charge(offer.limits)
            if offer.placement_group:
                self._size_of_group[own.array.name] = offer.machine_type.lower()
            instead = "" if offer is own.offer else f", as a {offer.machine_type}"
            self._act("start" if vm else "create", name, reason + instead, vm, offer)
        return fault

    def _choose(self, own: NodeRange, vm: Vm | None, budget: Budget | None) -> tuple[Offer | None, str]:
        """The first size for a node that is to be had, or else what stands in the way of the first.

        A VM that is at rest keeps its size. Without a budget, no limit counts.
        """
        size = vm.machine_type.lower() if vm else self._size_of_group.get(own.array.name)
        choices = own.choices
        if size:
            choices = tuple(each for each in choices if each.machine_type.lower() == size) or choices[:1]
        faults = []
        for offer in choices:
            binding = budget.room(offer.limits, 1)[1] if budget and not offer.closed else None
            if not (offer.closed or binding):
                return offer, ""
            faults.append(f"no room in {binding.name}" if binding else offer.closed)
        return None, faults[0]

    def _plan_powered_down(self, status: NodeStatus, vm: Vm | None, own: NodeRange, jobs: Sequence[str]) -> None:
        name, live = status.name, vm and vm.heading == "Started"
        if status.address != name:
            self._act("reset", name, "its address may go to another VM")
        if vm and live and vm.keep_alive:
            if status.takes_jobs:
                self._act("drain", name, "powered down, and its VM has KeepAlive")
            return
        if status.reason.startswith(_TIMED_OUT):
            self._act("fail", name, f"not up in time: its VM was {vm.progress if vm else 'never made'}")
        if vm and live:
            self._act("delete", name, "Slurm has powered it down", vm)
        elif not vm or vm.status in _AT_REST:
            self._plan_without_vm(status, vm, own, jobs)

    def _plan_without_vm(self, status: NodeStatus, vm: Vm | None, own: NodeRange, jobs: Sequence[str]) -> None:
        """Lets Slurm pick the node only while it can have a VM, so that a job goes to one that can."""
        name, is_ours = status.name, not status.takes_jobs and status.reason.startswith(_OUTDATED_REASONS)
        if "CLOUD" not in status.flags and not (vm or jobs) and (status.takes_jobs or is_ours):
            self._act("remove", name, "it came with a VM that was started by hand, and is gone")
        elif status.takes_jobs and "POWERING_DOWN" in status.flags:
            self._act("resume", name, "its VM has stopped")
        elif status.takes_jobs and not jobs and (fault := self._shortage(status, vm, own)):
            # Unlike DOWN, this ends no job that Slurm has put there meanwhile.
            self._act("drain", name, fault)
        elif is_ours and name not in self._memory.pauses and not self._shortage(status, vm, own):
            self._act("resume", name, "it may be tried again")

    def _shortage(self, status: NodeStatus, vm: Vm | None, own: NodeRange) -> str:
        """Why the node could get no VM now. A limit that is reached counts only while a job waits."""
        is_wanted = not self._waited_for.isdisjoint(status.partitions)
        return self._choose(own, vm, Budget() if is_wanted else None)[1]

    def _plan_powered_up(self, status: NodeStatus, vm: Vm | None, jobs: Sequence[str]) -> None:
        """Plans for a node that Slurm has as up.

        A list of VMs may be wrong, so a node with a job is left until slurmctld itself has lost it.
        """
        name, ours = status.name, status.reason.startswith(OUR_DRAIN)
        if vm and vm.heading == "Started":
            if status.state == "DOWN" and ours:
                self._act("power_down", name, status.reason)
            elif ours and not status.takes_jobs:
                self._act("resume", name, "its VM is there")
            if vm.keep_alive:
                self._act("keep", name, "its VM has KeepAlive")
            elif name in self._memory.kept_alive:
                self._act("let_go", name, "its VM has no KeepAlive")
        elif status.takes_jobs:
            self._act("drain", name, _GONE)
        elif not jobs and status.reason.startswith(_OUTDATED_REASONS):
            self._act("fail", name, _GONE)

    def _act(self, kind: str, name: str, reason: str, vm: Vm | None = None, offer: Offer | None = None) -> None:
        self._actions.append(Action(kind, name, reason, vm, offer))


def _unknown_size_warnings(status: NodeStatus, own: NodeRange) -> list[str]:
    named = [feature for feature in status.features if feature.lower().startswith("standard_")]
    if not named or own.offer.machine_type.lower() in map(str.lower, named):
        return []
    return [f"{status.name} has the feature {named[0]}, which is no size of {own.array.name}. It gets the first size."]

"""What to do about each of Slurm's cloud nodes. Slurm decides which are needed, and this makes the VMs agree."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..._drivers.cyclecloud.replies import Node as Vm
from ..._drivers.slurm.replies import Job, NodeStatus
from ..._engine.lifecycle import Node
from ..._host.names import short
from .batch import Entry
from .buckets import Buckets
from .budget import Budget
from .memory import Memory
from .model import Machine, amounts
from .plan import ORDERED_DRAIN, OUR_DRAIN, Action, NodePair, Plan
from .settings import Settings
from .slurm_nodes import NodeRange, node_ranges, range_of

_GONE = "its VM is gone"
_TIMED_OUT = "ResumeTimeout reached"
# What slurmctld itself says of a VM that has gone since.
_OUTDATED_REASONS = (OUR_DRAIN, ORDERED_DRAIN, "Not responding", "Node unexpectedly rebooted")


class SlurmPlanner:
    def __init__(self, buckets: Buckets, settings: Settings, memory: Memory) -> None:
        self._ranges, self._settings, self._memory = node_ranges(buckets), settings, memory
        self._budget, self._actions = Budget(), list[Action]()

    def plan(
        self, statuses: Sequence[NodeStatus], jobs: Sequence[Job], vms: Sequence[Vm], without_requeue: Collection[str]
    ) -> Plan:
        """Plans one cycle. `without_requeue` are the nodes of batch jobs that may not be requeued."""
        by_name, on_node = {vm.name.lower(): vm for vm in vms}, dict[str, list[str]]()
        for job in jobs:
            for name in job.nodes:
                on_node.setdefault(name, []).append(job.label)
        pairs = []
        for status in statuses:
            own, vm = range_of(status.name, self._ranges), by_name.get(status.name)
            if not own or "CLOUD" not in status.flags or (vm and vm.nodearray != own.array.name):
                continue
            machine = Machine(status.name, own.offer.values, amounts(own.offer.values))
            machine.free["ncpus"] = status.cpus - status.allocated_cpus
            node = Node(status.name, reason=status.reason, jobs=tuple(on_node.get(status.name, ())))
            pair, before = (
                NodePair(vm, Entry(node, vm.id if vm else "", machine), own.offer, machine),
                len(self._actions),
            )
            if "POWERING_UP" in status.flags:
                pair.note = self._plan_powering_up(status, vm, own, node.jobs, status.name in without_requeue)
            elif {"POWERED_DOWN", "POWERING_DOWN"} & set(status.flags):
                self._plan_powered_down(status, vm)
            else:
                self._plan_powered_up(status, vm, node.jobs)
            pair.note = "; ".join(f"{a.kind}: {a.reason}" for a in self._actions[before:]) or pair.note or status.reason
            if vm or pair.note or node.jobs:
                pairs.append(pair)
        return Plan(pairs, [each.offer for each in self._ranges.values()], actions=self._actions)

    def _plan_powering_up(
        self, status: NodeStatus, vm: Vm | None, own: NodeRange, jobs: Sequence[str], without_requeue: bool
    ) -> str:
        name, offer, fault = status.name, own.offer, ""
        if status.state == "DOWN":
            self._act("power_down", name, status.reason)
        elif vm and vm.heading == "Started":
            waits = self._settings.hostnames.fault(vm) or ("" if vm.private_ip else "has no address yet")
            if not waits and status.address != vm.private_ip:
                self._act("join", name, f"{short(vm.hostname)} is at {vm.private_ip}", vm)
            # Any other failure of a boot may be retried by CycleCloud, until Slurm's own timeout.
            if not (vm.failed and offer.closed.startswith("Azure lacked")):
                return f"is {vm.progress}" + (f", and {waits}" if waits else "")
            fault = vm.progress
        elif vm and vm.status not in ("Deallocated", "Terminated", "Off"):
            return "waits until its earlier VM has stopped"
        elif binding := None if offer.closed else self._budget.grant(offer.limits)[1]:
            fault = f"no room in {binding.name}"
        elif not (fault := offer.closed):
            self._act(
                "start" if vm else "create",
                name,
                f"for job {', '.join(jobs)}" if jobs else "Slurm asks for it",
                vm,
                own,
            )
        if fault and not without_requeue:
            self._act("fail", name, fault)
        return f"{fault}. It is tried until ResumeTimeout, since its job cannot be requeued" if fault else ""

    def _plan_powered_down(self, status: NodeStatus, vm: Vm | None) -> None:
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
        elif vm and vm.status not in ("Deallocated", "Terminated", "Off"):
            return
        elif status.takes_jobs and "POWERING_DOWN" in status.flags:
            self._act("resume", name, "its VM has stopped")
        elif not status.takes_jobs and status.reason.startswith(_OUTDATED_REASONS) and name not in self._memory.pauses:
            self._act("resume", name, "it may be tried again")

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

    def _act(self, kind: str, name: str, reason: str, vm: Vm | None = None, own: NodeRange | None = None) -> None:
        self._actions.append(Action(kind, name, reason, vm, own.offer if own else None))

"""Restarting or reimaging VMs by hand. Each is drained first, and takes no job until it has booted again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ..._core.errors import MusterError, some_of
from ..._core.records import dataclass
from ..._drivers.cyclecloud.replies import Node as Vm
from ..._drivers.slurm.client import Slurm
from ..._engine.lifecycle import MARK, Hold, Node, Step
from .cycle import Scaler
from .orders import pair_name
from .plan import ORDERED_DRAIN, OUR_DRAIN, NodePair

# PBS marks every node down for a moment when one is added, which is no sign of a boot.
_SILENT_SECONDS = 10
_UNHEARD = ("Not responding", "Node unexpectedly rebooted")
_OWN_REASONS = (f"{ORDERED_DRAIN}restart", f"{ORDERED_DRAIN}reimage")


class Drainable(Protocol):
    def observe(self, names: Sequence[str]) -> list[Node]: ...

    def apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None: ...


class SlurmCloudNodes:
    """Slurm's nodes as far as a restart needs them. Unlike in the lifecycle, a drained node that is silent says so."""

    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self.started: dict[str, int | None] = {}

    def observe(self, names: Sequence[str]) -> list[Node]:
        # Nodes first: a job that starts between the two looks is then seen.
        statuses, jobs = {each.name: each for each in self._slurm.nodes()}, dict[str, list[str]]()
        for job in self._slurm.jobs():
            for name in job.nodes:
                jobs.setdefault(name, []).append(job.label)
        self.started = {name: each.slurmd_started for name, each in statuses.items()}
        found = []
        for name in names:
            if not (status := statuses.get(name)):
                found.append(Node(name, joined=False))
                continue
            held = Hold.OURS if status.reason.startswith(MARK) else Hold.FOREIGN
            only_unheard = status.reason.startswith(_UNHEARD) and not {"DRAIN", "FAIL"} & set(status.flags)
            hold = Hold.NONE if status.takes_jobs or only_unheard else held
            fault = "" if status.responding else "slurmctld does not hear from it"
            found.append(Node(name, hold=hold, reason=status.reason, jobs=tuple(jobs.get(name, ())), fault=fault))
        return found

    def apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        if step is Step.DRAIN:
            self._slurm.drain([node.name for node in nodes], reason)
        else:
            self._slurm.resume([node.name for node in nodes])


@dataclass
class _Awaited:
    vm: Vm
    daemon_started: int | None
    was_away: bool = False
    silent_since: float | None = None


class Reboot:
    """`verb` is restart or reimage. Call `begin` under the scaler's lock, and `finish` outside it."""

    def __init__(self, scaler: Scaler, nodes: Drainable, verb: str) -> None:
        self._scaler, self._nodes, self._verb = scaler, nodes, verb
        self._awaited: dict[str, _Awaited] = {}

    def begin(self, pairs: Sequence[NodePair]) -> list[str]:
        """Gives the VMs that CycleCloud has taken the order for."""
        faults, verb = self._scaler.faults, self._verb
        unjoined, joined = [], {}
        for pair in pairs:
            if not (pair.vm and pair.offer and pair.vm.heading == "Started"):
                faults.append(f"{pair_name(pair)} is no running VM of a managed node array, so it is left as it is.")
            elif pair.entry:
                joined[pair.entry.node.name] = pair.vm
            else:
                unjoined.append(pair.vm)
        empty = {node.name: joined[node.name] for node in self._drained(list(joined))}
        vms = [*unjoined, *empty.values()]
        refused = self._scaler.cloud.act(verb, vms) if vms else {}
        faults += [f"CycleCloud did not {verb} {name}: {words}." for name, words in refused.items()]
        self._awaited = {
            name: _Awaited(vm, self._started(name)) for name, vm in empty.items() if vm.name not in refused
        }
        self._release([name for name in empty if name not in self._awaited])
        return [vm.name for vm in vms if vm.name not in refused]

    def finish(self, timeout: float) -> list[str]:
        """Lifts the drain of each node that comes back in time, and gives those."""
        back, last_fault = list[str](), ""
        for _poll in self._scaler.clock.polls(timeout, longest_pause=3) if self._awaited else ():
            try:
                back += self._take_back()
                last_fault = ""
            except MusterError as fault:
                last_fault = f" The last look failed: {fault}"
            if not self._awaited:
                break
        lift = "`scontrol update State=RESUME`" if isinstance(self._nodes, SlurmCloudNodes) else "`muster scale online`"
        self._scaler.faults += [
            f"{each.vm.name} was not seen to boot again within {timeout:g} s, and stays drained. "
            f"See CycleCloud's log for it. {lift} lets it take jobs.{last_fault}"
            for each in self._awaited.values()
        ]
        return back

    def _take_back(self) -> list[str]:
        vms, done = {vm.id: vm for vm in self._scaler.cloud.nodes() if vm.heading == "Started"}, []
        for node in self._nodes.observe(list(self._awaited)):
            if not (vm := vms.get(self._awaited[node.name].vm.id)):
                self._scaler.faults.append(f"{self._awaited.pop(node.name).vm.name} was shut down meanwhile.")
            elif self._is_back(node, vm):
                done.append(node.name)
        self._release(done)
        return [self._awaited.pop(name).vm.name for name in done]

    def _drained(self, names: Sequence[str]) -> list[Node]:
        """The nodes that are empty and take no job. The cycle would lift a drain of its own, so that is replaced."""
        if not names:
            return []

        def is_open(node: Node) -> bool:
            return node.hold in (Hold.NONE, Hold.JOIN) or node.lapsed or node.reason.startswith(OUR_DRAIN)

        if due := [node for node in self._nodes.observe(names) if node.joined and is_open(node)]:
            with self._scaler.step():
                self._nodes.apply(Step.DRAIN, due, ORDERED_DRAIN + self._verb)
        empty = []
        for node in self._nodes.observe(names):
            if node.jobs:
                self._scaler.faults.append(
                    f"Cannot {self._verb} {node.name}: it has job {some_of(node.jobs)}. The node stays drained. "
                    "Run this again when it is empty."
                )
            elif node.joined and is_open(node):
                self._scaler.faults.append(f"Cannot {self._verb} {node.name}: it could not be drained.")
            else:
                empty.append(node)
        return empty

    def _is_back(self, node: Node, vm: Vm) -> bool:
        awaited, now = self._awaited[node.name], self._scaler.clock.monotonic()
        if isinstance(self._nodes, SlurmCloudNodes):
            awaited.was_away = self._started(node.name) not in (None, awaited.daemon_started)
        else:
            awaited.silent_since = (awaited.silent_since or now) if node.fault else None
            awaited.was_away |= not vm.ready or now - (awaited.silent_since or now) >= _SILENT_SECONDS
        return awaited.was_away and vm.ready and not node.fault

    def _started(self, name: str) -> int | None:
        return self._nodes.started.get(name) if isinstance(self._nodes, SlurmCloudNodes) else None

    def _release(self, names: Sequence[str]) -> None:
        """A drain that was there before, or was made meanwhile, stays."""
        if names and (ours := [node for node in self._nodes.observe(names) if node.reason in _OWN_REASONS]):
            with self._scaler.step():
                self._nodes.apply(Step.RELEASE, ours, "")

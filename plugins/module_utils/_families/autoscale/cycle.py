"""One cycle: read both sides, plan, and carry the plan out. It may die at any step, and the next one goes on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import locked, make_folder
from ..._core.records import dataclass
from ..._drivers.cyclecloud.client import CycleCloud, NodeSet
from ..._engine.lifecycle import Hold, Node, Step, Wanted, converge
from ..._host.names import short
from .batch import Batch, Queue
from .buckets import Buckets
from .memory import Memory
from .plan import OUR_DRAIN, Action, Plan, Planner
from .settings import Settings

_LOCK_SECONDS = 120
# By this the inventory plugin knows the VMs that come and go, and leaves them out.
AUTOSCALED = {"muster": {"autoscaled": True}}


def of_kind(actions: Sequence[Action], kind: str) -> list[Action]:
    return [action for action in actions if action.kind == kind]


@dataclass
class Scaler(ABC):
    """What every scheduler's cycle has: the cloud, the timers, the lock, and the faults that did not stop it."""

    settings: Settings
    cloud: CycleCloud
    clock: Clock
    memory_path: Path
    cron_jobs: Callable[[], list[str]]
    faults: list[str] = field(default_factory=list, init=False)
    warnings: list[str] = field(default_factory=list, init=False)
    memory: Memory = field(default_factory=Memory, init=False)
    # Why the last cycle did nothing, if this host stands by.
    standby: str = field(default="", init=False)

    @abstractmethod
    def look(self) -> Plan: ...

    @abstractmethod
    def carry_out(self, actions: Sequence[Action]) -> None: ...

    @abstractmethod
    def other_autoscalers(self) -> list[str]:
        """The other autoscalers that are enabled for this scheduler."""

    def who_scales_instead(self) -> str:
        """The other head whose turn it is, if any."""
        return ""

    def _stands_by(self) -> bool:
        other = self.who_scales_instead()
        self.standby = other and f"{other} is the active controller, so the cycles run there."
        return bool(other)

    def cycle(self, dry_run: bool) -> Plan:
        if self._stands_by():
            return Plan([], [])
        if dry_run:
            return self.look()
        with self.locked():
            if others := self.other_autoscalers():
                raise MusterError(
                    f"Another autoscaler is enabled: {'; '.join(others)}. Two would delete each other's nodes. "
                    "Switch it off, or set autoscale_mode: shadow."
                )
            plan = self.look()
            self.memory.save(self.memory_path)
            self.carry_out(plan.actions)
            self.memory.save(self.memory_path)
            return plan

    def shadow(self) -> Plan:
        """Plans a cycle, and carries nothing out.

        It keeps timers of its own, or it could never say that a node has been idle for long.
        """
        if self._stands_by():
            return Plan([], [])
        self.memory_path = self.memory_path.with_name(f"shadow-{self.memory_path.name}")
        plan = self.look()
        for timers in self.memory.vms.values():
            timers.leaving = ""
        self.memory.save(self.memory_path)
        return plan

    def locked(self) -> AbstractContextManager[Any]:
        with ExitStack() as stack:
            for path in filter(None, (self.memory_path.with_suffix(".lock"), self.settings.get("lock_file"))):
                # Another autoscaler's folder goes when that is uninstalled, and its settings may still name it.
                make_folder(Path(path).parent, 0o755)
                stack.enter_context(locked(Path(path), self.clock, _LOCK_SECONDS))
            return stack.pop_all()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Records a step's failure as a fault, so that the cycle goes on."""
        try:
            yield
        except MusterError as fault:
            self.faults.append(str(fault))

    def power(self, verb: str, actions: Sequence[Action]) -> dict[str, str]:
        vms = [action.vm for action in actions if action.vm]
        if verb == "shutdown" and vms:
            # KeepAlive may have been set since the plan was made.
            kept = {vm.id for vm in self.cloud.nodes() if vm.keep_alive}
            vms = [vm for vm in vms if vm.id not in kept]
        refused = self.cloud.act(verb, vms) if vms else {}
        self.faults += [f"CycleCloud did not {verb} {name}: {words}." for name, words in refused.items()]
        return refused

    def pause(self, key: str, why: str) -> None:
        self.memory.pauses[key] = (self.clock.now() + self.settings.capacity_backoff, why)


@dataclass
class BatchScaler(Scaler):
    batch: Batch
    queue: Queue = field(default_factory=lambda: Queue([], []))

    def look(self) -> Plan:
        self.memory = Memory.load(self.memory_path)
        # The scheduler comes first, so that every VM that it knows is older than the list of VMs.
        self.queue = self.batch.read()
        cluster, vms, now = self.cloud.cluster(), self.cloud.nodes(), self.clock.now()
        buckets = Buckets(cluster, vms, self.settings, self.batch.name, self.memory.paused(now))
        plan = Planner(self.batch, buckets, self.settings, self.memory, now).plan(self.queue, vms)
        self.warnings = [*self.queue.warnings, *self.cloud.warnings, *plan.warnings]
        return plan

    def other_autoscalers(self) -> list[str]:
        return [*self.cron_jobs(), *self.batch.other_autoscalers()]

    def carry_out(self, actions: Sequence[Action]) -> None:
        of = partial(of_kind, actions)
        if self.queue.wake:
            with self.step():
                self.queue.wake()
        with self.step():
            self._take_out(of("drain"), of("end_jobs"), of("remove"), of("delete"))
        with self.step():
            self.join(of("join"), "present")
        with self.step():
            self._resume(of("resume"))
        with self.step():
            refused = self.power("start", of("start"))
            for action in of("start"):
                if action.name in refused and action.offer:
                    self.pause(action.offer.bucket, f"CycleCloud did not start {action.name} ({refused[action.name]})")
        with self.step():
            self._create(of("create"))

    def join(self, actions: Sequence[Action], state: str) -> None:
        wanted = {
            each.name: {**self.batch.join_settings(each.offer), "node_id": each.vm.id}
            for each in actions
            if each.offer and each.vm
        }
        if wanted:
            nodes = self.batch.nodes(wanted.__getitem__, state)
            result = converge(nodes, list(wanted), Wanted(state), self.clock, wait=None, dry_run=False)
            self.faults += result["failed_nodes"].values()
            self.warnings += result["warnings"]

    def _resume(self, actions: Sequence[Action]) -> None:
        if actions:
            nodes = self.batch.nodes(lambda name: {}, "drained")
            if ours := [n for n in nodes.observe([each.name for each in actions]) if n.reason.startswith(OUR_DRAIN)]:
                nodes.apply(Step.RELEASE, ours, "")

    def _take_out(
        self, drain: Sequence[Action], end_jobs: Sequence[Action], remove: Sequence[Action], delete: Sequence[Action]
    ) -> None:
        """Drains, removes and shuts down nodes.

        Each step looks again. A VM is shut down only once the scheduler has no node by its name.
        """
        hostnames = [short(each.vm.hostname) for each in delete if each.vm and each.vm.hostname]
        names = list(
            {short(name): name for name in (*hostnames, *(a.name for a in (*drain, *end_jobs, *remove)))}.values()
        )
        if not (names or delete):
            return
        scheduler = self.batch.nodes(lambda name: {}, "drained")
        seen = {short(node.name): node for node in scheduler.observe(names)}

        def take(step: Step, actions: Sequence[Action], applies: Callable[[Node], object], reason: str = "") -> None:
            if nodes := [node for each in actions if (node := seen[short(each.name)]).joined and applies(node)]:
                with self.step():
                    # A queued job that names the node is not ours to cancel.
                    scheduler.apply(step, [replace(node, required_by=()) for node in nodes], reason)
                seen.update((short(node.name), node) for node in scheduler.observe(names))

        for reason in dict.fromkeys(each.reason for each in drain):
            alike = [each for each in drain if each.reason == reason]
            take(Step.DRAIN, alike, lambda n: n.hold in (Hold.NONE, Hold.JOIN) or n.lapsed, OUR_DRAIN + reason)
        take(Step.END_JOBS, end_jobs, lambda node: node.fault and node.jobs)
        # Unlike REMOVE, this is not remembered: the same VM may be started again.
        take(Step.REPLACE, remove, lambda node: not node.jobs and (node.state == "drained" or node.fault))
        others = {short(each.node.name) for each in self.queue.entries} - {short(each.name) for each in remove}

        def is_free(action: Action) -> bool:
            node = seen.get(short(action.vm.hostname)) if action.vm else None
            return not (node and node.joined) or (short(node.name) in others and not node.jobs)

        self.power("shutdown", list(filter(is_free, delete)))

    def _create(self, actions: Sequence[Action]) -> None:
        counts = Counter(action.offer for action in actions if action.offer)
        sets = [
            NodeSet(
                offer.nodearray,
                count,
                machine_type=offer.machine_type,
                placement_group=offer.placement_group,
                configuration=AUTOSCALED
                | ({"gridengine_hostgroups": " ".join(offer.hostgroups)} if offer.hostgroups else {}),
            )
            for offer, count in counts.items()
        ]
        made, messages = self.cloud.create(sets) if sets else ([], [])
        short_of = Counter(offer.bucket.lower() for offer in counts.elements())
        short_of.subtract(f"{vm.nodearray}/{vm.machine_type}".lower() for vm in made)
        for offer, message in zip(counts, messages):
            if short_of[offer.bucket.lower()] > 0 and (message or not any(messages)):
                why = f"CycleCloud granted too few of {offer.bucket} ({message or 'it gave no reason'})"
                self.faults.append(f"{why}.")
                self.pause(offer.bucket, why)

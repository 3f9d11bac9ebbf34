"""A scheduler's part in the playbook rolling. What is here serves any scheduler that has the node lifecycle."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from .._core.errors import MusterError, some_of
from .._core.hostlist import fold
from .._core.records import dataclass
from .calls import reference, resolve
from .care import Care, check_no_restore
from .jobs.doctor import add_head_findings
from .joining.locking import cluster_lock
from .joining.removals import Removals
from .lifecycle import MARK, ROLLING_REASON, Node, Scheduler, Step, Wanted, converge
from .machine import Machine
from .rolling import Target, Turns
from .running.caller import Caller
from .running.run import Run
from .running.steps import Once
from .schedulers import JOIN_SECONDS, AnyScheduler, NodeOrder

_HEADS_RANK = 2


@dataclass
class Rota:
    """Control node."""

    family: AnyScheduler
    run: Run

    def describe(self, hosts: Sequence[str]) -> tuple[str, list[Target]]:
        """The host that gives the scheduler its orders, and what each of these hosts is to it."""
        family, inventory = self.family, self.run.inventory
        compute = set(inventory.group(family.compute_group))
        nodes = {host: family.node_name(inventory.variables_of(host)) for host in hosts if host in compute}
        head = family.called_from(inventory, set(nodes.values()))
        if not head:
            raise MusterError(f"The group {family.head_group} is empty, and {some_of(hosts)} need it. Add the head.")
        others = (group for group in family.groups if group != family.compute_group)
        ranks = {**{host: 1 for group in others for host in inventory.group(group)}, head: _HEADS_RANK}
        return head, [Target(host, nodes.get(host, ""), rank=ranks.get(host, 0)) for host in hosts]

    def on(self, host: str) -> Caller[Turns]:
        return self.run.on(host).using(self._place(host))

    def check_health(self, target: Target) -> None:
        """Raises unless the host may have jobs again after its turn."""
        self.run.on(target.name).using(self._place(target.name)).call(check_health, target)

    def examining_steps(self) -> list[Once]:
        """For doctor."""
        head = self.family.called_from(self.run.inventory, [])

        def take(run: Run) -> None:
            # A head that cannot be asked has a finding already.
            with suppress(MusterError):
                if held := run.on(head).using(self._place(head)).call(held_nodes, list(run.nodes(self.family))):
                    fix = "Unless that run goes on, run it again, or run resume."
                    add_head_findings(run, {head: [f"rolling has drained {fold(held)}. {fix}"]})

        return [Once(f"The drains of {self.family.title}", take, head)]

    def _place(self, host: str) -> Place:
        return Place(reference(type(self.family)), dict(self.family.location(self.run.inventory.variables_of(host))))


@dataclass(frozen=True)
class Place:
    family: str  # a reference to its class
    location: dict[str, Any]

    def open(self, machine: Machine) -> LifecycleTurns:
        return LifecycleTurns(resolve(self.family)(), machine, self.location)


class LifecycleTurns(Turns):
    def __init__(self, family: AnyScheduler, machine: Machine, location: Mapping[str, Any]) -> None:
        self.family, self.machine, self.clock, self._location = family, machine, machine.clock, location
        self._lock = Removals.of(family.name).lock

    def journal_path(self) -> Path:
        check_no_restore(self.family.name)
        return self._lock.with_name(f"{self.family.name}-rolling.json")

    def locked(self) -> AbstractContextManager[None]:
        return cluster_lock(self._lock, self.machine.dry_run)

    def look(self, names: Sequence[str]) -> list[Node]:
        return self._scheduler(names, Wanted("drained")).observe(names)

    def observe(self, names: Sequence[str]) -> list[Node]:
        """A drain that the scheduler has forgotten, as at the head's reboot, is first put in force again."""
        scheduler = self._scheduler(names, Wanted("drained"))
        nodes = scheduler.observe(names)
        lapsed = [node for node in nodes if node.lapsed]
        if not lapsed or self.machine.dry_run:
            return nodes
        scheduler.apply(Step.RESTORE, lapsed, "")
        return scheduler.observe(names)

    def attached_jobs(self) -> Mapping[str, Sequence[str]]:
        return self._care.attached_jobs() if self._care else {}

    def needs_our_drain(self, node: Node) -> bool:
        return node.lapsed or super().needs_our_drain(node)

    def drain(self, names: Sequence[str], reason: str) -> None:
        _fail_on(self._converge(names, Wanted("drained", reason.removeprefix(MARK))))

    def resume(self, names: Sequence[str]) -> None:
        _fail_on(self._converge(names, Wanted("online")))

    def bring_back(self, names: Sequence[str]) -> dict[str, str]:
        with self.locked():
            ours = [node.name for node in self.observe(names) if node.reason.startswith(ROLLING_REASON)]
            faults = self._converge(ours, Wanted("online"))
        back = [name for name in ours if name not in faults]
        return {**faults, **self._converge(back, Wanted("present"), JOIN_SECONDS)}

    @cached_property
    def _care(self) -> Care | None:
        return self.family.care_on(self.machine, self._location) if self.family.care else None

    def _scheduler(self, names: Sequence[str], wanted: Wanted) -> Scheduler:
        return self.family.nodes(self.machine, NodeOrder(list(names), wanted, None, self._location))

    def _converge(self, names: Sequence[str], wanted: Wanted, wait: int | None = None) -> dict[str, str]:
        """Gives the nodes that did not get there, with the reason."""
        if not names:
            return {}
        result = converge(self._scheduler(names, wanted), names, wanted, self.clock, wait=wait, dry_run=False)
        return dict(result["failed_nodes"])


def held_nodes(turns: LifecycleTurns, names: Sequence[str]) -> list[str]:
    return [node.name for node in turns.look(names) if node.reason.startswith(ROLLING_REASON)]


def check_health(turns: LifecycleTurns, target: Target) -> None:
    for _poll in turns.clock.polls(JOIN_SECONDS):
        if not (fault := _fault(turns, target)):
            return
    raise MusterError(f"{target.name} is not healthy after {JOIN_SECONDS} s: {fault.rstrip('.')}. Repair it.")


def _fault(turns: LifecycleTurns, target: Target) -> str:
    service = turns.family.node_service
    if target.node and service:
        # That of a removed node is switched off.
        unit = turns.machine.systemd.unit(service)
        if unit.enabled and not unit.active:
            return f"{service} does not run"
    if target.rank == _HEADS_RANK:
        try:
            turns.look([])
        except MusterError as fault:
            return str(fault)
    return ""


def _fail_on(faults: Mapping[str, str]) -> None:
    if faults:
        raise MusterError(some_of(faults.values(), separator=" "))

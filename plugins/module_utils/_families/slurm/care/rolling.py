"""Slurm's part in the playbook rolling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ...._core.errors import MusterError
from ...._core.records import dataclass
from ...._engine.lifecycle import ROLLING_REASON, Node
from ...._engine.machine import Machine
from ...._engine.rolling import Target, Turns
from ...._engine.rota import Rota
from ...._engine.running.caller import Caller
from ...._engine.schedulers import JOIN_SECONDS
from .. import health
from ..family import FAMILY
from ..head import Head
from ..host import SlurmHost
from ..nodes import SlurmNodes
from ..spec import SlurmLocation
from .common import built_cluster, daemons_of, resume_own

_RANKS = ("compute", "login", "rest", "database", "backup", "primary")


class SlurmRota(Rota):
    def describe(self, hosts: Sequence[str]) -> tuple[str, list[Target]]:
        self.run.describe([FAMILY])
        targets = [
            Target(host, self.run.host(FAMILY, host).own.node_name, rank=max(map(_RANKS.index, member.parts)))
            for host, member in zip(hosts, map(self._member, hosts))
        ]
        return self.run.cluster(FAMILY).primary, targets

    def on(self, host: str) -> Caller[Turns]:
        return self.run.on(host).using(Primary(self.run.cluster(FAMILY).location))

    def check_health(self, target: Target) -> None:
        location = self.run.host(FAMILY, target.name).location
        self.run.on(target.name).using(location).call(check_health, self._member(target.name))

    def _member(self, host: str) -> SlurmHost:
        return SlurmHost.of(self.run.cluster(FAMILY).shared, self.run.host(FAMILY, host).own)


@dataclass(frozen=True)
class Primary:
    location: SlurmLocation

    def open(self, machine: Machine) -> SlurmTurns:
        return SlurmTurns(self.location.open(machine))


class SlurmTurns(Turns):
    def __init__(self, head: Head) -> None:
        self.clock, self._head, self._nodes = head.clock, head, SlurmNodes(head)
        self._home: Path | None = None

    def journal_path(self) -> Path:
        self._home = self._home or built_cluster(self._head)[0]
        return self._home / "rolling.json"

    def locked(self) -> AbstractContextManager[None]:
        return self._head.locked()

    def observe(self, names: Sequence[str]) -> list[Node]:
        return self._nodes.observe(names)

    def attached_jobs(self) -> Mapping[str, Sequence[str]]:
        attached: dict[str, list[str]] = {}
        for job in (job for job in self._nodes.jobs if job.attached_to):
            attached.setdefault(job.attached_to, []).append(job.label)
        return attached

    def needs_our_drain(self, node: Node) -> bool:
        """The health check would lift its own drain in the middle of the turn."""
        return super().needs_our_drain(node) or node.reason.startswith(health.REASON)

    def drain(self, names: Sequence[str], reason: str) -> None:
        self._head.slurm.drain(names, reason)

    def resume(self, names: Sequence[str]) -> None:
        self._head.slurm.resume(names)

    def bring_back(self, names: Sequence[str]) -> dict[str, str]:
        return resume_own(self._head, names, ROLLING_REASON).failed_nodes


def check_health(head: Head, member: SlurmHost) -> None:
    for _poll in head.clock.polls(JOIN_SECONDS):
        if not (faults := _faults(head, member)):
            return
    raise MusterError(f"{member.name} is not healthy after {JOIN_SECONDS} s: {'; '.join(faults)}. Repair it.")


def _faults(head: Head, member: SlurmHost) -> list[str]:
    units = head.systemd.units(["munge", *daemons_of(head, member)])
    if stopped := [f"{name} does not run" for name, unit in units.items() if not unit.active]:
        return stopped
    try:
        answering = [controller for controller in head.slurm.controllers() if controller.up]
        if not any(each.primary or not member.has("primary") for each in answering):
            return ["slurmctld does not answer"]
        if member.has("database") and (fault := head.slurm.database_fault()):
            return [fault]
        if "slurmd" in units and member.health:
            checks = health.Checks(member.node_name, member.health.mounts, member.health.free_mb)
            return health.find_faults(checks, head.slurm.node(member.node_name), head.installation.runner)
    except MusterError as fault:
        return [str(fault)]
    return []

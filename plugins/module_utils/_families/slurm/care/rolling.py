"""Whose turn it is in a rolling change. A node's drain reason says how far it has got, so any run can take over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...._core import stored
from ...._core.codec import Format
from ...._core.errors import MusterError, some_of
from ...._core.hostlist import fold
from ...._engine.lifecycle import ROLLING_REASON as _OURS
from ...._engine.lifecycle import Hold, Node
from ...._engine.schedulers import JOIN_SECONDS
from ...._host.network import short_hostname
from .. import health
from ..head import Head
from ..host import SlurmHost
from ..nodes import SlurmNodes
from .common import built_cluster, daemons_of, resume_own

WAITING, IN_TURN, FAILED = (f"{_OURS}{stage}" for stage in ("waiting for its jobs", "in its turn", "failed"))
_SECONDS_PER_CALL = 60


@dataclass(frozen=True)
class RollingJournal:
    work: str
    run: str
    done: list[str]


ROLLING_FORMAT = Format(RollingJournal)


@dataclass(frozen=True)
class Target:
    """A host that is to have a turn."""

    name: str
    node: str  # empty for a host that runs no jobs
    hostname: str = ""


@dataclass(frozen=True)
class Emptied:
    hosts: list[str]
    awaited: str = ""  # the jobs that are in the way, if no host is empty


@dataclass(frozen=True)
class Candidate:
    host: str
    node: Node | None  # None for a host that runs no jobs
    jobs: tuple[str, ...]  # its node's, and those whose srun or salloc runs there

    @property
    def is_held(self) -> bool:
        return bool(self.node and self.node.reason.startswith(_OURS))

    @property
    def needs_our_drain(self) -> bool:
        """The health check would lift its own drain in the middle of the turn."""
        return bool(
            self.node and (self.node.hold in (Hold.NONE, Hold.JOIN) or self.node.reason.startswith(health.REASON))
        )


def choose(candidates: Sequence[Candidate], most: int) -> list[Candidate]:
    """A node that happens to be empty takes the place of one that is still draining."""
    return sorted(candidates, key=lambda each: (bool(each.jobs), not each.is_held, len(each.jobs)))[:most]


def hostname(head: Head) -> str:
    return short_hostname()


def begin(head: Head, work: str, run: str, nodes: Mapping[str, str], dry_run: bool) -> list[str]:
    """Gives the hosts that an earlier run of the same `work` has finished."""
    path = built_cluster(head)[0] / "rolling.json"
    with head.locked():
        held = {node.name for node in SlurmNodes(head).observe(list(nodes.values())) if node.reason.startswith(_OURS)}
        earlier = stored.load(path, ROLLING_FORMAT)
        finished = earlier.done if earlier and earlier.work == work else []
        done = [host for host in finished if nodes.get(host) not in held]
        if not dry_run:
            stored.save(path, ROLLING_FORMAT, RollingJournal(work, run, done))
    return done


def take_turns(head: Head, run: str, hosts: Sequence[Target], most: int) -> Emptied:
    """Drains up to `most` of the hosts, and gives those that are empty, after a short wait for the first."""
    drained: set[str] = set()
    for _poll in head.clock.polls(_SECONDS_PER_CALL, longest_pause=5):
        with head.locked():
            _own_journal(head, run)
            candidates = _observe(head, hosts)
            chosen = choose(candidates, most)
            picked = {each.host for each in chosen}
            put_back = [c.node.name for c in candidates if c.host not in picked and c.node and c.node.reason == WAITING]
            to_drain = [each.node.name for each in chosen if each.node and each.needs_our_drain]
            if drained.intersection(to_drain):
                # Someone has resumed it. This call may have outlived its playbook, so only a next one drains it again.
                break
            drained = {each.node.name for each in chosen if each.node}
            head.slurm.resume(put_back)
            head.slurm.drain(to_drain, WAITING)
            # A job may have started in between.
            chosen = _observe(head, [host for host in hosts if host.name in picked]) if to_drain else chosen
            if ready := [each for each in chosen if not each.jobs and not each.needs_our_drain]:
                head.slurm.drain([each.node.name for each in ready if each.node and each.is_held], IN_TURN)
                return Emptied([each.host for each in ready])
    jobs = some_of(job for each in chosen for job in each.jobs)
    return Emptied([], f"job {jobs} on {fold(picked)}")


def check_health(head: Head, member: SlurmHost) -> None:
    for _poll in head.clock.polls(JOIN_SECONDS):
        if not (faults := _faults(head, member)):
            return
    raise MusterError(f"{member.name} is not healthy after {JOIN_SECONDS} s: {'; '.join(faults)}. Repair it.")


def settle(head: Head, run: str, passed: Mapping[str, str], failed: Sequence[str]) -> dict[str, str]:
    """`passed` maps hosts to their nodes. Gives those whose node did not come back, with the reason."""
    silent = resume_own(head, filter(None, passed.values()), _OURS).failed_nodes
    faults = {host: silent[node] for host, node in passed.items() if node in silent}
    with head.locked():
        # Someone may have drained one meanwhile, and that reason stays.
        unwell = SlurmNodes(head).observe([*failed, *silent])
        marked = [
            node.name
            for node in unwell
            if node.reason.startswith(_OURS) or (node.joined and node.hold is Hold.NONE and node.name not in failed)
        ]
        head.slurm.drain(marked, FAILED)
        journal = _own_journal(head, run)
        done = [*journal.done, *(passed.keys() - faults.keys())]
        stored.save(head.link / "rolling.json", ROLLING_FORMAT, replace(journal, done=done))
    return faults


def end(head: Head, run: str, nodes: Sequence[str], complete: bool) -> None:
    """Resumes the nodes that still waited for their turn."""
    with head.locked():
        _own_journal(head, run)
        waiting = [node.name for node in SlurmNodes(head).observe(nodes) if node.reason == WAITING]
        head.slurm.resume(waiting)
        if complete:
            (head.link / "rolling.json").unlink()


def _own_journal(head: Head, run: str) -> RollingJournal:
    journal = stored.load(head.link / "rolling.json", ROLLING_FORMAT)
    if not journal or journal.run != run:
        raise MusterError("A later run of rolling has taken over, so this one stops. Run it again after that one.")
    return journal


def _observe(head: Head, hosts: Sequence[Target]) -> list[Candidate]:
    scheduler = SlurmNodes(head)
    nodes = {node.name: node for node in scheduler.observe([h.node for h in hosts if h.node]) if node.joined}
    attached: dict[str, list[str]] = {}
    for job in scheduler.jobs:
        attached.setdefault(job.attached_to.partition(".")[0], []).append(job.label)
    candidates = []
    for host in hosts:
        node = nodes.get(host.node)
        jobs = [*(node.jobs if node else ()), *attached.get(host.hostname, ())]
        candidates.append(Candidate(host.name, node, tuple(dict.fromkeys(jobs))))
    return candidates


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

"""Whose turn it is in a rolling change. A node's drain reason says how far it has got, so any run can take over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from .._core import stored
from .._core.clock import Clock
from .._core.codec import Format
from .._core.errors import MusterError, some_of
from .._core.hostlist import fold
from .._core.records import dataclass
from .._host.names import is_loopback, short
from .._host.network import addresses_of, is_ip_address, short_hostname
from .lifecycle import NOT_READY_REASON, Hold, Node
from .lifecycle import ROLLING_REASON as _OURS
from .machine import Machine

WAITING, IN_TURN, FAILED = (f"{_OURS}{stage}" for stage in ("waiting for its jobs", "in its turn", "failed"))
_SECONDS_PER_CALL = 60


class Turns:
    """What a rolling change needs of a scheduler, on the host that gives it orders."""

    clock: Clock

    def journal_path(self) -> Path:
        raise NotImplementedError

    def locked(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def observe(self, names: Sequence[str]) -> list[Node]:
        raise NotImplementedError

    def attached_jobs(self) -> Mapping[str, Sequence[str]]:
        """After `observe`. The interactive jobs, by the name or address of the host on which their client runs."""
        raise NotImplementedError

    def needs_our_drain(self, node: Node) -> bool:
        """A node that is not ready would open by itself in the middle of its turn."""
        return node.hold in (Hold.NONE, Hold.JOIN) or node.reason.startswith(NOT_READY_REASON)

    def drain(self, names: Sequence[str], reason: str) -> None:
        raise NotImplementedError

    def resume(self, names: Sequence[str]) -> None:
        raise NotImplementedError

    def bring_back(self, names: Sequence[str]) -> dict[str, str]:
        """Lifts rolling's drains, and waits outside the lock. Gives the nodes that stay silent, with the reason."""
        raise NotImplementedError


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
    # The lowest goes first. Above 0 are the hosts that others depend on, and each of those goes alone.
    rank: int = 0
    addresses: tuple[str, ...] = ()


@dataclass(frozen=True)
class Emptied:
    hosts: list[str]
    awaited: str = ""  # the jobs that are in the way, if no host is empty


@dataclass(frozen=True)
class Candidate:
    host: str
    node: Node | None  # None for a host that runs no jobs
    jobs: tuple[str, ...]  # its node's, and the interactive ones whose client runs there
    needs_our_drain: bool = False

    @property
    def is_held(self) -> bool:
        return bool(self.node and self.node.reason.startswith(_OURS))


def choose(candidates: Sequence[Candidate], most: int) -> list[Candidate]:
    """A node that happens to be empty takes the place of one that is still draining."""
    return sorted(candidates, key=lambda each: (bool(each.jobs), not each.is_held, len(each.jobs)))[:most]


def identify(machine: Machine, target: Target) -> Target:
    """On the host itself."""
    addresses = machine.runner.output(["hostname", "--all-ip-addresses"]).split()
    return replace(target, hostname=short_hostname(), addresses=tuple(addresses))


def begin(turns: Turns, work: str, run: str, nodes: Mapping[str, str], dry_run: bool) -> list[str]:
    """Gives the hosts that an earlier run of the same `work` has finished."""
    path = turns.journal_path()
    with turns.locked():
        held = {node.name for node in turns.observe(list(nodes.values())) if node.reason.startswith(_OURS)}
        earlier = stored.load(path, ROLLING_FORMAT)
        finished = earlier.done if earlier and earlier.work == work else []
        done = [host for host in finished if nodes.get(host) not in held]
        if not dry_run:
            stored.save(path, ROLLING_FORMAT, RollingJournal(work, run, done))
    return done


def take_turns(turns: Turns, run: str, hosts: Sequence[Target], most: int) -> Emptied:
    """Drains up to `most` of the hosts, and gives those that are empty, after a short wait for the first."""
    drained: set[str] = set()
    for _poll in turns.clock.polls(_SECONDS_PER_CALL, longest_pause=5):
        with turns.locked():
            _own_journal(turns, run)
            candidates = _observe(turns, hosts)
            chosen = choose(candidates, most)
            picked = {each.host for each in chosen}
            put_back = [c.node.name for c in candidates if c.host not in picked and c.node and c.node.reason == WAITING]
            to_drain = [each.node.name for each in chosen if each.node and each.needs_our_drain]
            if drained.intersection(to_drain):
                # Someone has resumed it. This call may have outlived its playbook, so only a next one drains it again.
                break
            drained = {each.node.name for each in chosen if each.node}
            turns.resume(put_back)
            turns.drain(to_drain, WAITING)
            # A job may have started in between.
            chosen = _observe(turns, [host for host in hosts if host.name in picked]) if to_drain else chosen
            if ready := [each for each in chosen if not each.jobs and not each.needs_our_drain]:
                turns.drain([each.node.name for each in ready if each.node and each.is_held], IN_TURN)
                return Emptied([each.host for each in ready])
    jobs = some_of(job for each in chosen for job in each.jobs)
    return Emptied([], f"job {jobs} on {fold(picked)}")


def settle(turns: Turns, run: str, passed: Mapping[str, str], failed: Sequence[str]) -> dict[str, str]:
    """`passed` maps hosts to their nodes. Gives those whose node did not come back, with the reason."""
    silent = turns.bring_back(list(filter(None, passed.values())))
    faults = {host: silent[node] for host, node in passed.items() if node in silent}
    with turns.locked():
        # Someone may have drained one meanwhile, and that reason stays.
        marked = [
            node.name
            for node in turns.observe([*failed, *silent])
            if node.reason.startswith(_OURS) or (node.joined and node.hold is Hold.NONE and node.name not in failed)
        ]
        turns.drain(marked, FAILED)
        journal = _own_journal(turns, run)
        done = [*journal.done, *(passed.keys() - faults.keys())]
        stored.save(turns.journal_path(), ROLLING_FORMAT, replace(journal, done=done))
    return faults


def end(turns: Turns, run: str, nodes: Sequence[str], complete: bool) -> None:
    """Resumes the nodes that still waited for their turn."""
    with turns.locked():
        _own_journal(turns, run)
        turns.resume([node.name for node in turns.observe(nodes) if node.reason == WAITING])
        if complete:
            turns.journal_path().unlink()


def _own_journal(turns: Turns, run: str) -> RollingJournal:
    journal = stored.load(turns.journal_path(), ROLLING_FORMAT)
    if not journal or journal.run != run:
        raise MusterError("A later run of rolling has taken over, so this one stops. Run it again after that one.")
    return journal


def _observe(turns: Turns, hosts: Sequence[Target]) -> list[Candidate]:
    nodes = {node.name: node for node in turns.observe([h.node for h in hosts if h.node]) if node.joined}
    attached, candidates = _by_each_name(turns.attached_jobs()), []
    for host in hosts:
        node = nodes.get(host.node)
        clients = [job for name in (short(host.hostname), *host.addresses) for job in attached.get(name, ())]
        jobs = dict.fromkeys([*(node.jobs if node else ()), *clients])
        candidates.append(Candidate(host.name, node, tuple(jobs), bool(node and turns.needs_our_drain(node))))
    return candidates


def _by_each_name(attached: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """A scheduler may know a client only by its address, or by its name on another network."""
    found: dict[str, list[str]] = {}
    for client, jobs in attached.items():
        names = addresses_of(client)
        if is_loopback(client):
            names.append(short(short_hostname()))
        elif not is_ip_address(client):
            names.append(short(client))
        for name in names:
            found.setdefault(name, []).extend(jobs)
    return found

"""The playbook rolling: the admin's tasks or a reboot, on each host when it is empty."""

from __future__ import annotations

import json
import re
import secrets
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.files import digest
from ..._core.hostlist import fold
from ..._core.records import dataclass
from .. import rolling
from ..inventory import FamilyVariables
from ..outcome import Change, Outcome
from ..rolling import Target
from ..running.job import Job
from ..running.run import Run
from ..running.steps import EachHost, InTurns, Once, Step, Turn
from ..schedulers import AnyScheduler, schedulers_of
from .named_nodes import hosts_matching


@dataclass(frozen=True)
class Request:
    """One scheduler's."""

    run_id: str
    head: str  # the host that gives it orders
    work: str  # a digest, by which a later run of the same command knows this one's progress
    task_file: str
    reboot: bool
    most_out: int
    max_failures: int
    wait_timeout: int


@dataclass(frozen=True)
class Targets:
    hosts: list[str]


@dataclass(frozen=True)
class Progress:
    todo: list[str]  # with those of `turn`
    done: list[str]
    turn: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    stopped_by: str = ""


class Rolling(Job):
    """The schedulers go one after another."""

    def describe(self) -> None:
        run = self.run
        given = run.inventory.variables("care", run.began[0])
        nodes = given.variables.get("nodes")
        chosen = _by_scheduler(run, [host for host in hosts_matching(run, nodes) if run.is_alive(host)])
        if not chosen:
            raise MusterError(f"nodes is {nodes!r}, which matches no host of a scheduler in this run.")
        for family, hosts in chosen.items():
            head, targets = family.rota(run).describe(hosts)
            run.note(_request(given, head, hosts), family.name)
            run.note(Targets(hosts), family.name)
            for target in targets:
                run.note(target, target.name)
            run.link.say(f"Hosts to take in turns: {fold(each.node or each.name for each in targets)}")

    def probe(self, host: str) -> None:
        if target := self.run.find(Target, host):
            self.run.note(self.run.on(host).call(rolling.identify, target), host)
            # The task is then shown as ok, and not as skipped.
            self.run.warn()

    def plan(self) -> list[Once]:
        return [Once("Find what an earlier run has done", each.begin, each.request.head) for each in self._rounds()]

    def steps(self) -> list[Step]:
        return [step for each in self._rounds() for step in each.steps()]

    def results(self) -> dict[str, Any]:
        rounds = [each for each in self._rounds() if self.run.find(Progress, each.name)]
        if not rounds or self.run.dry_run:
            return {}
        done = {host for each in rounds for host in each.progress.done}
        return {"rolled_hosts": [host for each in rounds for host in each.hosts if host in done]}

    def _rounds(self) -> list[_Round]:
        families = schedulers_of(self.run.inventory)
        return [_Round(self.run, family) for family in families if self.run.find(Request, family.name)]


class _Round:
    """The turns of one scheduler's hosts."""

    def __init__(self, run: Run, family: AnyScheduler) -> None:
        self.run, self.name, self.rota = run, family.name, family.rota(run)
        self.request = run.recall(Request, family.name)

    @property
    def hosts(self) -> list[str]:
        return self.run.recall(Targets, self.name).hosts

    @property
    def progress(self) -> Progress:
        return self.run.recall(Progress, self.name)

    def steps(self) -> list[Step]:
        if self.run.dry_run:
            return [Once("Say which hosts would have a turn", lambda run: self._record(self.progress.todo))]
        head = self.request.head
        choose = Once("Resume the hosts that passed, and wait for the next to empty", self._next_turn, head)
        check = EachHost("Check the host's health", self._check_health, lambda run, host: True, "it to be healthy")
        end = Once("Resume the last hosts, and say what is left", self._end, head, waits_for="the nodes to answer")
        return [InTurns(choose, check), end]

    def begin(self, run: Run) -> None:
        request = self.request
        nodes = {host: node for host in self.hosts if (node := self._node_of(host))}
        done = self.rota.on(request.head).call(rolling.begin, request.work, request.run_id, nodes, run.dry_run)
        if done:
            run.warn(f"{fold(done)} had its turn in an earlier run of the same work, and is left out.")
        left = set(self.hosts) - set(done)
        run.note(Progress([host for host in self.hosts if host in left and run.is_alive(host)], done), self.name)

    def _next_turn(self, run: Run) -> None:
        progress = self._settle()
        if progress.todo and not progress.stopped_by:
            progress = self._await_empty_hosts(progress)
            run.note(progress, self.name)
        in_turn = set(progress.turn)
        waiting = [] if progress.stopped_by else [host for host in progress.todo if host not in in_turn]
        run.returned["turn"] = encode(Turn(progress.turn, waiting, self.request.task_file, self.request.reboot))

    def _await_empty_hosts(self, progress: Progress) -> Progress:
        run, request = self.run, self.request
        targets = [run.recall(Target, host) for host in progress.todo]
        rank = min(each.rank for each in targets)
        due, most = [each for each in targets if each.rank == rank], 1 if rank else request.most_out
        for _poll in run.clock.polls(request.wait_timeout):
            emptied = self.rota.on(request.head).call(rolling.take_turns, request.run_id, due, most)
            if emptied.hosts:
                return replace(progress, turn=emptied.hosts)
            run.link.say(f"Waiting for {emptied.awaited}.")
        return replace(progress, stopped_by=f"it waited wait_timeout for {emptied.awaited}")

    def _check_health(self, run: Run, host: str) -> None:
        self.rota.check_health(run.recall(Target, host))

    def _settle(self) -> Progress:
        """Ends the last turn. A host whose task failed, or that was lost, is no longer in the run."""
        run, request, progress = self.run, self.request, self.progress
        if not progress.turn:
            return progress
        passed = {host: self._node_of(host) for host in progress.turn if run.is_alive(host)}
        failed = [host for host in progress.turn if host not in passed]
        faults = self.rota.on(request.head).call(rolling.settle, request.run_id, passed, self._nodes_of(failed))
        for fault in faults.values():
            run.warn(fault)
        self._record(list(passed))
        in_turn = set(progress.turn)
        progress = Progress(
            todo=[host for host in progress.todo if host not in in_turn],
            done=[*progress.done, *(host for host in passed if host not in faults)],
            failures=[*progress.failures, *failed, *faults],
        )
        if progress.todo and len(progress.failures) >= request.max_failures:
            progress = replace(progress, stopped_by=f"{fold(progress.failures)} failed, which reaches max_failures")
        run.note(progress, self.name)
        return progress

    def _end(self, run: Run) -> None:
        progress, request = self._settle(), self.request
        complete = not (progress.todo or progress.failures) and all(map(run.is_alive, self.hosts))
        self.rota.on(request.head).call(rolling.end, request.run_id, self._nodes_of(self.hosts), complete)
        if progress.todo:
            raise MusterError(
                f"rolling stopped, since {progress.stopped_by or 'its hosts have left the run'}. "
                f"{fold(progress.todo)} had no turn. Run it again to go on."
            )
        if progress.failures:
            raise MusterError(f"{fold(progress.failures)} failed, and stays drained. Run rolling again to retry it.")

    def _node_of(self, host: str) -> str:
        return self.run.recall(Target, host).node

    def _nodes_of(self, hosts: list[str]) -> list[str]:
        return list(filter(None, map(self._node_of, hosts)))

    def _record(self, hosts: list[str]) -> None:
        changes = [Change("run", self.request.task_file)] if self.request.task_file else []
        if self.request.reboot:
            changes.append(Change("reboot", "the host"))
        for host in hosts:
            self.run.record(host, Outcome(changes))


def _by_scheduler(run: Run, hosts: list[str]) -> dict[AnyScheduler, list[str]]:
    """A host of several schedulers has its one turn under the one whose jobs it runs, or else under the first."""
    inventory, families = run.inventory, schedulers_of(run.inventory)
    nodes = {family: set(inventory.group(family.compute_group)) for family in families}
    members = {family: {host for group in family.groups for host in inventory.group(group)} for family in families}
    chosen: dict[AnyScheduler, list[str]] = {}
    for host in hosts:
        running = [family for family in families if host in nodes[family]]
        if len(running) > 1:
            raise MusterError(
                f"Refused: {host} runs jobs for {' and '.join(each.title for each in running)}, and rolling empties "
                "a host under one scheduler. Leave it out of nodes, and use drain, your tasks and resume."
            )
        if own := running or [family for family in families if host in members[family]]:
            chosen.setdefault(own[0], []).append(host)
    return chosen


def _request(given: FamilyVariables, head: str, hosts: list[str]) -> Request:
    task_file, reboot, max_failures = given["task_file"], given["reboot"], given["max_failures"]
    if not (task_file or reboot):
        raise MusterError("There is nothing to do. Give task_file, reboot: true, or both.")
    if task_file and not Path(task_file).is_file():
        raise MusterError(f"task_file is {task_file}, and {Path(task_file).resolve()} is no file. Correct it.")
    if max_failures < 1:
        raise MusterError(f"max_failures is {max_failures}. Give 1 or more.")
    tasks = Path(task_file).read_bytes() if task_file else b""
    return Request(
        run_id=secrets.token_hex(8),
        head=head,
        work=digest(json.dumps([sorted(hosts), reboot]).encode() + tasks),
        task_file=str(Path(task_file).resolve()) if task_file else "",
        reboot=reboot,
        most_out=_most_out(given.variables.get("max_out", ""), len(hosts)),
        max_failures=max_failures,
        wait_timeout=given["wait_timeout"],
    )


def _most_out(max_out: object, count: int) -> int:
    text = str(max_out).strip() or "10%"
    if not re.fullmatch(r"[1-9][0-9]{0,5}%?", text):
        raise MusterError(f"max_out is {text!r}. Give a number of nodes, or a percentage such as 10%.")
    return max(1, count * int(text[:-1]) // 100 if text.endswith("%") else int(text))

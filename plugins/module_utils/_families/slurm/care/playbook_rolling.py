"""The playbook rolling: the admin's tasks or a reboot, on each host when it is empty."""

from __future__ import annotations

import json
import re
import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...._core.codec import encode
from ...._core.errors import MusterError
from ...._core.files import digest
from ...._core.hostlist import fold
from ...._engine.jobs.named_nodes import hosts_matching
from ...._engine.outcome import Change, Outcome
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, InTurns, Once, Step, Turn
from . import rolling
from .playbook import ClusterJob, given
from .rolling import Target

# The hosts that others depend on go last, and each alone.
_RANKS = ("compute", "login", "rest", "database", "backup", "primary")


@dataclass(frozen=True)
class Request:
    run_id: str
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


class Rolling(ClusterJob):
    def describe(self) -> None:
        super().describe()
        run, nodes = self.run, given(self.run).variables.get("nodes")
        matched = set(hosts_matching(run, nodes))
        targets = [host for host in self.hosts if host in matched]
        if not targets:
            raise MusterError(f"nodes is {nodes!r}, which matches no Slurm host of this run.")
        run.note(self._request(targets))
        run.note(Targets(targets))
        for host in targets:
            run.note(Target(host, self.node_of(host)), host)
        run.link.say(f"Hosts to take in turns: {fold(self.node_of(host) or host for host in targets)}")

    def probe(self, host: str) -> None:
        if target := self.run.find(Target, host):
            self.run.note(replace(target, hostname=self.on(host).call(rolling.hostname)), host)
            # The task is then shown as ok, and not as skipped.
            self.run.warn()

    def plan(self) -> list[Once]:
        return [Once("Find what an earlier run has done", self._begin, self.cluster.primary)]

    def steps(self) -> list[Step]:
        if self.run.dry_run:
            return [Once("Say which hosts would have a turn", lambda run: self._record(run.recall(Progress).todo))]
        primary = self.cluster.primary
        choose = Once("Resume the hosts that passed, and wait for the next to empty", self._next_turn, primary)
        check = EachHost("Check the host's health", self._check_health, lambda run, host: True, "it to be healthy")
        end = Once("Resume the last hosts, and say what is left", self._end, primary, waits_for="the nodes to answer")
        return [InTurns(choose, check), end]

    def results(self) -> dict[str, Any]:
        progress = self.run.find(Progress)
        if not progress or self.run.dry_run:
            return {}
        done = set(progress.done)
        return {"rolled_hosts": [host for host in self.run.recall(Targets).hosts if host in done]}

    def _request(self, targets: list[str]) -> Request:
        variables = given(self.run)
        task_file, reboot, max_failures = variables["task_file"], variables["reboot"], variables["max_failures"]
        if not (task_file or reboot):
            raise MusterError("There is nothing to do. Give task_file, reboot: true, or both.")
        if task_file and not Path(task_file).is_file():
            raise MusterError(f"task_file is {task_file}, and {Path(task_file).resolve()} is no file. Correct it.")
        if max_failures < 1:
            raise MusterError(f"max_failures is {max_failures}. Give 1 or more.")
        tasks = Path(task_file).read_bytes() if task_file else b""
        return Request(
            run_id=secrets.token_hex(8),
            work=digest(json.dumps([sorted(targets), reboot]).encode() + tasks),
            task_file=str(Path(task_file).resolve()) if task_file else "",
            reboot=reboot,
            most_out=_most_out(variables.variables.get("max_out", ""), len(targets)),
            max_failures=max_failures,
            wait_timeout=variables["wait_timeout"],
        )

    def _begin(self, run: Run) -> None:
        request, targets = run.recall(Request), run.recall(Targets).hosts
        nodes = {host: node for host in targets if (node := self.node_of(host))}
        done = self.on_primary().call(rolling.begin, request.work, request.run_id, nodes, run.dry_run)
        if done:
            run.warn(f"{fold(done)} had its turn in an earlier run of the same work, and is left out.")
        left = set(targets) - set(done)
        run.note(Progress([host for host in targets if host in left and run.is_alive(host)], done))

    def _next_turn(self, run: Run) -> None:
        request, progress = run.recall(Request), self._settle()
        if progress.todo and not progress.stopped_by:
            progress = self._await_empty_hosts(progress)
            run.note(progress)
        in_turn = set(progress.turn)
        waiting = [] if progress.stopped_by else [host for host in progress.todo if host not in in_turn]
        run.returned["turn"] = encode(Turn(progress.turn, waiting, request.task_file, request.reboot))

    def _await_empty_hosts(self, progress: Progress) -> Progress:
        run, request = self.run, self.run.recall(Request)
        ranks = {host: max(map(_RANKS.index, self.member(host).parts)) for host in progress.todo}
        rank = min(ranks.values())
        due = [run.recall(Target, host) for host in progress.todo if ranks[host] == rank]
        for _poll in run.clock.polls(request.wait_timeout):
            emptied = self.on_primary().call(rolling.take_turns, request.run_id, due, 1 if rank else request.most_out)
            if emptied.hosts:
                return replace(progress, turn=emptied.hosts)
            run.link.say(f"Waiting for {emptied.awaited}.")
        return replace(progress, stopped_by=f"it waited wait_timeout for {emptied.awaited}")

    def _check_health(self, run: Run, host: str) -> None:
        self.on(host).call(rolling.check_health, self.member(host))

    def _settle(self) -> Progress:
        """Ends the last turn. A host whose task failed, or that was lost, is no longer in the run."""
        run, request, progress = self.run, self.run.recall(Request), self.run.recall(Progress)
        if not progress.turn:
            return progress
        passed = {host: self.node_of(host) for host in progress.turn if run.is_alive(host)}
        failed = [host for host in progress.turn if host not in passed]
        faults = self.on_primary().call(rolling.settle, request.run_id, passed, self.nodes_of(failed))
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
        run.note(progress)
        return progress

    def _end(self, run: Run) -> None:
        progress, targets = self._settle(), run.recall(Targets).hosts
        complete = not (progress.todo or progress.failures) and all(map(run.is_alive, targets))
        self.on_primary().call(rolling.end, run.recall(Request).run_id, self.nodes_of(targets), complete)
        if progress.todo:
            raise MusterError(
                f"rolling stopped, since {progress.stopped_by or 'its hosts have left the run'}. "
                f"{fold(progress.todo)} had no turn. Run it again to go on."
            )
        if progress.failures:
            raise MusterError(f"{fold(progress.failures)} failed, and stays drained. Run rolling again to retry it.")

    def _record(self, hosts: list[str]) -> None:
        request = self.run.recall(Request)
        changes = [Change("run", request.task_file)] if request.task_file else []
        if request.reboot:
            changes.append(Change("reboot", "the host"))
        for host in hosts:
            self.run.record(host, Outcome(changes))


def _most_out(max_out: object, count: int) -> int:
    text = str(max_out).strip() or "10%"
    if not re.fullmatch(r"[1-9][0-9]{0,5}%?", text):
        raise MusterError(f"max_out is {text!r}. Give a number of nodes, or a percentage such as 10%.")
    return max(1, count * int(text[:-1]) // 100 if text.endswith("%") else int(text))

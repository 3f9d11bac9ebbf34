"""The playbook rolling."""

from __future__ import annotations

import json
import re
import secrets
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ...module_utils._core.clock import Clock
from ...module_utils._core.errors import MusterError
from ...module_utils._core.files import digest
from ...module_utils._core.hostlist import fold
from ..patterns import announce, hosts_matching
from .job import Job, Result

# The hosts that others depend on go last, and each alone.
_RANKS = ("compute", "login", "rest", "database", "backup", "primary")
_STATE = ("run", "work", "targets", "most", "task_file", "reboot", "todo", "turn", "failures", "finished", "stopped_by")


class Rolling(Job):
    def plan(self) -> Result:
        matched = set(hosts_matching(self.action, self.given.variables.get("nodes")))
        targets = [name for name in self.in_run if name in matched]
        if not targets:
            raise MusterError(
                f"nodes is {self.given.variables.get('nodes')!r}, which matches no Slurm host of this run."
            )
        task_file, reboot = self.given["task_file"], self.given["reboot"]
        if not (task_file or reboot):
            raise MusterError("There is nothing to do. Give task_file, reboot: true, or both.")
        if task_file and not Path(task_file).is_file():
            raise MusterError(f"task_file is {task_file}, and {Path(task_file).resolve()} is no file. Correct it.")
        if self.given["max_failures"] < 1:
            raise MusterError(f"max_failures is {self.given['max_failures']}. Give 1 or more.")
        announce("Hosts to take in turns", [self.member_of(host)["node_name"] or host for host in targets])
        tasks = Path(task_file).read_bytes() if task_file else b""
        return {
            **{"run": secrets.token_hex(8), "work": digest(json.dumps([sorted(targets), reboot]).encode() + tasks)},
            **{"targets": targets, "most": self._most(len(targets)), "reboot": reboot},
            "task_file": str(Path(task_file).resolve()) if task_file else "",
        }

    def look(self) -> Result:
        return self.here("rolling.look")

    def begin(self) -> Result:
        state = self._state()
        nodes = {host: node for host in state["targets"] if (node := self.member_of(host)["node_name"])}
        done = self.on_primary("rolling.begin", work=state["work"], run=state["run"], nodes=nodes, dry_run=self.dry_run)
        if done["done"]:
            Display().warning(f"{fold(done['done'])} had its turn in an earlier run of the same work, and is left out.")
        todo = [host for host in self.in_run if host not in done["done"]]
        return {**state, "todo": todo, "turn": [], "failures": [], "finished": self.dry_run, "stopped_by": ""}

    def next_turn(self) -> Result:
        state = self._state()
        if state["finished"]:
            return state
        state = self._settled(state)
        if len(state["failures"]) >= self.given["max_failures"] and state["todo"]:
            return self._ended(state, f"{fold(state['failures'])} failed, which reaches max_failures")
        if not state["todo"]:
            return self._ended(state, "")
        rank = min(map(self._rank, state["todo"]))
        due = self.answers("muster_rolled", [host for host in state["todo"] if self._rank(host) == rank])
        hosts = [{"name": h, "node": self.member_of(h)["node_name"], "hostname": due[h]["hostname"]} for h in due]
        for _poll in Clock().polls(self.given["wait_timeout"]):
            taken = self.on_primary(
                "rolling.take_turns", run=state["run"], hosts=hosts, most=1 if rank else state["most"]
            )
            if taken["turn"]:
                return {**state, "changed": True, "turn": taken["turn"]}
            Display().display(f"Waiting for {taken['awaited']}.")
        return self._ended(state, f"it waited wait_timeout for {taken['awaited']}")

    def check_health(self) -> Result:
        return self.here("rolling.check_health", member=self.member)

    def report(self) -> Result:
        state = self._state()
        if state["stopped_by"]:
            raise MusterError(
                f"rolling stopped, since {state['stopped_by']}. {fold(state['todo'])} had no turn. "
                "Run it again to go on."
            )
        if state["failures"]:
            raise MusterError(f"{fold(state['failures'])} failed, and stays drained. Run rolling again to retry it.")
        return {}

    def _state(self) -> dict[str, Any]:
        return {key: value for key, value in self.task_vars["muster_rolling"].items() if key in _STATE}

    def _settled(self, state: dict[str, Any]) -> dict[str, Any]:
        """A host whose task failed, or that was lost, is no longer in the run."""
        if not state["turn"]:
            return state
        alive = set(self.in_run)
        passed = {host: self.member_of(host)["node_name"] for host in state["turn"] if host in alive}
        failed = [host for host in state["turn"] if host not in alive]
        faults = self.on_primary("rolling.settle", run=state["run"], passed=passed, failed=self.nodes_of(failed))[
            "faults"
        ]
        for fault in faults.values():
            Display().warning(fault)
        todo = [host for host in state["todo"] if host not in state["turn"]]
        return {**state, "todo": todo, "turn": [], "failures": [*state["failures"], *failed, *faults]}

    def _ended(self, state: dict[str, Any], stopped_by: str) -> Result:
        complete = not (stopped_by or state["failures"]) and set(state["targets"]) <= set(self.in_run)
        self.on_primary("rolling.end", run=state["run"], nodes=self.nodes_of(state["targets"]), complete=complete)
        return {**state, "finished": True, "stopped_by": stopped_by}

    def _rank(self, host: str) -> int:
        return max(map(_RANKS.index, self.member_of(host)["parts"]))

    def _most(self, count: int) -> int:
        given = str(self.given.variables.get("max_out", "")).strip() or "10%"
        if not re.fullmatch(r"[1-9][0-9]{0,5}%?", given):
            raise MusterError(f"max_out is {given!r}. Give a number of nodes, or a percentage such as 10%.")
        return max(1, count * int(given[:-1]) // 100 if given.endswith("%") else int(given))

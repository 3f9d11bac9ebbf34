"""The playbook maintenance: a window, from its announcement to the proof that ends it."""

from __future__ import annotations

import re
from dataclasses import field, replace

from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._core.typed import is_blank
from ..._engine.inventory import FamilyVariables
from ..._engine.jobs.named_nodes import hosts_matching
from ..._engine.outcome import Change, Outcome
from ..._engine.running.caller import Caller
from ..._engine.running.run import Run
from ..._engine.running.steps import EachHost, Once, Step
from ..slurm.head import Head
from ..slurm.variables import location_of, node_name
from ..verify.playbook import Verify, report_lines
from ..verify.spec import Order, Verdicts
from ..verify.trying import try_nodes
from . import telling, windows
from .windows import Wish

_SECONDS = {"m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Said:
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Notices:
    text: str


class Maintenance(Verify):
    def describe(self) -> None:
        given, run = self._given, self.run
        if not run.inventory.group("slurm_controller"):
            raise MusterError("maintenance is for a Slurm cluster, and the group slurm_controller is empty.")
        if not re.fullmatch(r"\w[\w.-]{0,60}", given["window"], re.ASCII):
            raise MusterError(f"window is {given['window']!r}. Give a name of letters, digits and _ . -")
        if given["step"] == "close":
            super().describe()
        elif given["step"] == "announce":
            run.note(self._wish(given))
        elif not all(is_blank(given[name]) for name in ("start", "duration")):
            raise MusterError("start and duration are for -e step=announce. Add that.")

    def plan(self) -> list[Once]:
        choosing = super().plan()[:1]
        steps = {
            "list": [],
            "announce": [Once("Reserve the window", self._announce, self._controller)],
            "cancel": [Once("Cancel the window", self._cancel, self._controller)],
            "close": [
                Once("Find the window", self._find, self._controller),
                *choosing,
                Once("Let that user into the window", self._admit, self._controller),
                Once("Run a job on each node", self._try_inside, self._submitter, waits_for="the jobs"),
                Once("Open the nodes that have passed", self._close, self._controller),
            ],
        }
        return [*steps[self._given["step"]], Once("List the windows", self._list, self._controller)]

    def steps(self) -> list[Step]:
        def is_due(run: Run, host: str) -> bool:
            is_login = run.inventory.is_in(host, "slurm_login") or host == self._submitter
            return is_login and not run.dry_run and self._given["step"] != "list"

        return [
            EachHost("Tell users at login", self._tell, is_due),
            Once("Name the nodes that stay shut", self._fail_for_bad_nodes, due=lambda run: run.find(Verdicts)),
        ]

    def report(self) -> list[str] | None:
        verdicts, notices = self.run.find(Verdicts), self.run.find(Notices)
        lines = [*(report_lines(self.run.recall(Order).user, verdicts) if verdicts else ())]
        lines += self.run.recall_or(Said()).lines
        if notices and self._given["step"] != "announce":
            lines += notices.text.splitlines() or ["No window is announced."]
        return lines or None

    @property
    def _given(self) -> FamilyVariables:
        return self.run.inventory.variables("maintenance", self.run.began[0])

    @property
    def _controller(self) -> str:
        return self.run.inventory.group("slurm_controller")[0]

    def _on(self, host: str) -> Caller[Head]:
        return self.run.on(host).using(location_of(self.run.inventory.variables_of(host)))

    def _wish(self, given: FamilyVariables) -> Wish:
        inventory = self.run.inventory
        start, duration, message = (
            None if is_blank(given[name]) else str(given[name]).strip() for name in ("start", "duration", "message")
        )
        length = re.fullmatch(r"([1-9][0-9]{0,3}) ?([mhd])", (duration or "").lower())
        if duration and not length:
            raise MusterError(f"duration is {duration!r}. Give minutes, hours or days, as in 90m, 8h or 2d.")
        if message and not (message.isprintable() and len(message) <= 200 and '"' not in message):
            raise MusterError("message must be one line of up to 200 characters, with no double quote.")
        nodes = None
        if not is_blank(given.variables.get("nodes")):
            hosts = [
                host
                for host in hosts_matching(self.run, given.variables.get("nodes"))
                if inventory.is_in(host, "slurm_compute")
            ]
            if not (nodes := [node_name(inventory.variables_of(host)) for host in hosts]):
                raise MusterError("nodes names no compute node. Correct it, or leave it out for all of them.")
        seconds = int(length[1]) * _SECONDS[length[2]] if length else None
        return Wish(given["window"], start, seconds, nodes, message, given["accept_waiting"])

    def _announce(self, run: Run) -> None:
        announced = self._on(self._controller).call(windows.announce, run.recall(Wish), run.dry_run)
        run.note(Said(announced.lines))
        if announced.refusal:
            raise MusterError(announced.refusal)
        if announced.changed:
            self._record("reserve")

    def _cancel(self, run: Run) -> None:
        self._on(self._controller).call(windows.cancel, self._given["window"], run.dry_run)
        self._record("cancel")

    def _find(self, run: Run) -> None:
        self._on(self._controller).call(windows.find_begun, self._given["window"])

    def _admit(self, run: Run) -> None:
        order, on_controller = run.recall(Order), self._on(self._controller)
        window = on_controller.call(windows.find_begun, self._given["window"])
        inside = {name: own for name, own in order.nodes.items() if name in window.nodes}
        known = {node_name(run.inventory.variables_of(host)) for host in run.inventory.group("slurm_compute")}
        if untried := (known & set(window.nodes)) - inside.keys():
            raise MusterError(f"{fold(untried)} is in the window, and would be opened untried. Drop nodes and --limit.")
        run.note(replace(order, nodes=inside, options=[*order.options, f"--reservation={window.name}"]))
        if not run.dry_run:
            on_controller.call(windows.admit, window.name, [order.user])

    def _try_inside(self, run: Run) -> None:
        if not run.dry_run:
            run.note(self._on(self._submitter).call(try_nodes, run.recall(Order)))

    def _close(self, run: Run) -> None:
        name, on_controller = self._given["window"], self._on(self._controller)
        if run.dry_run:
            self._record("close")
            return
        verdicts = run.recall(Verdicts)
        # That is more likely the fault of the user's account than of every node.
        if len(verdicts.faults) == len(verdicts.by_node):
            on_controller.call(windows.admit, name, [])
            raise MusterError("No node has passed, so the window stays. The summary says why.")
        faults = {node: ", ".join(each.partition(":")[0] for each in own) for node, own in verdicts.faults.items()}
        on_controller.call(windows.close, name, faults)
        self._record("close")

    def _list(self, run: Run) -> None:
        run.note(Notices(self._on(self._controller).call(windows.notices)))

    def _tell(self, run: Run, host: str) -> None:
        if run.on(host).call(telling.tell, run.recall(Notices).text):
            run.record(host, Outcome([Change("write", "the notice at login")]))

    def _fail_for_bad_nodes(self, run: Run) -> None:
        if faults := run.recall(Verdicts).faults:
            raise MusterError(
                f"{fold(faults)} did not pass, and stays drained. The summary says why. The playbook resume opens it."
            )

    def _record(self, verb: str) -> None:
        self.run.record(self._controller, Outcome([Change(verb, f"the window {self._given['window']}")]))

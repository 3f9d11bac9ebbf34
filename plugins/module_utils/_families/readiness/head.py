"""The part of a head of OpenPBS or Grid Engine: it asks its nodes, and closes and opens them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import field
from functools import partial

from ..._core.records import dataclass
from ..._drivers.gridengine.client import GridEngine, batches
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import Installation
from ..._engine.lifecycle import Wanted
from ..._engine.machine import Machine
from ..._engine.schedulers import NodeOrder
from ..._host.names import short
from ..registry import scheduler_named
from .asking import ask_all
from .keeping import Faults, Keeper, Log
from .spec import GRIDENGINE_PROLOG, AskedNodes

_SECONDS_BETWEEN_ROUNDS = 10


@dataclass
class Rounds:
    """One scheduler's."""

    name: str
    asked: AskedNodes
    machine: Machine
    log: Log
    _with_prolog: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._location = self.asked.schedulers[self.name]
        # For `present` or `online`, each node would be compared with settings that only a run has.
        order = NodeOrder([], Wanted("drained"), None, self._location)
        self._keeper = Keeper(
            partial(scheduler_named(self.name).nodes, self.machine, order), self.machine.clock, self.log
        )
        self._faults = Faults(self.log)

    def take_one(self) -> None:
        with self._faults.logged():
            names = {short(name): name for name in (*self._joined(), *self.asked.names[self.name])}
            lacks = ask_all(self.asked.port, list(names.values()))
            self._keeper.keep(lacks)
            if self.name == "gridengine":
                self._give_prolog(lacks)

    def _joined(self) -> list[str]:
        if self.name == "gridengine":
            return self._engine().names("-sel")
        return [each.host for each in Pbs(self.machine.runner, Installation.find(self._location["prefix"])).vnodes()]

    def _engine(self) -> GridEngine:
        return GridEngine(self.machine.runner, self._location["root"], self._location["cell"])

    def _give_prolog(self, names: Collection[str]) -> None:
        """In each host's own configuration, since a host that lacks the script would fail on it."""
        engine = self._engine()
        with_own = {short(name): name for name in engine.names("-sconfl")}
        due = [name for name in names if name not in self._with_prolog or short(name) not in with_own]
        if not due or _has_prolog(_configurations(engine.show("-sconf"))["global"]):
            return
        shown = (
            engine.show("-sconf", ",".join(batch))
            for batch in batches(filter(None, (with_own.get(short(name)) for name in due)))
        )
        own = _configurations("".join(shown))
        for name in due:
            if not _has_prolog(text := own.get(short(name), "")):
                lines = re.sub(r"(?m)^prolog\s.*\n", "", text) + f"prolog {GRIDENGINE_PROLOG}\n"
                engine.configure_host(with_own.get(short(name), name), lines, is_new=short(name) not in with_own)
            self._with_prolog.add(name)


def ask_nodes(asked: AskedNodes, machine: Machine, log: Log, once: bool) -> None:
    every = [Rounds(name, asked, machine, log) for name in asked.schedulers]
    while True:
        for rounds in every:
            rounds.take_one()
        if once:
            return
        machine.clock.sleep(_SECONDS_BETWEEN_ROUNDS)


def _configurations(printed: str) -> Mapping[str, str]:
    return {short(name): text for name, text in re.findall(r"(?m)^#(\S+):\n((?:[^#].*\n)*)", printed)}


def _has_prolog(configuration: str) -> bool:
    return bool(re.search(r"(?im)^prolog\s+(?!none\s*$)\S", configuration))

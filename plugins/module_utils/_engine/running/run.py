"""One run, as a step on the control node sees it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import field
from functools import cached_property
from typing import Any, TypeVar

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..calls import reference
from ..family import AnyFamily, Cluster, Family, Host
from ..inventory import Inventory
from ..machine import Machine
from ..outcome import Change, Outcome
from .caller import Caller, Link
from .store import Store

Note = TypeVar("Note")


@dataclass(frozen=True)
class Faults:
    """By host. A step that runs once cannot fail one host in Ansible, so the run's last step does."""

    by_host: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Changes:
    made: list[Change] = field(default_factory=list)


@dataclass(frozen=True)
class Advice:
    """What the summary says to do next."""

    sentences: list[str] = field(default_factory=list)


@dataclass
class Run:
    inventory: Inventory
    store: Store
    link: Link
    clock: Clock
    # The hosts that Ansible still has.
    in_play: Collection[str]
    # The secrets that an earlier step fetched from a host. They are in Ansible's memory only.
    revealed: Mapping[str, str] = field(default_factory=dict)
    # What this task has to report.
    outcomes: list[Outcome] = field(default_factory=list)
    returned: dict[str, Any] = field(default_factory=dict)

    @property
    def dry_run(self) -> bool:
        return self.inventory.check_mode

    def describe(self, families: Iterable[AnyFamily]) -> None:
        """Checks their part of the inventory. Those that it uses become `self.families`."""
        slips = self.inventory.misspelt_groups()
        try:
            used = [family.name for family in families if self._describe(family)]
        except MusterError as fault:
            raise MusterError(" ".join([str(fault), *slips])) from None
        self.store.put(used, "families")
        self.warn(*slips, *self.inventory.warnings)

    def _describe(self, family: AnyFamily) -> bool:
        spec = family.describe(self.inventory) if family.is_used(self.inventory) else None
        if not spec:
            return False
        self.store.put(spec.cluster, "cluster", family.name)
        self.store.put(list(spec.hosts), "hosts", family.name)
        self.store.put(spec.nodes, "nodes", family.name)
        for name, host in spec.hosts.items():
            self.store.put(host, "host", family.name, name)
        for note in spec.notes:
            self.note(note)
        return True

    @property
    def families(self) -> list[AnyFamily]:
        used = self.store.get(list[str], "families") or []
        return [family for family in self.inventory.families if family.name in used]

    def cluster(self, family: Family[Cluster, Any]) -> Cluster:
        return self.store.require(family.cluster_type, "cluster", family.name)

    def host(self, family: Family[Any, Host], name: str) -> Host:
        return self.store.require(family.host_type, "host", family.name, name)

    def nodes(self, family: AnyFamily) -> dict[str, str]:
        """A scheduler's: each node's host, also outside the run."""
        return self.store.get(dict[str, str], "nodes", family.name) or {}

    def has(self, family: AnyFamily, name: str) -> bool:
        return self.store.has("host", family.name, name)

    def hosts(self, family: AnyFamily) -> list[str]:
        """Its hosts in this run that have neither failed nor been lost, in the order of the play."""
        own = set(self.store.get(list[str], "hosts", family.name) or [])
        return [name for name in self.alive if name in own]

    @property
    def began(self) -> list[str]:
        """The hosts that the run started with."""
        return self.store.require(list[str], "began")

    @property
    def alive(self) -> list[str]:
        return [name for name in self.in_play if name not in self.faults]

    def is_alive(self, name: str) -> bool:
        return name not in self.faults and name in self.in_play

    @cached_property
    def faults(self) -> dict[str, str]:
        return dict(self.recall_or(Faults()).by_host)

    def fail(self, faults: Mapping[str, str]) -> None:
        """Takes these hosts out of the run, each with its message. Only for a step that runs once."""
        self.faults.update({name: fault for name, fault in faults.items() if name not in self.faults})
        self.note(Faults(self.faults))

    def note(self, value: object, host: str = "") -> None:
        """Keeps a dataclass for later steps: one of each class for the run, and one for each host."""
        self.store.put(value, "note", reference(type(value)), host)

    def find(self, kind: type[Note], host: str = "") -> Note | None:
        return self.store.get(kind, "note", reference(kind), host)

    def recall(self, kind: type[Note], host: str = "") -> Note:
        found = self.find(kind, host)
        if found is None:
            raise MusterError(f"{host or 'An earlier step'} gave no answer earlier in this run. Run it again.")
        return found

    def recall_or(self, default: Note, host: str = "") -> Note:
        found = self.find(type(default), host)
        return default if found is None else found

    def on(self, host: str, secrets: Mapping[str, str] | None = None, unseen: bool = False) -> Caller[Machine]:
        """A step can call only the host that it is for. Use `unseen` if the result holds a secret."""
        return Caller(host, self.link, self.store, self.clock, self.dry_run, secrets or {}, unseen)

    def record(self, host: str, outcome: Outcome) -> None:
        """For this task's result, and for the summary."""
        self.outcomes.append(outcome)
        if outcome.changes:
            self.note(Changes([*self.recall_or(Changes(), host).made, *outcome.changes]), host)

    def warn(self, *warnings: str) -> None:
        self.outcomes.append(Outcome(warnings=list(warnings)))

    def advise(self, sentence: str, host: str = "") -> None:
        """A step for each host gives its host, and writes {hosts} where the summary is to name them."""
        self.note(Advice([*self.recall_or(Advice(), host).sentences, sentence]), host)

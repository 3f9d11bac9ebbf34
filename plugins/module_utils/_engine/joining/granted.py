"""The scheduler objects that Muster made, and the attributes that it set. Kept on the scheduler's head.

PBS and Grid Engine hold their configuration themselves, and admins change it by hand too. Only this record tells
what may be taken back when the inventory stops declaring it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from pathlib import Path
from typing import Optional

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from . import removals

Attributes = Mapping[str, Optional[str]]  # None stands for an attribute that is not set
Same = Callable[[str, str, str], bool]  # whether an attribute's two values mean the same


@dataclass(frozen=True)
class SetAttribute:
    before: str | None
    # What Muster set. While a change is under way there are two values, since either may be in force.
    given: list[str | None]


@dataclass(frozen=True)
class Grant:
    made: bool = False
    attributes: dict[str, SetAttribute] = field(default_factory=dict)


@dataclass(frozen=True)
class GrantedObjects:
    kinds: dict[str, dict[str, Grant]] = field(default_factory=dict)  # by kind, such as queue, and then by name


GRANTED_OBJECTS_FORMAT = Format(GrantedObjects)


@dataclass(frozen=True)
class Plan:
    """What is due for the objects of one kind. Each mapping is by the object's name."""

    create: dict[str, dict[str, str | None]] = field(default_factory=dict)  # with the declared attributes
    change: dict[str, dict[str, str | None]] = field(default_factory=dict)  # with those that differ
    delete: list[str] = field(default_factory=list)
    during: dict[str, Grant] = field(default_factory=dict)  # the record that is right however far the changes get
    after: dict[str, Grant] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.create or self.change or self.delete)


def same_text(key: str, first: str, second: str) -> bool:
    return first == second


def plan(
    declared: Mapping[str, Attributes] | None,
    observed: Mapping[str, Attributes],
    granted: Mapping[str, Grant],
    same: Same = same_text,
    template: Attributes | None = None,
) -> Plan:
    """Compares the objects of one kind. `declared` is None if the variable is unset, and then nothing is due.

    An attribute that is no longer declared gets its earlier value back, unless someone has changed it since. An object
    that is no longer declared is deleted if Muster made it. `template` has the attributes of a new object.
    """
    if declared is None:
        return Plan(during=dict(granted), after=dict(granted))
    due = Plan()
    for name in {**declared, **granted}:
        grant = granted.get(name, Grant())
        if name not in observed:
            if name in declared:
                due.create[name] = dict(declared[name])
                ours = _now_set(declared[name], template or {}, {})
                due.during[name] = due.after[name] = Grant(True, ours)
            continue
        if name not in declared and grant.made:
            due.delete.append(name)
            due.during[name] = grant
            continue
        wanted, has = declared.get(name, {}), observed[name]
        if differing := _differing(wanted, has, grant, same):
            due.change[name] = differing
        ours = _now_set(wanted, has, grant.attributes)
        due.during[name] = Grant(grant.made, _either(grant.attributes, ours))
        if grant.made or ours:
            due.after[name] = Grant(grant.made, ours)
    return due


def _differing(wanted: Attributes, has: Attributes, grant: Grant, same: Same) -> dict[str, str | None]:
    def holds(key: str, value: str | None) -> bool:
        now = has.get(key)
        return now is value if now is None or value is None else same(key, now, value)

    earlier = {key: each.before for key, each in grant.attributes.items() if any(holds(key, v) for v in each.given)}
    return {key: value for key, value in {**earlier, **wanted}.items() if not holds(key, value)}


def _now_set(wanted: Attributes, has: Attributes, known: Mapping[str, SetAttribute]) -> dict[str, SetAttribute]:
    return {
        key: SetAttribute(known[key].before if key in known else has.get(key), [value]) for key, value in wanted.items()
    }


def _either(old: Mapping[str, SetAttribute], new: Mapping[str, SetAttribute]) -> dict[str, SetAttribute]:
    both = {
        key: SetAttribute(old[key].before, list(dict.fromkeys([*old[key].given, *new[key].given])))
        for key in old.keys() & new.keys()
    }
    return {**old, **new, **both}


@dataclass(frozen=True)
class Granted:
    """The record's file. Whoever writes it holds the cluster's lock."""

    path: Path

    @classmethod
    def of(cls, family: str) -> Granted:
        return cls(removals.FOLDER / f"{family}-granted.json")

    def read(self, kind: str) -> dict[str, Grant]:
        return self._kinds().get(kind, {})

    @contextmanager
    def carrying_out(self, plans: Mapping[str, Plan]) -> Iterator[None]:
        """Wraps the changes of these plans, by kind, so that a run that is cut short forgets nothing."""
        self._write({kind: each.during for kind, each in plans.items() if each})
        yield
        self._write({kind: each.after for kind, each in plans.items()})

    def _kinds(self) -> dict[str, dict[str, Grant]]:
        fix = "Restore it, or delete it: Muster then takes every queue and setting for the site's own."
        found = stored.load(self.path, GRANTED_OBJECTS_FORMAT, fix)
        return found.kinds if found else {}

    def _write(self, changed: Mapping[str, dict[str, Grant]]) -> None:
        before = self._kinds()
        kinds = {kind: grants for kind, grants in {**before, **changed}.items() if grants}
        if kinds != before:
            stored.save(self.path, GRANTED_OBJECTS_FORMAT, GrantedObjects(kinds), 0o644)

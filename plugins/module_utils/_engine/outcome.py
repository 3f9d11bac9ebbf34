"""What a step changed, in the words of the run's summary."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import field
from typing import Any

from .._core.errors import some_of
from .._core.records import dataclass

_SETTING = re.compile(r"([A-Za-z_][\w.-]*)=(\"[^\"]*\"|\S*)")
_JSON_MEMBER = re.compile(r'\s*"([A-Za-z_][\w.-]*)": (.*?),?')
# A line of Slurm's that starts with one of these describes the thing that it names.
_NAMED_LINES = {"PartitionName": "partition", "NodeName": "node", "NodeSet": "node set", "SwitchName": "switch"}


@dataclass(frozen=True)
class Change:
    """The summary lists the subjects of one verb together."""

    verb: str
    subject: str


@dataclass(frozen=True)
class Diff:
    name: str
    before: str
    after: str

    @property
    def change(self) -> Change:
        settings = changed_settings(self.before, self.after) if self.before and self.after else []
        if settings:
            return Change("edit", f"{self.name} ({some_of(settings, 8)})")
        return Change("write" if self.after else "empty", self.name)


@dataclass(frozen=True)
class Outcome:
    changes: list[Change] = field(default_factory=list)
    diffs: list[Diff] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of_module(cls, result: Mapping[str, Any], *changes: Change) -> Outcome:
        """From a result in a public module's shape. `changes` say what it did beside writing files, if it changed."""
        shown = result.get("diff", [])
        diffs = [_diff_of(each) for each in (shown if isinstance(shown, list) else [shown])]
        made = [*(each.change for each in diffs if each.name), *changes] if result["changed"] else []
        return cls(made, diffs, list(result.get("warnings", [])))


def _diff_of(shown: Mapping[str, Any]) -> Diff:
    """From any of the shapes in which Ansible takes a diff."""
    sides = [shown.get("before", ""), shown.get("after", shown.get("prepared", ""))]
    texts = [side if isinstance(side, str) else json.dumps(side, indent=1, sort_keys=True) + "\n" for side in sides]
    return Diff(shown.get("after_header", ""), *texts)


def changed_settings(before: str, after: str) -> list[str]:
    """The names, and never the values, of the settings in which two versions of a file differ."""
    old, new = (text.splitlines() for text in (before, after))
    same = set(old) & set(new)
    had, has = (_settings([line for line in lines if line not in same]) for lines in (old, new))
    whole = [name for name in {**had, **has} if (name in had) != (name in has)]
    differing = [name for name in {**had, **has} if had.get(name) != has.get(name)]
    owners = set(whole)
    return [name for name in differing if name.partition(" of ")[2] not in owners]


def _settings(lines: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in lines:
        if member := _JSON_MEMBER.fullmatch(line):
            found.setdefault(member[1], []).append(member[2])
        elif first := _SETTING.match(line):
            if first[1] in _NAMED_LINES:
                owner = f"{_NAMED_LINES[first[1]]} {first[2]}"
                found[owner] = []
                found |= {f"{key} of {owner}": [value] for key, value in _SETTING.findall(line)[1:]}
            else:
                found.setdefault(first[1], []).append(line)
    return found

"""One look at a Grid Engine cell: its hosts, groups, queues and jobs, and how they refer to each other."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any

from ..._core.errors import MusterError, did_you_mean
from ..._core.records import dataclass
from .client import GridEngine
from .complexes import ComplexTable, understood
from .replies import Job, QueueInstance, assignments, listed, overrides

SUBSETS = ("hosts", "hostgroups", "queues", "parallel_environments", "jobs", "complexes")


@dataclass(frozen=True)
class Cell:
    hosts: dict[str, dict[str, str]]
    unresolved: list[str]
    groups: dict[str, list[str]]
    queues: dict[str, dict[str, str]]
    admin_hosts: list[str]
    submit_hosts: list[str]
    instances: list[QueueInstance]
    jobs: list[Job]

    @classmethod
    def read(cls, engine: GridEngine) -> Cell:
        groups = {name: listed(each["hostlist"]) for name, each in engine.objects("group").items()}
        return cls(
            *engine.hosts(),
            groups,
            engine.objects("queue"),
            engine.names("-sh"),
            engine.names("-ss"),
            *engine.activity(),
        )

    def reached_from(self, members: Iterable[str]) -> set[str]:
        """The hosts and groups that a host list names, through nested groups."""
        found, open_names = set(), list(members)
        while open_names:
            if (name := open_names.pop()) not in found:
                found.add(name)
                open_names += self.groups.get(name, [])
        return found


def overview(
    engine: GridEngine, subsets: Collection[str], wanted: list[str] | None, relevant_only: bool
) -> dict[str, Any]:
    cell, table = Cell.read(engine), engine.complexes()
    instances: dict[str, dict[str, Any]] = {}
    for each in cell.instances:
        instances.setdefault(each.host, {})[each.queue] = {
            k: v for k, v in asdict(each).items() if k not in ("queue", "host")
        }
    found = {
        "hosts": {
            name: {
                "complex_values": _typed(assignments(each["complex_values"]), table),
                "load_values": _typed(assignments(each.get("load_values", "")), table),
                "admin_host": name in cell.admin_hosts,
                "submit_host": name in cell.submit_hosts,
                "queues": instances.get(name, {}),
            }
            for name, each in cell.hosts.items()
        },
        "hostgroups": {
            name: {"members": members, "hosts": _hosts(cell, members)} for name, members in cell.groups.items()
        },
        "queues": {
            name: {
                "hosts": _hosts(cell, listed(each["hostlist"])),
                "slot_overrides": overrides(each["slots"]),
                "settings": each,
            }
            for name, each in cell.queues.items()
        },
        "parallel_environments": engine.objects("pe") if "parallel_environments" in subsets else {},
        "jobs": [{**asdict(job), "requests": _typed(job.requests, table)} for job in cell.jobs],
        "complexes": _complexes(engine, cell, table, wanted, relevant_only) if "complexes" in subsets else {},
    }
    return {"changed": False, **{key: found[key] for key in subsets}}


def _complexes(
    engine: GridEngine, cell: Cell, table: ComplexTable, wanted: list[str] | None, relevant_only: bool
) -> dict[str, Any]:
    chosen = list(table.by_name.values()) if wanted is None else []
    for word in wanted or ():
        if not (each := table.find(word)):
            raise MusterError(
                f"Grid Engine has no complex {word}, by name or shortcut. Check it.{did_you_mean(word, table.by_name)}"
            )
        chosen.append(each)
    if relevant_only:
        texts = [each["complex_values"] for each in (*cell.hosts.values(), *cell.queues.values())] + [
            engine.show("-se", "global")
        ]
        used = {name for job in cell.jobs for name in job.requests}
        used |= {word.split("=")[-2] for text in texts for word in listed(text.replace("[", " ")) if "=" in word}
        chosen = [
            each for each in chosen if each.name in used or each.consumable != "NO" or each.requestable == "FORCED"
        ]
    return {each.name: {**asdict(each), "default": understood(each.default, each.type)} for each in chosen}


def _hosts(cell: Cell, members: Iterable[str]) -> list[str]:
    return sorted(name for name in cell.reached_from(members) if not name.startswith("@"))


def _typed(values: dict[str, str], table: ComplexTable) -> dict[str, Any]:
    return {name: understood(text, each.type) if (each := table.find(name)) else text for name, text in values.items()}

"""Which queues and parallel environments a Grid Engine host gets from its host groups."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase

from ..._core.records import dataclass
from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.replies import listed, overrides
from ..._host.names import short
from ..gridengine.access import Access, setting_at
from ..gridengine.master import DEFAULT_GROUP


@dataclass(frozen=True)
class Layout:
    cell: Cell
    environments: Mapping[str, Mapping[str, str]]

    def closure(self, places: Collection[str]) -> frozenset[str]:
        """These hosts or groups, and every group that holds one of them."""
        found = set(places)
        while more := {name for name, members in self.cell.groups.items() if not found.isdisjoint(members)} - found:
            found |= more
        return frozenset(found)

    def queues_at(self, places: Collection[str]) -> list[str]:
        return [name for name, each in self.cell.queues.items() if not set(places).isdisjoint(listed(each["hostlist"]))]

    def routes(self, places: Collection[str], queues: Collection[str] | None = None) -> frozenset[str]:
        """Each way in which a job can get there: QUEUE_KEY, QUEUE_KEY@@GROUP, and either of them followed by /PE."""
        found: set[str] = set()
        queues = self.queues_at(places) if queues is None else queues
        for name, queue in self.cell.queues.items():
            if name in queues:
                queue_key = Access.at(queue, places).queue_key(name)
                ways = [queue_key, *(f"{queue_key}@{place}" for place in places if place.startswith("@"))]
                ends = [f"/{each}" for each in listed(setting_at(queue["pe_list"], places))]
                if "BATCH" in setting_at(queue["qtype"], places):
                    ends.append("")
                found.update(way + end for way in ways for end in ends)
        return frozenset(found)

    def memberships(self) -> Iterator[tuple[tuple[str, ...], bool]]:
        """The host groups that a new VM could join, by seq_no, and whether they are there for parallel jobs alone."""
        found: dict[tuple[str, ...], tuple[bool, int]] = {}
        for queue in self.cell.queues.values():
            direct = [name for name in listed(queue["hostlist"]) if name.startswith("@")]
            reached, dedicated = self.cell.reached_from(direct), overrides(queue["pe_list"])
            for group in dict.fromkeys([*direct, *sorted(reached), *dedicated]):
                if direct and group in self.cell.groups:
                    groups = (group,) if group in reached else (group, direct[0])
                    order = setting_at(queue["seq_no"], self.closure(groups))
                    found.setdefault(groups, (group in dedicated, int(order) if order.isdecimal() else 0))
        ranked = sorted(found.items(), key=lambda each: each[1]) or [((DEFAULT_GROUP,), (False, 0))]
        return ((groups, parallel) for groups, (parallel, order) in ranked)

    def asked_routes(self, patterns: Collection[str], queue_keys: Mapping[str, str]) -> tuple[set[str], list[str]]:
        """The routes that a job's -q allows, and the hosts that it names.

        `queue_keys` maps each usable key to its queue.
        """
        routes: set[str] = set()
        hosts = []
        for name, place in (pattern.partition("@")[::2] for pattern in patterns or ["*"]):
            matching = [queue_key for queue_key, queue in queue_keys.items() if fnmatchcase(queue, name)]
            groups = (
                [f"@{group}" for group in self.cell.groups if fnmatchcase(group, place)] if place[:1] == "@" else [""]
            )
            routes |= {queue_key + group for queue_key in matching for group in groups}
            hosts.append("*" if place[:1] in ("", "@") else short(place))
        return routes, [] if "*" in hosts else hosts

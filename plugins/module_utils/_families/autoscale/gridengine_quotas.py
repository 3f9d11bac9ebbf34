"""Grid Engine's resource quota sets: which rules bind a job, wherever it might run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import NamedTuple

from ..._drivers.gridengine.replies import assignments, listed
from ..._host.names import short
from .gridengine_layout import Layout

_FILTERS = ("users", "projects", "pes", "queues", "hosts")


class Location(NamedTuple):
    """A queue on some hosts, as far as the rules can tell them apart."""

    queue: str
    host_filters: frozenset[str]  # those that the hosts pass


class Cap(NamedTuple):
    name: str
    resource: str
    most: str


class Quotas:
    def __init__(self, printed: str, layout: Layout, is_member: Callable[[str, str], bool]) -> None:
        self.sets, self._layout, self._is_member = parse_quota_sets(printed), layout, is_member
        self._host_filters = {each["hosts"] for rules in self.sets.values() for each, _caps in rules if "hosts" in each}
        self._places = cache(lambda *members: layout.closure(members))

    def location(self, queue: str, *members: str) -> Location:
        """The location of a queue on a host, or on the groups that a new VM would join."""
        places = self._places(*members) if self._host_filters else ()

        def matches(word: str) -> bool:
            if word.startswith("@"):
                return any(fnmatchcase(place, word) for place in places)
            return word == "*" or any(fnmatchcase(short(place), short(word)) for place in places if place[0] != "@")

        return Location(queue, frozenset(text for text in self._host_filters if _passes(text, matches)))

    def locations(self, routes: Collection[str]) -> frozenset[Location]:
        return frozenset(location for route in routes if self.sets for location in self._locations_by_route[route])

    @cached_property
    def _locations_by_route(self) -> Mapping[str, set[Location]]:
        found, layout = defaultdict(set), self._layout
        for members in (*((host,) for host in layout.cell.hosts), *(groups for groups, _own in layout.memberships())):
            for queue in layout.queues_at(places := self._places(*members)):
                for route in layout.routes(places, [queue]):
                    found[route].add(self.location(queue, *members))
        return found

    def caps(self, user: str, project: str, environment: str, location: Location) -> Iterator[tuple[str, Cap]]:
        """For each set, the caps of the first rule that applies.

        A rule for each host binds nothing, since a new VM brings room.
        """
        job = {"users": user, "projects": project, "pes": environment, "queues": location.queue}
        for name, rules in self.sets.items():
            for number, (filters, caps) in enumerate(rules, 1):
                if all(
                    text in location.host_filters if key == "hosts" else self._admits(text, job[key])
                    for key, text in filters.items()
                ):
                    each = [key for key, text in filters.items() if text.startswith("{")]
                    if "hosts" not in each:
                        whom = f" for {', '.join(job[key] for key in each)}" if each else ""
                        for resource, most in caps.items():
                            yield name, Cap(f"{resource}={most} of the quota {name}/{number}{whom}", resource, most)
                    break

    def binding(
        self, user: str, project: str, environment: str, locations: Collection[Location]
    ) -> Iterator[list[Cap]]:
        """Caps that between them cover every location: the job needs room in one of each list."""
        found: dict[tuple[str, str], list[Cap]] = defaultdict(list)
        for location in locations:
            for name, cap in self.caps(user, project, environment, location):
                found[name, cap.resource].append(cap)
        return (sorted(set(caps)) for caps in found.values() if len(caps) == len(locations))

    def _admits(self, text: str, value: str) -> bool:
        return _passes(
            text,
            lambda word: (
                self._is_member(word[1:], value) if word[:1] == "@" else bool(value) and fnmatchcase(value, word)
            ),
        )


def _passes(text: str, matches: Callable[[str], bool]) -> bool:
    words = listed(text.strip("{}"))
    wanted = [word for word in words if not word.startswith("!")]
    return (not wanted or any(map(matches, wanted))) and not any(matches(w[1:]) for w in words if w.startswith("!"))


def parse_quota_sets(printed: str) -> dict[str, list[tuple[dict[str, str], dict[str, str]]]]:
    """The enabled quota sets, each as its rules' filters and limits."""
    found = {}
    for block in re.split(r"(?m)^\s*\{\s*$", re.sub(r"\s*\\\r?\n\s*", " ", printed)):
        name = re.search(r"(?m)^\s*name\s+(\S+)", block)
        if name and not re.search(r"(?im)^\s*enabled\s+(false|0)", block):
            rules = (
                re.sub(r",\s+", ",", line).rpartition(" to ") for line in re.findall(r"(?m)^\s*limit(\s.*)", block)
            )
            found[name[1]] = [
                (dict(re.findall(rf"\b({'|'.join(_FILTERS)})\s+(\S+)", filters)), assignments(caps))
                for filters, to, caps in rules
            ]
    return found

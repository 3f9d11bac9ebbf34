"""Who may use a queue or a parallel environment."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from itertools import product
from typing import NamedTuple

from ..._drivers.gridengine.client import GridEngine
from ..._drivers.gridengine.replies import Job, listed, overrides
from ..._host.paths import groups_of_user


class Access(NamedTuple):
    """Who may use a parallel environment, or a queue on some of its hosts."""

    user_lists: tuple[str, ...]
    xuser_lists: tuple[str, ...]
    projects: tuple[str, ...]
    xprojects: tuple[str, ...]

    @classmethod
    def at(cls, guarded: Mapping[str, str], places: Collection[str] = ()) -> Access:
        return cls(*(tuple(listed(setting_at(guarded.get(key, ""), places))) for key in cls._fields))

    @classmethod
    def anywhere(cls, queue: Mapping[str, str]) -> set[Access]:
        """Every access that a host of the queue can have.

        A host that is in several groups may get each list from another.
        """
        choices = ((setting_at(queue[key], ()), *overrides(queue[key]).values()) for key in cls._fields)
        return {cls(*each) for each in product(*({tuple(listed(text)) for text in texts} for texts in choices))}

    def queue_key(self, queue: str) -> str:
        """The queue's name with its lists, so that hosts on which they differ have different routes."""
        lists = " ".join(f"{key}={','.join(names)}" for key, names in self._asdict().items() if names)
        return f"{queue}[{lists}]" if lists else queue


class Usersets:
    def __init__(self, engine: GridEngine) -> None:
        self._lists = {name: listed(each["entries"]) for name, each in engine.objects("userset").items()}

    def has(self, userset: str, user: str) -> bool:
        entries = self._lists.get(userset, [])
        return user in entries or any(f"@{group}" in entries for group in groups_of_user(user))

    def admits(self, job: Job, access: Access) -> bool:
        return (
            (not access.user_lists or any(self.has(name, job.user) for name in access.user_lists))
            and not any(self.has(name, job.user) for name in access.xuser_lists)
            and (not access.projects or job.project in access.projects)
            and job.project not in access.xprojects
        )


def setting_at(value: str, places: Collection[str]) -> str:
    """A queue's setting on a host that is in these places. A host's override beats a group's, and that the default."""
    own = {place: text for place, text in overrides(value).items() if place in places}
    return own[min(own, key=lambda place: place.startswith("@"))] if own else re.sub(r",?\s*\[.*", "", value)

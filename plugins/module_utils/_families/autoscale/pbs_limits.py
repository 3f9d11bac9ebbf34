"""The limits of PBS's server and queues on what may run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..._drivers.pbs.replies import Job, parse_limits
from ..._drivers.pbs.values import Resource, understood
from .model import Limit

_OLD_STYLE = {
    "max_running": "overall",
    **dict.fromkeys(("max_user_run", "max_user_res"), "user"),
    **dict.fromkeys(("max_group_run", "max_group_res"), "group"),
}


class RunLimits:
    def __init__(self, listing: Mapping[str, Any], jobs: Sequence[Job], resources: Mapping[str, Resource]) -> None:
        self._resources = resources
        levels = {"": next(iter(listing["Server"].values())), **listing["Queue"]}
        # By queue, or "" for the server. Then by resource and kind, and by whom it names.
        self._rules: dict[str, dict[tuple[str, str], dict[str, str]]] = {}
        # A server has limits of one style only.
        self._old_names: dict[tuple[str, str], str] = {}
        for queue, attributes in levels.items():
            rules = self._rules[queue] = {}
            for each in parse_limits(attributes):
                if each["limit"] in ("max_run", "max_run_res"):
                    rules.setdefault((each["resource"], each["kind"]), {})[each["name"]] = each["value"]
            for key, text in attributes.items():
                name, resource = key.partition(".")[::2]
                if name == "resources_available":
                    rules[resource, "stock"] = {"PBS_ALL": text}
                elif name in _OLD_STYLE:
                    rules[resource, _OLD_STYLE[name]] = {"PBS_GENERIC": text}
                    self._old_names[resource, _OLD_STYLE[name]] = key
        self._subjobs = {job.id: job.most_subjobs for job in jobs if job.is_array and job.most_subjobs}

    def of(self, job: Job) -> Iterator[Limit]:
        for queue in ("", job.queue):
            for (resource, kind), by_name in self._rules.get(queue, {}).items():
                who = {"user": job.user, "group": job.group, "project": job.project}.get(kind, "PBS_ALL")
                text = by_name.get(who, by_name.get("PBS_GENERIC", ""))
                most, cost = (self._number(resource, text), self._number(resource, job.resources.get(resource, "0")))
                if most is not None:
                    owner = f"the queue {queue}" if queue else "the server"
                    name = f"{self._old_names.get((resource, kind)) or _attribute(resource, kind)}={text} of {owner}"
                    if who != "PBS_ALL":
                        name += f" for the {kind} {who}"
                    yield Limit(name, name, most, (cost or 0) if resource else 1)
        if self._subjobs and (most := self._subjobs.get(parent := _parent(job.id))):
            yield Limit(f"max_run_subjobs={most} of {parent}", parent, most)

    def _number(self, resource: str, text: str) -> float | None:
        value = understood(text, self._resources[resource].type if resource in self._resources else "long")
        return value if isinstance(value, (int, float)) and not isinstance(value, bool) else None


def _attribute(resource: str, kind: str) -> str:
    """PBS's name for a limit."""
    if kind == "stock":
        return f"resources_available.{resource}"
    return f"max_run_res.{resource}" if resource else "max_run"


def _parent(job_id: str) -> str:
    return f"{job_id.partition('[')[0]}[]{job_id.partition(']')[2]}"

"""Grid Engine's limits on what may run: licences, parallel environments, access lists and quota sets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from ..gridengine.client import GridEngine
from ..gridengine.complexes import ComplexTable, understood
from ..gridengine.replies import Job, assignments, listed, parse_objects
from ..host.paths import groups_of_user
from .gridengine_layout import Access
from .model import Limit

_FILTERS = ("users", "projects", "pes", "queues", "hosts")


def usage(job: Job, table: ComplexTable) -> tuple[dict[str, float], dict[str, float]]:
    """What the job uses for each slot, and once. A consumable that it does not ask for counts with its default."""
    found: dict[str, dict[str, float]] = {"YES": {"slots": 1}, "JOB": {}}
    for name, each in table.consumables.items():
        amount = understood(job.requests.get(name, each.default), each.type)
        if name != "slots" and isinstance(amount, (int, float)) and amount > 0:
            found["YES" if each.consumable == "YES" else "JOB"][name] = amount
    return found["YES"], found["JOB"]


class RunLimits:
    def __init__(
        self,
        engine: GridEngine,
        table: ComplexTable,
        environments: Mapping[str, Mapping[str, str]],
        jobs: Sequence[Job],
    ) -> None:
        self._table, self._environments = table, environments
        self.global_values = assignments(
            parse_objects(engine.show("-se", "global"), "hostname")["global"]["complex_values"]
        )
        self._jobs_per_user = int((re.findall(r"^maxujobs\s+([0-9]+)", engine.show("-ssconf"), re.M) or [0])[0])
        self._lists = {name: listed(each["entries"]) for name, each in engine.objects("userset").items()}
        self._quotas = parse_quota_sets(engine.quota_sets())
        self._at_once = engine.task_concurrency({job.id for job in jobs if job.tasks > 1 or "." in job.id})

    def admits(self, job: Job, access: Access) -> bool:
        return (
            (not access.user_lists or any(self._has(name, job.user) for name in access.user_lists))
            and not any(self._has(name, job.user) for name in access.xuser_lists)
            and (not access.projects or job.project in access.projects)
            and job.project not in access.xprojects
        )

    def _has(self, userset: str, user: str) -> bool:
        entries = self._lists.get(userset, [])
        return user in entries or any(f"@{group}" in entries for group in groups_of_user(user))

    def of(self, job: Job, environment: str, queues: Sequence[str]) -> Iterator[Limit]:
        caps = [(f"the global {name}={text}", name, text) for name, text in self.global_values.items()]
        if environment in self._environments:
            slots = self._environments[environment]["slots"]
            caps.append((f"the {slots} slots of the parallel environment {environment}", "slots", slots))
        caps += self._quota_caps(
            {"users": [job.user], "projects": [job.project], "pes": [environment], "queues": queues}
        )
        per_slot, once = usage(job, self._table) if caps else ({}, {})
        for name, resource, text in caps:
            each = self._table.find(resource)
            if each and isinstance(most := understood(text, each.type), (int, float)):
                yield Limit(name, name, most, per_slot.get(each.name, 0) * job.slots + once.get(each.name, 0))
        if self._jobs_per_user:
            yield Limit(f"maxujobs={self._jobs_per_user} for {job.user}", f"user {job.user}", self._jobs_per_user)
        if most := self._at_once.get(number := job.id.partition(".")[0]):
            yield Limit(f"its own -tc {most}", f"array {number}", most)

    def _quota_caps(self, job: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str, str]]:
        """In each set the first rule that applies counts. One for some hosts or queues leaves the job other ways."""
        for name, rules in self._quotas.items():
            for number, (filters, caps) in enumerate(rules, 1):
                verdicts = [self._passes(text, value) for key, text in filters.items() for value in job.get(key, ())]
                if all(verdicts) and filters.get("hosts", "*") == "*":
                    each = [
                        value for key, text in filters.items() if text.startswith("{") for value in job.get(key, ())
                    ]
                    whom = f" for {', '.join(each)}" * bool(each)
                    yield from (
                        (f"{key}={text} of the quota {name}/{number}{whom}", key, text) for key, text in caps.items()
                    )
                    break

    def _passes(self, text: str, value: str) -> bool:
        def matches(word: str) -> bool:
            return self._has(word[1:], value) if word.startswith("@") else bool(value) and fnmatchcase(value, word)

        words = listed(text.strip("{}"))
        wanted = [word for word in words if not word.startswith("!")]
        return (not wanted or any(map(matches, wanted))) and not any(matches(w[1:]) for w in words if w.startswith("!"))


def parse_quota_sets(printed: str) -> dict[str, list[tuple[dict[str, str], dict[str, str]]]]:
    """The enabled ones, each as its rules' filters and limits."""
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

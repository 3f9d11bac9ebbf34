"""The playbook doctor: says what is wrong with the cluster, and changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import field
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from .. import visit
from ..running.caller import UnreachableError
from ..running.converging import keep_looks, latest_look, share_of
from ..running.job import Job
from ..running.run import Run
from ..running.steps import Once


@dataclass(frozen=True)
class Findings:
    """One host's."""

    sentences: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class HeadFindings:
    """What the heads found, by host or node. A node need not be in the inventory."""

    by_name: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    lines: list[str]


def add_head_findings(run: Run, findings: Mapping[str, list[str]]) -> None:
    known = run.recall_or(HeadFindings()).by_name
    run.note(HeadFindings({name: [*known.get(name, []), *findings.get(name, [])] for name in {**known, **findings}}))


def _add_findings(run: Run, host: str, findings: Iterable[str]) -> None:
    run.note(Findings([*run.recall_or(Findings(), host).sentences, *findings]), host)


def findings_so_far(run: Run) -> list[str]:
    found = dict(run.recall_or(HeadFindings()).by_name)
    for host in run.began:
        found[host] = [*found.get(host, []), *run.recall_or(Findings(), host).sentences]
    return [f"{name}: {text}" for name in sorted(found) for text in dict.fromkeys(found[name])]


class Doctor(Job):
    def describe(self) -> None:
        self.run.describe(self.run.inventory.families)

    def before_probe(self) -> list[Once]:
        return [step for family in self.run.families for step in family.before_examination(self.run)]

    def probe(self, host: str) -> None:
        """It never fails, so that every host has its part in the report."""
        run = self.run
        families = [family for family in run.families if run.has(family, host)]
        if not families:
            return
        caller = run.on(host)
        try:
            looks = caller.call(visit.examine, [share_of(run, family, host) for family in families])
        except UnreachableError as error:
            _add_findings(
                run, host, [f"Ansible cannot reach it: {error.words}. Check that it is up, and its SSH settings."]
            )
        except MusterError as fault:
            _add_findings(run, host, [str(fault)])
        else:
            keep_looks(run, host, dict(zip(families, looks)), caller.clock_offset)
            for look in (latest_look(run, family, host) for family in families):
                _add_findings(run, host, filter(None, [*look.findings, look.fault]))
        # The task is then shown as ok, and not as skipped.
        run.warn()

    def plan(self) -> list[Once]:
        steps = [step for family in self.run.families for step in family.after_examination(self.run)]
        return [*steps, Once("Gather the findings", self._gather)]

    def report(self) -> list[str] | None:
        report = self.run.find(Report)
        return (report.lines or ["Nothing is wrong."]) if report else None

    def results(self) -> dict[str, Any]:
        report = self.run.find(Report)
        return {"findings": report.lines} if report else {}

    def _gather(self, run: Run) -> None:
        lines = findings_so_far(run)
        run.note(Report(lines))
        if lines:
            raise MusterError(f"doctor has {len(lines)} finding{'' if len(lines) == 1 else 's'}, listed below.")

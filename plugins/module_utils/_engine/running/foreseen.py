"""A scheduler's plan of its change, as the summary shows it and as whoever started the run is handed it."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from ..._core.hiding import hidden
from ..._core.records import dataclass
from ..._core.reporting import unified
from ..outcome import Diff
from .job import Asked
from .run import Run
from .store import PRIVATE_TEXTS


@dataclass(frozen=True)
class Foreseen:
    key: str  # among the run's results
    data: dict[str, Any]
    heading: str
    lines: list[str] = field(default_factory=list)  # none where there is nothing to say
    diffs: list[Diff] = field(default_factory=list)


def plan_lines(run: Run, stopped: bool) -> list[str]:
    """Ansible shows the diff only of a task that changes something, which a refused run does not have."""
    foreseen = run.find(Foreseen)
    if not (foreseen and foreseen.lines):
        return []
    asked = run.find(Asked)
    diff = _diff(run, foreseen) if asked and asked.diff and (stopped or run.dry_run) else ""
    return [foreseen.heading, *(f"  {line}" for line in (*diff.splitlines(), *foreseen.lines))]


def plan_results(run: Run) -> dict[str, Any]:
    foreseen = run.find(Foreseen)
    return {foreseen.key: {**foreseen.data, "diff": _diff(run, foreseen)}} if foreseen else {}


def _diff(run: Run, foreseen: Foreseen) -> str:
    private = run.store.get(list[str], PRIVATE_TEXTS) or []
    texts = (unified(each.name, hidden(each.before, private), hidden(each.after, private)) for each in foreseen.diffs)
    return "\n".join(filter(None, texts))

"""What the admins' page shows. Only root on the head can read it there, so each run leaves a copy with the portal."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import field
from functools import partial
from typing import TYPE_CHECKING, Any

from ..._core.errors import MusterError
from ..._core.files import read_text, write_atomically
from ..._core.records import dataclass
from ..._engine.machine import Machine
from .spec import NOTES, USER, Portal

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Once
    from ..slurm.head import Head

_MOST_CHANGES, _MOST_FINDINGS = 50, 500


@dataclass(frozen=True)
class Changes:
    rows: list[dict[str, Any]] = field(default_factory=list)


def noting_steps(portal: Portal, is_doctor: bool) -> list[Once]:
    from ..._engine.running.steps import Once

    def is_due(run: Run) -> bool:
        return run.is_alive(portal.host) and not run.dry_run

    return [
        Once("Read the changes for the portal", partial(_fetch, portal), portal.primary, is_due),
        Once("Bring the admins' page up to date", partial(_hand_over, portal, is_doctor), portal.host, is_due),
    ]


def _fetch(portal: Portal, run: Run) -> None:
    # The page says how old it is, and is no reason to fail a run.
    with suppress(MusterError):
        run.note(run.on(portal.primary).using(portal.primary_location).call(latest_changes))


def _hand_over(portal: Portal, is_doctor: bool, run: Run) -> None:
    from ..._engine.jobs.doctor import findings_so_far

    notes: dict[str, list[Any]] = {"changes": changes.rows} if (changes := run.find(Changes)) else {}
    if is_doctor:
        notes["findings"] = findings_so_far(run)[:_MOST_FINDINGS]
    with suppress(MusterError):
        run.on(portal.host).call(keep, notes)


def latest_changes(head: Head) -> Changes:
    from ..slurm import timeline
    from ..slurm.defaults import STATE_FOLDER

    home = head.home(STATE_FOLDER)
    entries = {number: timeline.read(home, number) for number in timeline.numbers_in(home)[: -_MOST_CHANGES - 1 : -1]}
    return Changes(
        [
            {"id": number, "when": each.began, "who": each.origin.user, "what": each.names[:8], "ending": each.ending}
            for number, each in entries.items()
            if each
        ]
    )


def keep(machine: Machine, notes: dict[str, list[Any]]) -> None:
    for name, rows in notes.items() if NOTES.is_dir() else ():
        write_atomically(NOTES / name, json.dumps(rows).encode(), 0o400, USER)


def read(name: str) -> tuple[list[Any], float | None]:
    """With the time at which it was left, if it ever was."""
    text = read_text(NOTES / name)
    return (json.loads(text), (NOTES / name).stat().st_mtime) if text else ([], None)

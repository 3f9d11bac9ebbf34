"""What a day-two job has switched off on this host. It is written down first, since the job may be killed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...._core import stored
from ...._core.errors import MusterError
from ...._core.files import make_folder
from ...._core.hostlist import fold
from ...._drivers.slurm.replies import NodeStatus
from ...._engine.lifecycle import ROLLING_REASON, UPGRADE_REASON
from ..head import Head

STOPPED = Path("/var/lib/muster/stopped.json")
RESTORING = Path("/var/lib/muster/restore.json")
# There while a dump is being loaded, so that half a database does not pass for a whole one.
LOADING = Path("/var/lib/muster/database-loading")


def note_stop(head: Head, daemons: Sequence[str], playbook: str, **facts: Any) -> None:
    note = {"playbook": playbook, "at": head.clock.now(), **facts}
    make_folder(STOPPED.parent, 0o755)
    stored.save(STOPPED, {**stored.load(STOPPED), **dict.fromkeys(daemons, note)})


def still_stopped(head: Head) -> dict[str, dict[str, Any]]:
    """A note lapses when its daemon starts, whoever starts it."""
    notes = stored.load(STOPPED)
    units = head.systemd.units(list(notes))
    return {name: note for name, note in notes.items() if not units[name].active and units[name].started < note["at"]}


def check_no_restore() -> None:
    if journal := stored.load(RESTORING):
        raise MusterError(f"Refused: the restore of {journal['name']} has not finished. Run restore again first.")


def host_findings(head: Head) -> Iterator[str]:
    """For doctor, on every host."""
    for name, note in still_stopped(head).items():
        yield f"{note['playbook']} stopped {name}, and has not started it. Unless that run goes on, run it again."
    if journal := stored.load(RESTORING):
        yield f"The restore of {journal['name']} has not finished, and no queued job starts. Run restore again."
    if LOADING.exists():
        yield "restore has not finished loading the database. Unless that run goes on, run it again."


def drain_findings(nodes: Sequence[NodeStatus]) -> Iterator[str]:
    """For doctor, on the primary controller."""
    for playbook, reason in (("rolling", ROLLING_REASON), ("upgrade", UPGRADE_REASON)):
        if held := [node.name for node in nodes if not node.takes_jobs and node.reason.startswith(reason)]:
            yield f"{playbook} has drained {fold(held)}. Unless that run goes on, run it again, or run resume."

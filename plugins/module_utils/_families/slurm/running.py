"""Finds the configuration that slurmctld runs, which is where a change starts from."""

from __future__ import annotations

from contextlib import ExitStack

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from .changes import Configuration
from .head import Head
from .record import Record


@dataclass(frozen=True)
class Running:
    old: Record | None  # None before the first build
    last_good: Configuration  # which then has no files
    # What slurmctld runs. While it is down, the last good one.
    before: Configuration | None = None
    # While slurmctld answers: a client that reaches it, and whether it runs exactly `before`.
    slurm: Slurm | None = None
    loaded: bool = False


def find_running(head: Head, old: Record | None, timeout: float, cleanup: ExitStack) -> Running:
    """The file on disk may have been edited, or even loaded, by hand, so the daemon is asked."""
    last_good = head.configuration(old.files if old else {})
    down = Running(old, last_good, last_good if old else None)
    if not old or not head.systemd.unit("slurmctld").active:
        return down
    on_disk = head.files_on_disk(old.files)
    candidates = [old.files] if on_disk == old.files else [old.files, on_disk]
    clients = [(files, cleanup.enter_context(head.client_on(files))) for files in candidates]
    outcome = head.systemd.await_ready("slurmctld", lambda: any(c.primary_answers() for f, c in clients), timeout)
    if outcome == "exited":
        return down
    if outcome:
        raise MusterError(f"slurmctld is running and {outcome}. Check munge and its log, or stop it and run again.")
    answering = [(files, client) for files, client in clients if client.primary_answers()]
    matching = [(files, client) for files, client in answering if client.runs_this_file()]
    files, slurm = (matching or answering)[0]
    before = last_good if files == old.files else head.configuration(files)
    return Running(old, last_good, before, slurm, bool(matching))

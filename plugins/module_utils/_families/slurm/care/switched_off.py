"""What a day-two job has switched off on this host. It is written down first, since the job may be killed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import field
from pathlib import Path

from ...._core import stored
from ...._core.codec import OMIT_NONE, Format
from ...._core.errors import MusterError
from ...._core.files import make_folder
from ...._core.hostlist import fold
from ...._core.records import dataclass
from ...._drivers.slurm.replies import NodeStatus
from ...._engine.lifecycle import ROLLING_REASON, UPGRADE_REASON
from ..head import Head
from .orders import Orders

STOPPED = Path("/var/lib/muster/stopped.json")
RESTORING = Path("/var/lib/muster/restore.json")
# There while a dump is being loaded, so that half a database does not pass for a whole one.
LOADING = Path("/var/lib/muster/database-loading")
# Beside the cluster's record.
LAST_RESTORE = "last-restore.json"


@dataclass(frozen=True)
class StopNote:
    playbook: str
    at: float
    # The nodes that were in use, which a stopped slurmctld cannot be asked for.
    busy: list[str] | None = field(default=None, metadata=OMIT_NONE)


@dataclass(frozen=True)
class LastRestore:
    """The jobs that a restore dropped, and those that it cancelled though they had succeeded."""

    copy: str = ""  # the name under which it saved what it replaced
    dropped_from: int = 0
    succeeded: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DatabaseAnswer:
    """What the database knows of a backup's jobs. It is empty if the database is lost too."""

    fates: dict[str, str] = field(default_factory=dict)  # each job's status, under the name that the journal stores
    highest_id: int | None = field(default=None, metadata=OMIT_NONE)


@dataclass(frozen=True)
class GoingBack:
    """How far the playbook go_back has come."""

    # Until then, only these partitions are changed: they are closed, and had these states.
    is_committed: bool = False
    closed_partitions: dict[str, str] = field(default_factory=dict)
    # Each holds until its part is back.
    queue_due: bool = False
    database_due: bool = False
    # A job that waits by the database may have run: it is not in slurmctld's last queue, or records were unsent.
    doubts_database: bool = False
    # No slurmctld has run since the state was kept, so each job is as the state says.
    state_is_current: bool = False


@dataclass(frozen=True)
class RestoreJournal:
    """What the cluster knew before a restore replaced anything."""

    name: str = ""
    replaced: str = ""
    force: bool = False
    in_queue: dict[str, str] = field(default_factory=dict)
    running: list[int] = field(default_factory=list)
    orders: Orders = field(default_factory=Orders)
    # These two are None until their step has run.
    in_database: DatabaseAnswer | None = field(default=None, metadata=OMIT_NONE)
    next_id: int | None = field(default=None, metadata=OMIT_NONE)
    own_next_id: int = 0
    backups_next_id: int = 0
    last_restore: LastRestore = field(default_factory=LastRestore)
    going_back: GoingBack | None = field(default=None, metadata=OMIT_NONE)

    @property
    def playbook(self) -> str:
        return "go_back" if self.going_back else "restore"

    @property
    def title(self) -> str:
        return "way back from the upgrade" if self.going_back else f"restore of {self.name}"


STOPPED_FORMAT = Format(dict[str, StopNote])  # by daemon
RESTORING_FORMAT = Format(RestoreJournal)
LAST_RESTORE_FORMAT = Format(LastRestore)


def restore_journal() -> RestoreJournal | None:
    return stored.load(RESTORING, RESTORING_FORMAT)


def open_restore_journal() -> RestoreJournal:
    """For a step that comes after the restore's beginning."""
    journal = restore_journal()
    if not journal:
        raise MusterError("Another run has finished meanwhile, so this one stops. Run site.yml.")
    return journal


def save_restore_journal(journal: RestoreJournal) -> None:
    stored.save(RESTORING, RESTORING_FORMAT, journal)


def note_stop(head: Head, daemons: Sequence[str], playbook: str, busy: list[str] | None) -> None:
    note = StopNote(playbook, head.clock.now(), busy)
    make_folder(STOPPED.parent, 0o755)
    earlier = stored.load(STOPPED, STOPPED_FORMAT) or {}
    stored.save(STOPPED, STOPPED_FORMAT, {**earlier, **dict.fromkeys(daemons, note)})


def still_stopped(head: Head) -> dict[str, StopNote]:
    """A note lapses when its daemon starts, whoever starts it."""
    notes = stored.load(STOPPED, STOPPED_FORMAT) or {}
    units = head.systemd.units(list(notes))
    return {name: note for name, note in notes.items() if not units[name].active and units[name].started < note.at}


def check_no_restore() -> None:
    if journal := restore_journal():
        raise MusterError(f"Refused: the {journal.title} has not finished. Run {journal.playbook} again first.")


def host_findings(head: Head) -> Iterator[str]:
    """For doctor, on every host."""
    for name, note in still_stopped(head).items():
        yield f"{note.playbook} stopped {name}, and has not started it. Unless that run goes on, run it again."
    if journal := restore_journal():
        yield f"The {journal.title} has not finished, and no queued job starts. Run {journal.playbook} again."
    if LOADING.exists():
        yield "restore or go_back has not finished loading the database. Unless that run goes on, run it again."


def drain_findings(nodes: Sequence[NodeStatus]) -> Iterator[str]:
    """For doctor, on the primary controller."""
    for playbook, reason in (("rolling", ROLLING_REASON), ("upgrade", UPGRADE_REASON)):
        if held := [node.name for node in nodes if not node.takes_jobs and node.reason.startswith(reason)]:
            yield f"{playbook} has drained {fold(held)}. Unless that run goes on, run it again, or run resume."

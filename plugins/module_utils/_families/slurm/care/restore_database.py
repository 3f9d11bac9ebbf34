"""What a restore does on the database host: asks what has become of the backup's jobs, and loads the dump."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field
from pathlib import Path

from ...._core.errors import MusterError
from ...._core.files import make_folder
from ...._core.records import dataclass
from ...._host.mariadb import MariaDB
from ..head import Head
from . import dump, queue_plan, switched_off
from .backup import ARCHIVES, archive_database, folder_with
from .common import stop
from .job_table import JobTable, SavedQueue
from .switched_off import DatabaseAnswer


@dataclass(frozen=True)
class History:
    answer: DatabaseAnswer = field(default_factory=DatabaseAnswer)
    # The rows of the jobs that have ended are copied, and `put_history_back` must follow.
    is_set_aside: bool = False
    warnings: list[str] = field(default_factory=list)


def is_lost(head: Head, database: str) -> bool:
    return switched_off.LOADING.exists() or not _has_tables(head, database)


def ask(head: Head, database: str, own_server: bool, queue: SavedQueue, stays: bool) -> History:
    """`stays` is for a database that the restore does not replace."""
    if own_server and is_lost(head, database):
        return History()
    jobs = JobTable(head, database, own_server, queue)
    try:
        known, highest = queue_plan.statuses_in_database(jobs.rows()), jobs.highest_id()
        if stays:
            with head.locked():
                jobs.set_ended_jobs_aside()
    except MusterError as fault:
        return History(warnings=[f"The database cannot say which jobs have ended: {fault}"])
    if _loaded_marker().exists() and _loaded_marker().stat().st_mtime > queue.saved:
        # It has gone back to a dump since, and may have missed a job's start.
        known = {label: status for label, status in known.items() if status != queue_plan.WAITING}
    return History(DatabaseAnswer(known, highest), stays)


def put_history_back(head: Head, database: str, own_server: bool, queue: SavedQueue) -> None:
    with head.locked():
        JobTable(head, database, own_server, queue).put_ended_jobs_back()


def load(head: Head, folder: str, name: str, database: str, replaced: str) -> None:
    """A database that is there is first saved under the name `replaced`."""
    copy = Path(folder, replaced)
    with head.locked():
        stop(head, ["slurmdbd"], "restore")
        if not is_lost(head, database) and not (copy / "database.json").exists():
            archive_database(head, copy, database, own_server=True)
        with loading():
            source = folder_with(Path(folder), name, "database") / ARCHIVES["database"]
            dump.load(head.installation.runner, database, source)


@contextmanager
def loading() -> Iterator[None]:
    """After a failure, the database counts as lost."""
    make_folder(switched_off.LOADING.parent, 0o755)
    switched_off.LOADING.touch()
    yield
    switched_off.LOADING.replace(_loaded_marker())


def _loaded_marker() -> Path:
    return switched_off.LOADING.with_name("database-loaded")


def _has_tables(head: Head, database: str) -> bool:
    if not head.systemd.unit("mariadb").active:
        return Path("/var/lib/mysql", database).exists()
    return bool(MariaDB(head.installation.runner).footprint(database)[1])

"""What the playbook go_back does on the database host, also with a site's own server."""

from __future__ import annotations

from pathlib import Path

from ...._core.errors import MusterError
from ...._engine.outcome import Change, Outcome
from ...._host.network import connection_fault
from ..head import Head
from . import dump, restore_database, switched_off, way_back
from .backup import ARCHIVES, archive_database
from .common import stop
from .job_table import ASIDE, JobTable, SavedQueue
from .way_back_host import PLAYBOOK

_START_SECONDS = 600


def set_aside(head: Head, replaced: str, database: str, own_server: bool) -> Outcome:
    """While the newer packages are there, since the copy says which Slurm it is of."""
    with head.locked():
        stop(head, ["slurmdbd"], PLAYBOOK)
        copy = _copy().with_name(replaced)
        if (copy / "database.json").exists() or switched_off.LOADING.exists():
            return Outcome()
        archive_database(head, copy, database, own_server)
    return Outcome([Change(f"back up to {copy}:", "the newer database")])


def put_back(head: Head, database: str, own_server: bool, queue: SavedQueue) -> Outcome:
    with head.locked():
        stop(head, ["slurmdbd"], PLAYBOOK)
        with restore_database.loading():
            dump.load_over(head, database, own_server, _copy() / ARCHIVES["database"], keeping=ASIDE.values())
    # Before slurmdbd sums up the hours since the backup, in which those jobs would still count as running.
    warnings = put_history_back(head, database, own_server, queue, for_good=False).warnings
    return Outcome([Change("put back", "the database")], warnings=warnings)


def put_history_back(head: Head, database: str, own_server: bool, queue: SavedQueue, for_good: bool) -> Outcome:
    """The records of the older jobs that ended under the newer Slurm. They are not worth a cluster that stays down."""
    try:
        with head.locked():
            JobTable(head, database, own_server, queue).put_ended_jobs_back(for_good)
    except MusterError as fault:
        return Outcome(warnings=[f"sacct may show jobs that ended since the upgrade as cancelled: {fault}"])
    return Outcome()


def start(head: Head) -> Outcome:
    if head.systemd.unit("slurmdbd").active:
        return Outcome()
    conf = dump.database_conf(head)
    log_file, port = Path(conf.get("LogFile")) if conf.get("LogFile") else None, int(conf.get("DbdPort", "6819"))
    complaints = head.systemd.complaints_from_now("slurmdbd", log_file)
    with head.locked():
        head.systemd.start("slurmdbd")
    if outcome := head.systemd.await_ready("slurmdbd", lambda: not connection_fault("localhost", port), _START_SECONDS):
        raise MusterError(f"slurmdbd {outcome}. It said: {complaints()}. Correct that, and run {PLAYBOOK} again.")
    return Outcome([Change("start", "slurmdbd")])


def _copy() -> Path:
    return Path(way_back.required().copy)

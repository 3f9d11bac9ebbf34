"""The history's tables, on SQLite or PostgreSQL. Writing a batch twice changes nothing."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..._core.activity import TROUBLE_STATES
from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._core.records import dataclass
from .config import Config

SCHEMA_VERSION = 2
IN_TROUBLE = f"state IN {TROUBLE_STATES}"
# How a run ended that left the scheduler unseen. slurmdbd's record replaces it.
UNKNOWN = "unknown"
TOTALS = ("cpus", "allocated_cpus", "unavailable_cpus", "gpus", "allocated_gpus", "pending_jobs", "running_jobs")
NODE_COLUMNS = (
    *("node", "state", "reason", "load", "cpus", "allocated_cpus"),
    *("memory_bytes", "allocated_memory_bytes", "free_memory_bytes"),
)
RUN_COLUMNS = (
    *("job_id", "submit_time", "state", "label", "name", "user_name", "account", "partition_name", "nodes"),
    *("cpus", "memory_bytes", "gpus", "eligible_time", "start_time", "end_time", "exit_code"),
)
SUSPENSION_COLUMNS = ("job_id", "submit_time", "time", "seconds", "ongoing")
# Times are Unix seconds. A table of samples has the time in its key, as a TimescaleDB hypertable must.
_SCHEMA_1 = (
    f"""CREATE TABLE muster_polls (cluster TEXT NOT NULL, time BIGINT NOT NULL,
        {", ".join(f"{name} BIGINT NOT NULL" for name in TOTALS)}, PRIMARY KEY (cluster, time))""",
    """CREATE TABLE muster_node_samples (cluster TEXT NOT NULL, time BIGINT NOT NULL, node TEXT NOT NULL,
        state TEXT NOT NULL, reason TEXT NOT NULL, load DOUBLE PRECISION, cpus BIGINT, allocated_cpus BIGINT,
        memory_bytes BIGINT, allocated_memory_bytes BIGINT, free_memory_bytes BIGINT,
        PRIMARY KEY (cluster, node, time))""",
    "CREATE INDEX muster_node_samples_time ON muster_node_samples (time)",
    f"CREATE INDEX muster_node_samples_trouble ON muster_node_samples (cluster, time) WHERE {IN_TROUBLE}",
    """CREATE TABLE muster_job_runs (cluster TEXT NOT NULL, job_id TEXT NOT NULL, submit_time BIGINT NOT NULL,
        state TEXT NOT NULL, label TEXT, name TEXT, user_name TEXT, account TEXT, partition_name TEXT, nodes TEXT,
        cpus BIGINT, memory_bytes BIGINT, gpus BIGINT, eligible_time BIGINT, start_time BIGINT NOT NULL,
        end_time BIGINT, exit_code BIGINT, PRIMARY KEY (cluster, job_id, submit_time))""",
    "CREATE INDEX muster_job_runs_end ON muster_job_runs (cluster, end_time)",
    """CREATE TABLE muster_job_nodes (cluster TEXT NOT NULL, job_id TEXT NOT NULL, submit_time BIGINT NOT NULL,
        node TEXT NOT NULL, PRIMARY KEY (cluster, job_id, submit_time, node))""",
    "CREATE INDEX muster_job_nodes_node ON muster_job_nodes (cluster, node)",
    """CREATE TABLE muster_gaps (cluster TEXT NOT NULL, start_time BIGINT NOT NULL, end_time BIGINT NOT NULL,
        reason TEXT NOT NULL, PRIMARY KEY (cluster, end_time))""",
)
# Another collector of the same database may have been first.
_SCHEMA_2 = (
    """CREATE TABLE IF NOT EXISTS muster_job_suspensions (cluster TEXT NOT NULL, job_id TEXT NOT NULL,
        submit_time BIGINT NOT NULL, time BIGINT NOT NULL, seconds BIGINT, ongoing BIGINT NOT NULL,
        PRIMARY KEY (cluster, job_id, submit_time, time))""",
    """CREATE TABLE IF NOT EXISTS muster_accounted (cluster TEXT NOT NULL PRIMARY KEY, start_time BIGINT NOT NULL,
        end_time BIGINT NOT NULL, finished BIGINT NOT NULL)""",
)
_UPDATE_RUN = (
    "DO UPDATE SET exit_code = COALESCE(excluded.exit_code, muster_job_runs.exit_code), "
    + ", ".join(f"{name} = excluded.{name}" for name in RUN_COLUMNS[2:-1])
    + f" WHERE excluded.end_time IS NOT NULL OR muster_job_runs.end_time IS NULL OR muster_job_runs.state = '{UNKNOWN}'"
)
_POSTGRESQL_LIMITS = {"connect_timeout": 10, "tcp_user_timeout": 60_000, "client_encoding": "utf8"}


@dataclass(frozen=True)
class Batch:
    """What one poll adds. Rows are in the order of TOTALS, NODE_COLUMNS, RUN_COLUMNS and SUSPENSION_COLUMNS."""

    time: int
    totals: Sequence[int]
    nodes: Sequence[Sequence[Any]]
    runs: Sequence[Sequence[Any]]  # only those that changed
    vanished: Sequence[Sequence[Any]] = field(default_factory=list)  # each an id, a submit time and a state
    complete: bool = False  # `runs` has every open run, as after a start
    interval: int = 60
    gap_reason: str = ""
    suspensions: Sequence[Sequence[Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Accounted:
    """The time for which the history has every run that slurmdbd has."""

    since: int
    until: int
    is_finished: bool = False  # it reaches back as far as the history is kept


class Store:
    def __init__(self, connection: Any, cluster: str, placeholder: str) -> None:
        self._connection, self.cluster, self._placeholder = connection, cluster, placeholder
        self.version = SCHEMA_VERSION

    def rows(self, statement: str, *values: Any) -> list[Any]:
        cursor = self._connection.execute(statement.replace("?", self._placeholder), values)
        return list(cursor.fetchall()) if cursor.description else []

    def check_schema(self, where: str, create: bool) -> None:
        """Checks the schema's version.

        With `create` an earlier schema is upgraded, in one transaction. Without, it is read as it is.
        """
        if create:
            self.rows("CREATE TABLE IF NOT EXISTS muster_schema (version BIGINT NOT NULL)")
        found = [version for (version,) in self.rows("SELECT version FROM muster_schema")]
        # The insert or update comes first, since it is what opens a transaction in Python's sqlite3.
        if create and not found:
            for statement in (f"INSERT INTO muster_schema VALUES ({SCHEMA_VERSION})", *_SCHEMA_1, *_SCHEMA_2):
                self.rows(statement)
        elif create and found == [1]:
            for statement in (f"UPDATE muster_schema SET version = {SCHEMA_VERSION}", *_SCHEMA_2):
                self.rows(statement)
        elif found in ([1], [SCHEMA_VERSION]):
            self.version = found[0]
        else:
            raise MusterError(
                f"The history in {where} has schema {found[0] if found else 'none'}, and this release reads "
                f"1 to {SCHEMA_VERSION}. Upgrade muster.hpc."
            )
        self._connection.commit()

    def accounted(self) -> Accounted | None:
        statement = "SELECT start_time, end_time, finished FROM muster_accounted WHERE cluster = ?"
        rows = self.rows(statement, self.cluster) if self.version > 1 else []
        return next((Accounted(since, until, bool(finished)) for since, until, finished in rows), None)

    def write_accounted(
        self, runs: Sequence[Sequence[Any]], suspensions: Sequence[Sequence[Any]], reach: Accounted
    ) -> None:
        self._write_runs(runs, suspensions)
        columns, row = ("start_time", "end_time", "finished"), (reach.since, reach.until, int(reach.is_finished))
        self._insert("accounted", columns, [row], f"(cluster) {_replacing(columns)}")
        self._connection.commit()

    def last_poll(self, before: int = 2**62) -> int | None:
        statement = "SELECT MAX(time) FROM muster_polls WHERE cluster = ? AND time < ?"
        moment: int | None = self.rows(statement, self.cluster, before)[0][0]
        return moment

    def write(self, batch: Batch) -> None:
        previous = self.last_poll(before=batch.time)
        if previous and batch.time - previous > 2 * batch.interval:
            self._insert("gaps", ("start_time", "end_time", "reason"), [(previous, batch.time, batch.gap_reason)])
        self._insert("polls", ("time", *TOTALS), [(batch.time, *batch.totals)])
        self._insert("node_samples", ("time", *NODE_COLUMNS), [(batch.time, *row) for row in batch.nodes])
        # A run that left unseen ends when it was last seen.
        closing_runs = "UPDATE muster_job_runs SET state = ?, end_time = ? WHERE cluster = ? AND end_time IS NULL"
        last_seen = previous or batch.time
        if batch.complete:
            self.rows(closing_runs, UNKNOWN, last_seen, self.cluster)
        self._many(
            f"{closing_runs} AND job_id = ? AND submit_time = ?",
            [(state, last_seen, self.cluster, job_id, submitted) for job_id, submitted, state in batch.vanished],
        )
        self._write_runs(batch.runs, batch.suspensions)
        self._connection.commit()

    def _write_runs(self, runs: Sequence[Sequence[Any]], suspensions: Sequence[Sequence[Any]]) -> None:
        self._insert("job_runs", RUN_COLUMNS, runs, f"(cluster, job_id, submit_time) {_UPDATE_RUN}")
        at = RUN_COLUMNS.index("nodes")
        places = [(*row[:2], node) for row in runs for node in _names(row[at])]
        self._insert("job_nodes", ("job_id", "submit_time", "node"), places)
        update = f"(cluster, job_id, submit_time, time) {_replacing(SUSPENSION_COLUMNS[3:])}"
        self._insert("job_suspensions", SUSPENSION_COLUMNS, suspensions, update)

    def forget_before(self, moment: int) -> None:
        ended = "SELECT cluster, job_id, submit_time FROM muster_job_runs WHERE cluster = ? AND end_time < ?"
        for table in ("job_nodes", "job_suspensions"):
            statement = f"DELETE FROM muster_{table} WHERE (cluster, job_id, submit_time) IN ({ended})"
            self.rows(statement, self.cluster, moment)
        # What is forgotten is read again, should the history be kept for longer one day.
        self.rows("DELETE FROM muster_accounted WHERE cluster = ? AND end_time < ?", self.cluster, moment)
        statement = "UPDATE muster_accounted SET start_time = ? WHERE cluster = ? AND start_time < ?"
        self.rows(statement, moment, self.cluster, moment)
        for table, column in (
            ("job_runs", "end_time"),
            ("gaps", "end_time"),
            ("polls", "time"),
            ("node_samples", "time"),
        ):
            self.rows(f"DELETE FROM muster_{table} WHERE cluster = ? AND {column} < ?", self.cluster, moment)
        self._connection.commit()

    def _insert(
        self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], on_conflict: str = "DO NOTHING"
    ) -> None:
        statement = f"INSERT INTO muster_{table} (cluster, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})"
        self._many(f"{statement} ON CONFLICT {on_conflict}", [(self.cluster, *map(_storable, row)) for row in rows])

    def _many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._connection.cursor().executemany(statement.replace("?", self._placeholder), rows)


def _replacing(columns: Sequence[str]) -> str:
    return "DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in columns)


def _storable(value: Any) -> Any:
    """The value without NUL, which PostgreSQL's text cannot hold: one such job would block every later batch."""
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def _names(hostlist: str) -> list[str]:
    with suppress(MusterError):
        return expand(hostlist)
    return []


def check_url(url: str, where: str) -> None:
    if not re.fullmatch(r"postgres(ql)?://\S*", url):
        raise MusterError(f"{where} is no PostgreSQL URL. Write postgresql://user:password@host/database.")


@contextmanager
def opened(config: Config, *, writing: bool) -> Iterator[Store]:
    """The history's database, open. Its errors become MusterErrors, with no password in them."""
    secrets: list[str] = []
    errors: type[Exception]
    if config.database_url_file:
        import psycopg

        url = Path(config.database_url_file).read_text(encoding="utf-8").strip()
        secrets = [url, *re.findall(r"://[^:/@]*:(.+)@", url), *re.findall(r"password=([^&]+)", url)]
        where, placeholder, errors = "PostgreSQL", "%s", psycopg.Error

        def connect() -> Any:
            connection = psycopg.connect(url, **_POSTGRESQL_LIMITS)  # type: ignore[arg-type]
            connection.execute("SET statement_timeout = '10min'")
            return connection
    else:
        path = Path(config.state_folder, "history.sqlite")
        where, placeholder, errors = str(path), "?", sqlite3.Error

        def connect() -> Any:
            if not writing:
                # Says whether it is missing or forbidden, which SQLite does not.
                path.stat()
                return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=30)
            connection = sqlite3.connect(path, timeout=30)
            # A long report then holds up no poll.
            connection.execute("PRAGMA journal_mode = WAL")
            return connection

    try:
        with closing(connect()) as connection:
            store = Store(connection, config.cluster, placeholder)
            store.check_schema(where, create=writing)
            yield store
    except errors as error:
        words = " ".join(str(error).split())
        for secret in secrets:
            words = words.replace(secret, "(hidden)").replace(unquote(secret), "(hidden)")
        raise MusterError(f"The history in {where} cannot be used: {words}") from None

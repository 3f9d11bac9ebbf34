"""slurmdbd's table of jobs, which a restore reads while slurmctld, munge and slurm.conf may all be missing."""

from __future__ import annotations

from ...._core.records import dataclass
from ..head import Head
from . import dump

# The tables that hold the rows of the jobs that have ended, by the kind of row.
ASIDE = {"job": "muster_ended_jobs", "step": "muster_ended_steps"}
# Between the clocks of two hosts, or a job's end and the save of the state.
_SLACK_SECONDS = 600


@dataclass(frozen=True)
class SavedQueue:
    """Says which jobs a backup may hold."""

    cluster: str
    saved: int  # when
    next_id: int


@dataclass(frozen=True)
class JobTable:
    head: Head
    database: str
    own_server: bool
    queue: SavedQueue

    def highest_id(self) -> int:
        return int(self._query(f"SELECT IFNULL(MAX(id_job), 0) FROM {self._name}")[0][0])

    def rows(self) -> list[list[str]]:
        return self._query(
            f"SELECT id_job, id_array_job, id_array_task, array_task_str, state FROM {self._name} "
            f"WHERE {self._older} AND (time_end = 0 OR {self._ended_since}) ORDER BY time_submit, job_db_inx"
        )

    def set_ended_jobs_aside(self) -> None:
        """The restored slurmctld ends them once more, and that would overwrite their outcome and bill them till now."""
        ended = {
            "job": f"{self._older} AND {self._ended_since}",
            "step": f"time_end > 0 AND job_db_inx IN (SELECT job_db_inx FROM {ASIDE['job']})",
        }
        for kind, aside in ASIDE.items():
            self._query(
                f"CREATE TABLE IF NOT EXISTS {aside} LIKE {self._table(kind)}; "
                f"INSERT IGNORE INTO {aside} SELECT * FROM {self._table(kind)} WHERE {ended[kind]}",
                changing=True,
            )

    def put_ended_jobs_back(self, for_good: bool = True) -> None:
        """By the columns that both tables have, since the rows may be of another release."""
        for kind, aside in ASIDE.items():
            if self._query(f"SHOW TABLES LIKE '{aside}'"):
                table, dropping = self._table(kind), f"; DROP TABLE {aside}" if for_good else ""
                columns = ", ".join(map(dump.quoted, sorted(self._columns(aside) & self._columns(table))))
                self._query(f"REPLACE INTO {table} ({columns}) SELECT {columns} FROM {aside}{dropping}", changing=True)

    def _columns(self, table: str) -> set[str]:
        return {row[0] for row in self._query(f"SHOW COLUMNS FROM {table}")}

    def _table(self, kind: str) -> str:
        return dump.quoted(f"{self.queue.cluster.lower()}_{kind}_table")

    @property
    def _name(self) -> str:
        return self._table("job")

    @property
    def _older(self) -> str:
        return f"IF(id_array_job, id_array_job, id_job) < {self.queue.next_id}"

    @property
    def _ended_since(self) -> str:
        return f"time_end >= {max(self.queue.saved - _SLACK_SECONDS, 1)}"

    def _query(self, statements: str, changing: bool = False) -> list[list[str]]:
        return dump.query(self.head, self.database, self.own_server, statements, changing)

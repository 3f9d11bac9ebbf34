"""slurmdbd's table of jobs, which a restore reads while slurmctld, munge and slurm.conf may all be missing."""

from __future__ import annotations

from dataclasses import dataclass

from ..head import Head
from . import dump

ASIDE = "muster_ended_jobs"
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
        self._query(
            f"CREATE TABLE IF NOT EXISTS {ASIDE} LIKE {self._name}; "
            f"INSERT IGNORE INTO {ASIDE} SELECT * FROM {self._name} WHERE {self._older} AND {self._ended_since}",
            changing=True,
        )

    def put_ended_jobs_back(self, for_good: bool = True) -> None:
        """By the columns that both tables have, since the rows may be of another release."""
        if not self._query(f"SHOW TABLES LIKE '{ASIDE}'"):
            return
        aside, own = ({row[0] for row in self._query(f"SHOW COLUMNS FROM {table}")} for table in (ASIDE, self._name))
        columns = ", ".join(map(dump.quoted, sorted(aside & own)))
        dropping = f"; DROP TABLE {ASIDE}" if for_good else ""
        self._query(f"REPLACE INTO {self._name} ({columns}) SELECT {columns} FROM {ASIDE}{dropping}", changing=True)

    @property
    def _name(self) -> str:
        return dump.quoted(f"{self.queue.cluster.lower()}_job_table")

    @property
    def _older(self) -> str:
        return f"IF(id_array_job, id_array_job, id_job) < {self.queue.next_id}"

    @property
    def _ended_since(self) -> str:
        return f"time_end >= {max(self.queue.saved - _SLACK_SECONDS, 1)}"

    def _query(self, statements: str, changing: bool = False) -> list[list[str]]:
        return dump.query(self.head, self.database, self.own_server, statements, changing)

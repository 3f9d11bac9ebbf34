"""The playbook backup."""

from __future__ import annotations

from typing import Any

from ...._core.errors import MusterError
from ...._core.records import dataclass
from ...._engine.outcome import Change, Outcome
from ...._engine.running.run import Run
from ...._engine.running.steps import Once, Step
from . import backup
from .playbook import ClusterJob


@dataclass(frozen=True)
class Saved:
    name: str  # empty in check mode
    is_whole: bool


class Backup(ClusterJob):
    def plan(self) -> list[Once]:
        return [Once("Check the backup's settings", self._check)]

    def steps(self) -> list[Step]:
        primary, database = self.cluster.primary, self.cluster.database
        steps: list[Step] = [
            Once("Back up the state, the keys and the record", self._save_state, primary, waits_for="the archive")
        ]
        if database:
            steps.append(Once("Back up the database", self._save_database, database, waits_for="the dump"))
        return steps

    def results(self) -> dict[str, Any]:
        saved = self.run.find(Saved)
        return {"backup": saved.name} if saved and saved.is_whole else {}

    def _check(self, run: Run) -> None:
        for host in filter(None, [self.cluster.primary, self.cluster.database]):
            self.backup_folder(host)
            self._kept_on(host)

    def _save_state(self, run: Run) -> None:
        host, name = self.cluster.primary, ""
        self.need([self.cluster.database], "A backup needs the database host.")
        if not run.dry_run:
            name = self.on_primary().call(backup.save_state, self.backup_folder(host), self._kept_on(host))
        run.note(Saved(name, is_whole=not self.cluster.database))
        self._record(host, name, "the state, the keys and the record")

    def _save_database(self, run: Run) -> None:
        host, name = self.cluster.database, run.recall(Saved).name
        if not run.dry_run:
            own_server = self.member(host).own_database_server
            self.on(host).call(backup.save_database, self.backup_folder(host), name, self._kept_on(host), own_server)
        run.note(Saved(name, is_whole=True))
        self._record(host, name, "the database")

    def _record(self, host: str, name: str, what: str) -> None:
        self.run.record(host, Outcome([Change(f"back up to {self.backup_folder(host)}/{name}:", what)]))

    def _kept_on(self, host: str) -> int:
        variables = self.run.inventory.variables("slurm", host)
        keep: int = variables["slurm_backup_keep"]
        if keep < 1:
            raise MusterError(f"{variables.where('slurm_backup_keep')} is {keep}. Give 1 or more.")
        return keep

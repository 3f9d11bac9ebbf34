"""The playbooks backup and restore."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils.errors import MusterError, some_of
from ...module_utils.hostlist import fold
from ...module_utils.slurm_cluster.database import DEFAULT_NAME, database_settings
from ...module_utils.slurm_cluster.names import check_path
from .job import Job, Result


class _WithFolder(Job):
    def _folder(self, host: str) -> str:
        variables = self.variables_of(host)
        check_path(variables["slurm_backup_folder"], variables.where("slurm_backup_folder"))
        return str(variables["slurm_backup_folder"])


class Backup(_WithFolder):
    def save_state(self) -> Result:
        self.need([self.cluster["database"]], "A backup needs the database host.")
        if self.dry_run:
            return {"changed": True, "name": ""}
        return self.on_primary("backup.save_state", **self._place(self.cluster["primary"]))

    def save_database(self) -> Result:
        host = self.cluster["database"]
        given = {"name": self.task_vars["muster_backup"]["name"], **self._place(host)}
        if self.dry_run:
            return {"changed": True}
        return self.on(host, "backup.save_database", own_server=self.member_of(host)["own_database_server"], **given)

    def _place(self, host: str) -> dict[str, Any]:
        variables = self.variables_of(host)
        if (keep := variables["slurm_backup_keep"]) < 1:
            raise MusterError(f"{variables.where('slurm_backup_keep')} is {keep}. Give 1 or more.")
        return {"folder": self._folder(host), "keep": keep}


class Restore(_WithFolder):
    def choose(self) -> Result:
        primary, name = self.cluster["primary"], self.given["backup"] or ""
        self.need([*self.task_vars["groups"]["slurm_controller"], self.cluster["database"]], "A restore needs it.")
        if not re.fullmatch(r"(\d{8}T\d{6}Z(-replaced)?)?", name):
            raise MusterError(f"backup is {name!r}. Give the name of a backup's folder, such as 20260131T020000Z.")
        place = {"folder": self._folder(primary), "name": name, "state_folder": self.cluster["state_folder"]}
        uid = self.member_of(primary)["ids"].get("slurm_uid")
        return self.on_primary("restore.check_state", **place, uid=uid, force=self.given["force"])

    def look(self) -> Result:
        seen = self.here("restore.look_at_node") if "compute" in self.member["parts"] else {}
        if "database" in self.member["parts"]:
            own_server = self.member["own_database_server"]
            seen |= self.here(
                "restore.check_database", **self._dump(), own_server=own_server, force=self.given["force"]
            )
        return seen

    def confirm(self) -> Result:
        self.need([self.cluster["primary"], self.cluster["database"]], "Nothing is changed.")
        chosen, seen = self.task_vars["muster_restore"], self.answers("muster_restoring")
        if not chosen["due"] and not any(each.get("due") for each in seen.values()):
            raise MusterError(
                "The cluster has its state and its database, so site.yml repairs it. "
                f"To go back to {chosen['name']} and lose all that is newer, set force: true."
            )
        if chosen["due"] and not self.given["end_newer_jobs"]:
            fix = "Nothing is changed. Or set end_newer_jobs: true."
            newer = {job for each in seen.values() for job in each.get("jobs", ())} - set(chosen["running"])
            if newer:
                raise MusterError(
                    f"Refused: job {some_of(map(str, sorted(newer)))} started after the backup {chosen['name']}, and "
                    f"slurmctld would kill it. Run again when it has ended. {fix}"
                )
            if unseen := set(self.task_vars["groups"].get("slurm_compute", [])) - seen.keys():
                raise MusterError(
                    f"Refused: this run does not reach {fold(unseen)}, and slurmctld would kill any job there that is "
                    f"newer than the backup. Include it. {fix}"
                )
        return {"changed": self.dry_run}

    def restore_state(self) -> Result:
        place = {"folder": self._folder(self.cluster["primary"]), "name": self.task_vars["muster_restore"]["name"]}
        return self.on_primary("restore.restore_state", **place)

    def restore_database(self) -> Result:
        return self.here("restore.restore_database", **self._dump())

    def confirm_database(self) -> Result:
        self.need([self.cluster["database"]], "slurmctld is not started without its database. Run restore again.")
        return {}

    def _dump(self) -> dict[str, Any]:
        database = database_settings(self.variables_of(self.host)["slurm_dbd_conf"]).get("StorageLoc", DEFAULT_NAME)
        return {
            "folder": self._folder(self.host),
            "name": self.task_vars["muster_restore"]["name"],
            "database": database,
        }

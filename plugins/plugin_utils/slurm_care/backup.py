"""The playbooks backup and restore."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.errors import MusterError
from ...module_utils._core.hostlist import fold
from ...module_utils._families.slurm.care.backup import REPLACED
from ...module_utils._families.slurm.care.restore import refuse_newer_jobs
from ...module_utils._families.slurm.care.restore_keys import find_holder
from ...module_utils._families.slurm.database import DEFAULT_NAME, database_settings
from ...module_utils._families.slurm.keys import KEY_NAMES
from ...module_utils._host.names import check_path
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
        seen, chosen = self.here("restore.look_at_host"), self._chosen
        if "database" in self.member["parts"]:
            options = {
                "own_server": self.member["own_database_server"],
                "force": chosen["force"],
                "optional": chosen["name"].endswith(REPLACED) and chosen["has_state"],
            }
            seen |= self.here("restore.check_database", **self._dump(), **options)
        return seen

    def confirm(self) -> Result:
        """Gives a host that has the keys which the head has lost."""
        self.need([self.cluster["primary"], self.cluster["database"]], "Nothing is changed.")
        chosen, seen = self._chosen, self.answers("muster_restoring")
        on_head = chosen["due"] or chosen["home_due"]
        if not on_head and not any(each.get("due") for each in seen.values()):
            raise MusterError(
                "The cluster has its state and its database, so site.yml repairs it. "
                f"To go back to {chosen['name']} and lose all that is newer, set force: true."
            )
        if on_head and not self.given["end_newer_jobs"]:
            if chosen["due"]:
                refuse_newer_jobs(list(set(_jobs_in(seen)) - set(chosen["running"])), chosen["name"])
            if unseen := set(self.task_vars["groups"].get("slurm_compute", [])) - seen.keys():
                raise MusterError(
                    f"Refused: this run does not reach {fold(unseen)}, and slurmctld would kill any job there that is "
                    "newer than the backup. Include it. Nothing is changed. Or set end_newer_jobs: true."
                )
        holder, names = find_holder({host: each["key_digests"] for host, each in seen.items()}, chosen["lacking_keys"])
        return {"changed": self.dry_run, "key_holder": holder, "key_names": names}

    def fetch_keys(self) -> Result:
        plan = self.task_vars["muster_restore_plan"]
        return self.on(plan["key_holder"], "restore.reveal_keys", names=plan["key_names"])

    def begin(self) -> Result:
        options = {key: self._chosen[key] for key in ("name", "replaced", "force")}
        may_run = None if self.given["end_newer_jobs"] else self._chosen["running"]
        return self.on_primary("restore.begin", **options, may_run=may_run)

    def stop_controller(self) -> Result:
        return self.here("common.stop", daemons=["slurmctld"], playbook="restore")

    def restore_state(self) -> Result:
        primary = self.cluster["primary"]
        place = {"folder": self._folder(primary), "name": self._chosen["name"]}
        supplied = {name: key for name in KEY_NAMES if (key := self.variables_of(primary)[f"slurm_{name}_key"])}
        keys = {**self.task_vars["muster_keys_in_use"].get("secrets", {}), **supplied}
        if not self._chosen["due"]:
            return self.on(primary, "restore.restore_home", keys, **place)
        self.need(self.task_vars["groups"]["slurm_controller"], "Its slurmctld may still run. Run restore again.")
        on_nodes = _jobs_in(self.answers("muster_restoring"))
        return self.on(primary, "restore.restore_state", keys, **place, on_nodes=on_nodes)

    def look_again(self) -> Result:
        """Now that no controller runs, and MariaDB does."""
        seen = self.here("restore.look_at_host") if "compute" in self.member["parts"] else {}
        if "database" in self.member["parts"]:
            stays = not self.task_vars["muster_restoring"]["due"]
            seen |= self.here("restore.ask_database", table=self._job_table(), stays=stays)
        return seen

    def note_database(self) -> Result:
        self.confirm_hosts()
        database = self.cluster["database"]
        known = self.answers("muster_since", [database])[database]["in_database"]
        return self.on_primary("restore.note_database", in_database=known)

    def restore_database(self) -> Result:
        return self.here("restore.restore_database", **self._dump(), replaced=self._chosen["replaced"])

    def confirm_hosts(self) -> Result:
        self.need([self.cluster["database"]], "slurmctld is not started without its database. Run restore again.")
        if "munge" in self.task_vars["muster_restored"].get("new_keys", ()):
            hostvars = self.task_vars["hostvars"]
            busy = [host for host in self.cluster["hosts"] if hostvars[host].get("muster_restoring", {}).get("jobs")]
            self.need(busy, "It has jobs and lacks the new munge key, so slurmctld stays stopped. Run restore again.")
        return {}

    def settle(self) -> Result:
        seen = self.answers("muster_since")
        nodes = {"on_nodes": _jobs_in(seen), "nodes_seen": self.nodes_of(seen)}
        keeps_history = any(each.get("set_aside") for each in seen.values())
        return self.on_primary("restore.settle", **nodes, keeps_history=keeps_history)

    def mend_history(self) -> Result:
        return self.here("restore.mend_history", table=self._job_table())

    @property
    def _chosen(self) -> Mapping[str, Any]:
        chosen: Mapping[str, Any] = self.task_vars["muster_restore"]
        return chosen

    def _job_table(self) -> dict[str, Any]:
        place = {"database": self._dump()["database"], "own_server": self.member["own_database_server"]}
        return {**place, **self.task_vars["muster_restored"]["ask_database"]}

    def _dump(self) -> dict[str, Any]:
        database = database_settings(self.variables_of(self.host)["slurm_dbd_conf"]).get("StorageLoc", DEFAULT_NAME)
        return {"folder": self._folder(self.host), "name": self._chosen["name"], "database": database}


def _jobs_in(answers: Mapping[str, Any]) -> list[int]:
    return sorted({job for each in answers.values() for job in each.get("jobs", ())})

"""The playbook upgrade."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from ...module_utils._core.clock import Clock
from ...module_utils._core.errors import MusterError
from ...module_utils._drivers.slurm.installation import release_of
from ...module_utils._families.slurm.care.upgrade_path import checked_target
from .job import Job, Result

_AGAIN = "Running jobs go on meanwhile. Correct the fault, and run upgrade again."


class Upgrade(Job):
    def check(self) -> Result:
        checked_target(self._target())
        return {}

    def survey(self) -> Result:
        return self.here("upgrade.survey", member=self.member, to=self._target(), reinstall=self.given["reinstall"])

    def plan(self) -> Result:
        seen, database = self.answers("muster_survey"), self.cluster["database"]
        versions = {node: seen[host]["version"] for host in seen for node in self.nodes_of([host])}
        begun = self.on_primary("upgrade.begin", to=self._target(), versions=versions)
        due = [host for host, each in seen.items() if each["due"]]
        heads = list(dict.fromkeys(filter(None, [*begun["controllers"], database])))
        if set(heads) & set(due) or release_of(begun["version"]) != release_of(self._target()):
            self.need(heads, "Nothing is changed. Controllers and the database host go first, and together.")
        else:
            heads = []
        others = sorted((host for host in due if host not in heads), key=lambda host: not self.nodes_of([host]))
        # One host's packages move together, and neither of these may be newer than a slurmctld that runs.
        shares_host = database in due and bool(
            {"primary", "backup", "compute"} & set(self.member_of(database)["parts"])
        )
        controllers = begun["controllers"] if shares_host or set(begun["controllers"]) & set(due) else []
        return {
            "changed": self.dry_run and bool(due),
            "backs_up": not begun["backup"] and any(seen[host]["moves"] for host in heads),
            "database": [database] if database in due else [],
            "controllers": controllers,
            "controllers_stop_first": shares_host,
            "phases": {"heads": heads, "first": others[:1], "others": others[1:]},
        }

    def download(self) -> Result:
        return self.here("upgrade.download", member=self.member, chosen=self.task_vars["muster_survey"]["chosen"])

    def note_backup(self) -> Result:
        versions = sorted({each["version"] for each in self.answers("muster_survey").values()})
        backup = self.task_vars["muster_backup"]["name"]
        return self.on_primary("upgrade.note_backup", to=self._target(), backup=backup, versions=versions)

    def confirm(self) -> Result:
        phases = self._phases()
        self.need(
            [*phases["heads"], *(phases["first"] if self.task_vars.get("muster_phase") == "others" else [])], _AGAIN
        )
        return {}

    def hold(self) -> Result:
        self.confirm()
        return self.on_primary("upgrade.hold", nodes=self._nodes_in_phase())

    def stop_controller(self) -> Result:
        return self.here("common.stop", daemons=["slurmctld"], playbook="upgrade")

    def install(self) -> Result:
        seen = self.task_vars["muster_survey"]
        return self.here("upgrade.install", member=self.member, chosen=seen["chosen"], moves=seen["moves"])

    def convert(self) -> Result:
        for _poll in Clock().polls(self.given["wait_timeout"], longest_pause=10):
            try:
                if self.here("upgrade.convert")["answers"]:
                    return {"changed": True}
                Display().display(f"slurmdbd on {self.host} is still converting its database.")
            except AnsibleConnectionFailure as error:
                Display().warning(f"{self.host} cannot be reached, and is tried again: {error}")
        raise MusterError(
            f"slurmdbd on {self.host} still converts after wait_timeout. Leave it, and run upgrade again."
        )

    def start(self) -> Result:
        return self.here("upgrade.start", member=self.member)

    def release(self) -> Result:
        self.confirm()
        return self.on_primary("upgrade.release", nodes=self._nodes_in_phase())

    def end(self) -> Result:
        """Nodes that an earlier run left held are released too."""
        released = self.on_primary("upgrade.release", nodes=self.nodes_of(self.in_run))
        return {"changed": self.on_primary("upgrade.end")["changed"] or released["changed"]}

    def _target(self) -> str:
        # -e upgrade_to=24.11 is text, and the same in YAML is a number.
        given = self.given.variables.get("upgrade_to")
        if not given:
            raise MusterError("upgrade_to is not set. Name the release, as in -e upgrade_to=24.11.")
        return str(given).strip()

    def _phases(self) -> Mapping[str, Any]:
        phases: Mapping[str, Any] = self.task_vars["muster_upgrade"]["phases"]
        return phases

    def _nodes_in_phase(self) -> list[str]:
        return self.nodes_of(set(self._phases()[self.task_vars.get("muster_phase", "heads")]) & set(self.in_run))

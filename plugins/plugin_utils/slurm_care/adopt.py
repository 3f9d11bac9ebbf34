"""The playbook adopt."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ...module_utils._core.errors import MusterError
from ...module_utils._families.slurm.care import adoption
from ...module_utils._families.slurm.care.takeover import read_configuration
from ..variables import HostVariables, plain
from .adopted_inventory import inventory_files, verified_options
from .job import Job, Result

# Not the passwords, which stay wherever the admin keeps them.
_CONNECTION = (
    *("connection", "host", "port", "user", "python_interpreter", "become_method", "become_user"),
    *("ssh_common_args", "ssh_private_key_file", "private_key_file"),
)


class Adopt(Job):
    def check(self) -> Result:
        if not self.given["adopt_to"]:
            raise MusterError("adopt_to is not set. Name a new folder for the inventory, as in -e adopt_to=production.")
        folder = Path(self.given["adopt_to"]).expanduser().resolve()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise MusterError(
                f"adopt_to is {folder}, which is not empty, and nothing is overwritten. Name a new folder."
            )
        return {"folder": str(folder)}

    def from_file(self) -> Result:
        source = Path(self.given["adopt_from"]).expanduser()
        if not source.is_file():
            raise MusterError(f"adopt_from is {source}, which is no file. Give the path of a slurm.conf.")
        found = read_configuration(source)
        adopted = adoption.adopt(found, None, self._kept_includes())
        verified_options(adopted, found["files"])
        return self._write(adopted, {})

    def survey(self) -> Result:
        return self.here("takeover.survey")

    def plan(self) -> Result:
        hosts = self._surveys()
        primary = adoption.primary_among(hosts)
        if "files" not in hosts[primary]:
            raise MusterError(f"slurmctld does not run on the primary controller {primary}. Start it, and run again.")
        databases = self._adopted()[0].groups.get("slurm_database", [])
        return {"primary": primary, "database": "".join(databases[:1])}

    def keep_password(self) -> Result:
        return self.on(self.task_vars["muster_adoption"]["database"], "takeover.keep_password", dry_run=self.dry_run)

    def take_over(self) -> Result:
        adopted, options = self._adopted()
        primary = self.task_vars["muster_adoption"]["primary"]
        self.on(primary, "takeover.seed", options=options, files=adopted.files, dry_run=self.dry_run)
        variables = {name: HostVariables(self.action, name) for name in adopted.host_variables}
        connections = {
            name: {key: each.value(key) for key in map("ansible_{}".format, _CONNECTION) if key in each.raw}
            for name, each in variables.items()
        }
        return self._write(adopted, connections)

    def _surveys(self) -> dict[str, Any]:
        seen = self.answers("muster_survey", self.task_vars["ansible_play_batch"])
        return {name: plain(each["host"], f"The survey of {name}") for name, each in seen.items()}

    def _adopted(self) -> tuple[adoption.Adopted, dict[str, Any]]:
        hosts = self._surveys()
        found = hosts[adoption.primary_among(hosts)]
        adopted = adoption.adopt(found, hosts, self._kept_includes())
        return adopted, verified_options(adopted, found["files"])

    def _kept_includes(self) -> list[str]:
        return str(self.given["keep_includes"] or "").replace(",", " ").split()

    def _write(self, adopted: adoption.Adopted, connections: Mapping[str, Mapping[str, Any]]) -> Result:
        folder = Path(self.check()["folder"])
        for name, text in {} if self.dry_run else inventory_files(adopted, connections).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        for note in adopted.notes:
            Display().warning(note)
        return {"changed": True, "inventory": str(folder / "hosts.yml"), "notes": adopted.notes}

"""The playbook adopt: writes the inventory of a running cluster and takes it over, or only reads a slurm.conf."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...._core.errors import MusterError
from ...._core.files import write_atomically
from ...._core.records import dataclass
from ...._engine.outcome import Change, Outcome
from ...._engine.running.caller import Caller
from ...._engine.running.job import Job
from ...._engine.running.run import Advice, Run
from ...._engine.running.steps import Once, Step
from ..head import Head
from ..variables import location_of
from . import adoption, takeover
from .adopted_inventory import inventory_files, verified_options
from .adoption import Adopted
from .playbook import given
from .takeover import HostSurvey

# Not the passwords, which stay wherever the admin keeps them.
_CONNECTION = (
    *("connection", "host", "port", "user", "python_interpreter", "become_method", "become_user"),
    *("ssh_common_args", "ssh_private_key_file", "private_key_file"),
)


@dataclass(frozen=True)
class Heads:
    primary: str
    database: str


@dataclass(frozen=True)
class ConfigOptions:
    """Those of slurm_config that stand for the cluster."""

    options: dict[str, Any]


@dataclass(frozen=True)
class Written:
    folder: str


class Adopt(Job):
    def describe(self) -> None:
        _new_folder(self.run)

    def probe(self, host: str) -> None:
        self.run.note(self._on(host).call(takeover.survey), host)
        # The task is then shown as ok, and not as skipped.
        self.run.warn()

    def plan(self) -> list[Once]:
        return [Once("See that an inventory can reproduce the cluster", self._plan)]

    def steps(self) -> list[Step]:
        heads = self.run.recall(Heads)
        steps: list[Step] = []
        if heads.database:
            steps.append(Once("Keep the database's password on its host", self._keep_password, heads.database))
        return [*steps, Once("Keep the keys, and write the record and the inventory", self._take_over, heads.primary)]

    def _plan(self, run: Run) -> None:
        hosts = {host: run.recall(HostSurvey, host) for host in run.alive}
        primary = adoption.primary_among(hosts)
        found = hosts[primary].controller
        if not found:
            raise MusterError(f"slurmctld does not run on the primary controller {primary}. Start it, and run again.")
        adopted = adoption.adopt(found, hosts, _kept_includes(run))
        run.note(ConfigOptions(verified_options(adopted, found.files)))
        run.note(adopted)
        run.note(Heads(primary, next(iter(adopted.groups.get("slurm_database", [])), "")))

    def _keep_password(self, run: Run) -> None:
        host = run.recall(Heads).database
        self._on(host).call(takeover.keep_password, run.dry_run)
        run.record(host, Outcome([Change("keep", "the database's password")]))

    def _take_over(self, run: Run) -> None:
        primary, adopted = run.recall(Heads).primary, run.recall(Adopted)
        self._on(primary).call(takeover.seed, run.recall(ConfigOptions).options, adopted.files, run.dry_run)
        run.record(primary, Outcome([Change("keep", "the cluster's keys"), Change("write", "Slurm's record")]))
        folder = _write(run, adopted, {host: self._connection_of(host) for host in adopted.host_variables})
        if not run.dry_run:
            run.advise(
                f"Try the inventory: ansible-playbook -i {shlex.quote(f'{folder}/hosts.yml')} site.yml --check --diff"
            )

    def _connection_of(self, host: str) -> dict[str, Any]:
        variables = self.run.inventory.variables_of(host)
        return {key: variables.value(key) for key in map("ansible_{}".format, _CONNECTION) if key in variables.raw}

    def _on(self, host: str) -> Caller[Head]:
        return self.run.on(host).using(location_of(self.run.inventory.variables_of(host)))


class AdoptFile(Job):
    """It contacts no host."""

    def steps(self) -> list[Step]:
        return [Once("Write the inventory that the file stands for", self._convert)]

    def report(self) -> list[str] | None:
        written = self.run.find(Written)
        if not written:
            return None
        if self.run.dry_run:
            return [f"A run would write the inventory to {written.folder}."]
        steps = [f"  {sentence}" for sentence in self.run.recall_or(Advice()).sentences]
        return [f"The inventory is in {written.folder}. Its NOTES.md names what stays yours.", "Next:", *steps]

    def _convert(self, run: Run) -> None:
        source = Path(given(run)["adopt_from"]).expanduser()
        if not source.is_file():
            raise MusterError(f"adopt_from is {source}, which is no file. Give the path of a slurm.conf.")
        found = takeover.read_configuration(source, is_a_copy=True)
        adopted = adoption.adopt(found, None, _kept_includes(run))
        verified_options(adopted, found.files)
        folder = str(_write(run, adopted, {}))
        run.note(Written(folder))
        run.record(run.began[0], Outcome([Change("write", folder)]))


def _new_folder(run: Run) -> Path:
    named = given(run)["adopt_to"]
    if not named:
        raise MusterError("adopt_to is not set. Name a new folder for the inventory, as in -e adopt_to=production.")
    folder = Path(named).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MusterError(f"adopt_to is {folder}, which is not empty, and nothing is overwritten. Name a new folder.")
    return folder


def _kept_includes(run: Run) -> list[str]:
    return str(given(run)["keep_includes"] or "").replace(",", " ").split()


def _write(run: Run, adopted: Adopted, connections: Mapping[str, Mapping[str, Any]]) -> Path:
    folder = _new_folder(run)
    if not run.dry_run:
        for name, text in inventory_files(adopted, connections).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            # A setting may be a password.
            write_atomically(folder / name, text.encode(), 0o600)
    run.warn(*adopted.notes)
    return folder

"""The playbook image. An image belongs to no cluster yet, so the inventory needs no controller."""

from __future__ import annotations

from ...._core.errors import MusterError
from ...._engine.running.job import Job
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, Step
from ..host import GROUPS, SlurmHost
from ..inspection import INSTALL
from ..variables import SlurmVariables
from . import image


class Image(Job):
    def probe(self, host: str) -> None:
        inventory = self.run.inventory
        groups = [group for group in GROUPS if host in inventory.group(group)]
        if not groups:
            raise MusterError(f"{host} is in none of {', '.join(GROUPS)}. Add it to those that its copies will be in.")
        variables = SlurmVariables(inventory.variables_of(host))
        variables.check_names(set())
        self.run.note(SlurmHost.of(variables.shared_by_images(), variables.describe(groups).own), host)

    def steps(self) -> list[Step]:
        return [
            EachHost(INSTALL.title, _install, lambda run, host: True, INSTALL.waits_for),
            EachHost(image.FINISH.title, _finish, lambda run, host: True),
        ]


def _install(run: Run, host: str) -> None:
    run.record(host, run.on(host).call(image.install, run.recall(SlurmHost, host)))


def _finish(run: Run, host: str) -> None:
    run.record(host, run.on(host).call(image.finish, run.recall(SlurmHost, host)))
    if not run.dry_run:
        run.advise("Make the image of {hosts} now. site.yml then only configures its copies.", host)

"""What the day-two jobs share on the control node."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial

from ...._core.errors import MusterError
from ...._engine.inventory import FamilyVariables
from ...._engine.running.caller import Caller
from ...._engine.running.job import Job
from ...._engine.running.run import Run
from ...._engine.running.steps import Once, on_one_host
from ...._host.names import check_path
from ..building import Building
from ..family import FAMILY
from ..head import Head
from ..host import GROUPS, SlurmHost
from ..spec import SlurmCluster
from . import common


def given(run: Run) -> FamilyVariables:
    """The playbook's own variables, as the first host of the play has them."""
    return run.inventory.variables("care", next(iter(run.in_play)))


class ClusterJob(Job):
    """A job for the Slurm cluster that the inventory describes. It leaves all other hosts alone."""

    families: tuple[str, ...] = (FAMILY.name,)

    def describe(self) -> None:
        inventory = self.run.inventory
        inventory.in_run = {host for group in GROUPS for host in inventory.group(group) if host in inventory.in_run}
        self.run.describe(family for family in inventory.families if family.name in self.families)
        if FAMILY not in self.run.families:
            raise MusterError("This playbook is for Slurm, and the group slurm_controller is empty.")

    @cached_property
    def cluster(self) -> SlurmCluster:
        return self.run.cluster(FAMILY)

    @cached_property
    def building(self) -> Building:
        return Building(FAMILY, self.run, new_keys=True)

    @property
    def hosts(self) -> list[str]:
        """The cluster's hosts that are still in the run."""
        return self.run.hosts(FAMILY)

    @property
    def left_out(self) -> set[str]:
        """The cluster's hosts that are outside --limit."""
        return {host for group in GROUPS for host in self.run.inventory.group(group)} - set(self.run.began)

    @property
    def controllers(self) -> list[str]:
        """The primary comes first."""
        return self.run.inventory.group("slurm_controller")

    def member(self, host: str) -> SlurmHost:
        return SlurmHost.of(self.cluster.shared, self.run.host(FAMILY, host).own)

    def node_of(self, host: str) -> str:
        """Empty for a host that runs no jobs."""
        return self.run.host(FAMILY, host).own.node_name

    def nodes_of(self, hosts: Iterable[str]) -> list[str]:
        return list(filter(None, map(self.node_of, hosts)))

    def on(self, host: str, unseen: bool = False) -> Caller[Head]:
        return self.run.on(host, unseen=unseen).using(self.run.host(FAMILY, host).location)

    def on_primary(self) -> Caller[Head]:
        """Also if it is outside --limit."""
        return self.building.on_primary()

    def need(self, hosts: Iterable[str], otherwise: str) -> None:
        """Stops the run unless these hosts are still in it. An empty name stands for no host."""
        missing = sorted({host for host in hosts if host and not self.run.is_alive(host)})
        if missing:
            raise MusterError(f"{', '.join(missing)} has failed, or is not in this run. {otherwise}")

    def backup_folder(self, host: str) -> str:
        variables = self.run.inventory.variables("slurm", host)
        folder: str = variables["slurm_backup_folder"]
        check_path(folder, variables.where("slurm_backup_folder"))
        return folder

    def stopping_steps(self, controllers: Iterable[str]) -> list[Once]:
        """The primary goes last, so that no backup takes over."""
        ordered = sorted(controllers, key=lambda host: host == self.cluster.primary)
        return [
            on_one_host(f"Stop slurmctld on {host}", partial(self._stop, host), host, waits_for="slurmctld to stop")
            for host in ordered
        ]

    def busy_nodes(self) -> list[str] | None:
        """What is noted with a stopped slurmctld, for a job whose next try cannot ask it."""
        return None

    def _stop(self, host: str, run: Run) -> None:
        run.record(host, self.on(host).call(common.stop, ["slurmctld"], self.asked.job, self.busy_nodes()))

"""The autoscaler on a scheduler's head, and the images that its VMs boot from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.outcome import Outcome
from ..._engine.running import converging
from ..._engine.running.run import Run
from ..._engine.running.steps import Step, on_one_host
from ..slurm.spec import CloudNodes, Survey
from .hosts import setup
from .hosts.spec import BACKUP_NAME, Autoscale, AutoscaleHost, backup_controllers
from .hosts.stages import DAEMONS, INSTALL, autoscale_stages


class Autoscaler(Family[Autoscale, AutoscaleHost]):
    name = role = "autoscale"
    groups = ("autoscale", "autoscale_image")
    after = ("cluster_base", "certificates")
    secrets = ("autoscale_password",)
    stands_alone = False
    cluster_type, host_type = Autoscale, AutoscaleHost
    stage_order = (INSTALL, DAEMONS)

    @property
    def machine_groups(self) -> tuple[str, ...]:
        """Its head is a scheduler's, and an image belongs to no cluster."""
        return ()

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        heads = [name for name, other_name in self.serves_tls(inventory) if not other_name]
        return [("slurm_controller", inventory.variables(self.name, name)["autoscale_port"]) for name in heads]

    def serves_tls(self, inventory: Inventory) -> Iterable[tuple[str, str]]:
        """Only Slurm's VMs need a key."""
        heads = [(name, "") for name in inventory.group("slurm_controller")[:1] if name in inventory.group("autoscale")]
        return [*heads, *((name, BACKUP_NAME) for name in backup_controllers(inventory))]

    def describe(self, inventory: Inventory) -> Spec[Autoscale, AutoscaleHost]:
        from .hosts.describe import describe_autoscale

        return describe_autoscale(inventory)

    def stages(self, cluster: Autoscale, host: AutoscaleHost, machine: Machine) -> Iterator[Contents]:
        return autoscale_stages(cluster, host, machine)

    def sent_to(self, run: Run, name: str) -> tuple[Autoscale, AutoscaleHost]:
        cluster, host = super().sent_to(run, name)
        live = run.recall_or(Survey()).live
        return replace(cluster, slurm_ids=live.slurm_ids, slurm_version=live.version), host

    def steps(self, run: Run) -> list[Step]:
        cluster, title = run.cluster(self), "Read the node arrays, and keep the head's secrets"
        steps: list[Step] = [converging.stage_step(self, INSTALL)]
        steps += [
            on_one_host(title, partial(self._prepare, head), head, partial(self._is_installed, head), "CycleCloud")
            for head in cluster.running_heads
        ]
        steps += [
            on_one_host(
                "Give the backup controller the login",
                partial(self._prepare_backup, backup, head),
                backup,
                partial(self._is_installed, backup),
                "CycleCloud",
            )
            for backup, head in cluster.running_backups.items()
        ]
        return [*steps, converging.stage_step(self, DAEMONS)]

    def _is_installed(self, head: str, run: Run) -> bool:
        """In check mode it may not be."""
        return INSTALL.name not in converging.latest_look(run, self, head).due

    def _prepare(self, head: str, run: Run) -> None:
        host = run.host(self, head)
        prepared = run.on(head, self._login(head, run)).call(setup.prepare_head, host.config)
        if prepared.cloud is not None:
            run.note(CloudNodes(prepared.cloud))
        if host.scheduler == "slurm":
            run.note(prepared.trust)
        self._record(head, prepared.outcome, run)

    def _prepare_backup(self, backup: str, head: str, run: Run) -> None:
        config, trust = run.host(self, backup).config, run.recall_or(setup.Trust())
        outcome = run.on(backup, self._login(head, run)).call(setup.prepare_backup, backup, config, trust)
        self._record(backup, outcome, run)

    def _login(self, head: str, run: Run) -> dict[str, str]:
        password = run.inventory.variables(self.name, head)["autoscale_password"]
        return {"password": password} if password else {}

    def _record(self, host: str, outcome: Outcome, run: Run) -> None:
        run.record(host, outcome)
        if outcome.changes and not run.dry_run:
            converging.forget_looks_at(run, host)


FAMILY = Autoscaler()

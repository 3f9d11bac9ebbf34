"""The autoscaler on a scheduler's head, and the images that its VMs boot from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from ..._core.errors import MusterError
from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.running import converging
from ..._engine.running.run import Run
from ..._engine.running.steps import Once, Step, on_one_host
from ..slurm.spec import CloudNodes, Survey
from .hosts import setup
from .hosts.spec import Autoscale, AutoscaleHost
from .hosts.stages import DAEMONS, INSTALL, autoscale_stages


@dataclass(frozen=True)
class HeadCertificate:
    text: str = ""


class Autoscaler(Family[Autoscale, AutoscaleHost]):
    name = role = "autoscale"
    groups = ("autoscale", "autoscale_image")
    secrets = ("autoscale_password",)
    stands_alone = False
    cluster_type, host_type = Autoscale, AutoscaleHost
    stage_order = (INSTALL, DAEMONS)

    @property
    def machine_groups(self) -> tuple[str, ...]:
        """Its head is a scheduler's, and an image belongs to no cluster."""
        return ()

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        heads = [name for name in inventory.group("slurm_controller")[:1] if name in inventory.group("autoscale")]
        return [("slurm_controller", inventory.variables(self.name, name)["autoscale_port"]) for name in heads]

    def describe(self, inventory: Inventory) -> Spec[Autoscale, AutoscaleHost]:
        from .hosts.describe import describe_autoscale

        return describe_autoscale(inventory)

    def stages(self, cluster: Autoscale, host: AutoscaleHost, machine: Machine) -> Iterator[Contents]:
        return autoscale_stages(cluster, host, machine)

    def before_probe(self, run: Run) -> list[Once]:
        head = run.cluster(self).key_head
        return [Once("The certificate that the images trust", self._read_certificate, head)] if head else []

    def sent_to(self, run: Run, name: str) -> tuple[Autoscale, AutoscaleHost]:
        cluster, host = super().sent_to(run, name)
        certificate, ids = run.recall_or(HeadCertificate()).text, run.recall_or(Survey()).live.slurm_ids
        return replace(cluster, certificate=certificate, slurm_ids=ids), host

    def steps(self, run: Run) -> list[Step]:
        cluster, title = run.cluster(self), "Read the node arrays, and keep the head's secrets"
        steps: list[Step] = [converging.stage_step(self, INSTALL)]
        steps += [
            on_one_host(title, partial(self._prepare, head), head, partial(self._is_installed, head), "CycleCloud")
            for head in cluster.running_heads
        ]
        if cluster.key_head:
            title = "Fetch the certificate that the images trust"
            steps.append(Once(title, self._require_certificate, cluster.key_head, self._images, fails=self._images))
        return [*steps, converging.stage_step(self, DAEMONS)]

    def _is_installed(self, head: str, run: Run) -> bool:
        """In check mode it may not be."""
        return INSTALL.name not in converging.latest_look(run, self, head).due

    def _prepare(self, head: str, run: Run) -> None:
        password = run.inventory.variables(self.name, head)["autoscale_password"]
        caller = run.on(head, {"password": password} if password else {})
        prepared = caller.call(setup.prepare_head, run.host(self, head).config)
        run.record(head, prepared.outcome)
        if prepared.cloud is not None:
            run.note(CloudNodes(prepared.cloud))
        if prepared.outcome.changes and not run.dry_run:
            converging.forget_looks_at(run, head)

    def _images(self, run: Run) -> list[str]:
        return [name for name in run.hosts(self) if (join := run.host(self, name).join) and join.head]

    def _read_certificate(self, run: Run) -> None:
        found = HeadCertificate(run.on(run.cluster(self).key_head).call(setup.certificate))
        if found != run.recall_or(HeadCertificate()):
            run.note(found)
            converging.forget_looks(run, self)

    def _require_certificate(self, run: Run) -> None:
        self._read_certificate(run)
        if not (run.recall_or(HeadCertificate()).text or run.dry_run):
            raise MusterError(
                "The head has no certificate yet. Run site.yml with the head, and autoscale_mode: active."
            )


FAMILY = Autoscaler()

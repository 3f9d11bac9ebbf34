"""Slurm's backups, made by a timer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..._core import stored
from ..._engine.family import Contents, Family, Spec, Stage
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.resources.base import Resource
from ..._engine.resources.files import PROGRAM_PATH, File, Folder, Program, Unwanted
from ..._engine.resources.services import Service, trigger, unit
from ..._host import textfile
from . import keys
from .spec import BACKUPS_FORMAT, OWN_FOLDER, SETTINGS_PATH, BackupHost, BackupSettings, KeyFacts, Policy

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Step

KEY = Stage("key", "Make the key for the backups' copies", comes_first=True)
TIMER = Stage("timer", "Have backups made by themselves")
_SERVICE = "muster-backup"


class SlurmBackups(Family[Policy, BackupHost]):
    name = role = "slurm_backups"
    after = ("slurm",)
    stands_alone = False
    cluster_type, host_type = Policy, BackupHost
    stage_order = (KEY, TIMER)

    def is_used(self, inventory: Inventory) -> bool:
        return bool(inventory.group("slurm_controller"))

    def describe(self, inventory: Inventory) -> Spec[Policy, BackupHost]:
        from .describe import describe_backups

        return describe_backups(inventory)

    def sent_to(self, run: Run, name: str) -> tuple[Policy, BackupHost]:
        """Copies go on to where they went, until the host that is to take them has come through a run."""
        from ..._engine.running.converging import facts_of

        policy, host = super().sent_to(run, name)
        facts = facts_of(run, self, name, KeyFacts)
        if not facts:
            return policy, host

        def waits(sender: str) -> bool:
            keeper = run.host(self, sender).copy_host if run.has(self, sender) else ""
            return keeper in run.began and not run.is_alive(keeper)

        now = facts.settled
        if waits(name):
            host = replace(host, copy_host=now.copy_host, copy_address=now.copy_address, copy_port=now.copy_port)
        return policy, replace(host, senders=sorted({*host.senders, *filter(waits, now.senders)}))

    def stages(self, cluster: Policy, host: BackupHost, machine: Machine) -> Iterator[Contents]:
        facts = keys.facts()
        yield Contents(KEY, keys.of_a_sender() if host.copy_host else [], facts)
        resources = [*keys.of_a_keeper(host), *(_timer() if host.parts else [])]
        if host.parts or host.senders:
            settings = File(str(SETTINGS_PATH), stored.text(BACKUPS_FORMAT, BackupSettings(cluster, host)))
            resources += [Folder("/etc/muster"), Folder(str(OWN_FOLDER)), Program(), settings]
        else:
            resources.append(Unwanted(str(SETTINGS_PATH)))
        if not host.parts and SETTINGS_PATH.exists():
            resources += [Service(f"{_SERVICE}.timer", running=False), Unwanted(str(textfile.path_of("backups")))]
        yield Contents(TIMER, resources, facts)

    def findings(self, cluster: Policy, host: BackupHost, machine: Machine, facts: Any) -> Iterable[str]:
        from .making import findings

        return findings(BackupSettings(cluster, host), machine.clock.now())

    def steps(self, run: Run) -> list[Step]:
        return [*super().steps(run), keys.exchange_step(self)]


def _timer() -> list[Resource]:
    command = [f"ExecStart={PROGRAM_PATH} backup due", "Type=oneshot", "Nice=10", "TimeoutStartSec=23h"]
    service = unit(_SERVICE, "Makes, proves and copies a backup when one is due", "network-online.target", command)
    # Each hour, so that one which was missed or has failed is made up for.
    timer = trigger(f"{_SERVICE}.timer", "Sees whether a backup is due", ["OnActiveSec=1h", "OnUnitActiveSec=1h"])
    return [service, timer, Service(f"{_SERVICE}.timer", (timer.path,))]


FAMILY = SlurmBackups()

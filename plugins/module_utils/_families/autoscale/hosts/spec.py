"""What the inventory asks of the autoscaler's heads, and of the hosts that become its images."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from ...._core.codec import Format
from ...._core.records import dataclass
from ...._engine.inventory import Inventory
from ..settings import FOLDER

JOIN_PATH = FOLDER / "join.json"
# A backup controller's copy of autoscale_ca_path.
CA_COPY_PATH = FOLDER / "cyclecloud.crt"
# Only the certificates of backup controllers have this name.
BACKUP_NAME = "backup.muster.internal"


@dataclass(frozen=True)
class JoinSettings:
    """What an image keeps for the boot of its VMs."""

    scheduler: str
    member: dict[str, Any]  # the node, as that scheduler's family describes it
    # Where muster-keys listens, for a scheduler that needs a key.
    head: str = ""
    port: int = 0
    backups: list[str] = field(default_factory=list)


def _health_as_optional(data: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has an empty mapping for a Slurm node without the health check."""
    member = data.get("member", {})
    return {**data, "member": {**member, "health": member["health"] or None}} if "health" in member else data


JOIN_FORMAT = Format(JoinSettings, 2, {1: _health_as_optional})


@dataclass(frozen=True)
class Autoscale:
    # The heads whose autoscaler is not switched off.
    running_heads: list[str]
    # What Slurm's head has said. Each host is sent it with the rest.
    slurm_ids: list[int] = field(default_factory=list)
    # Slurm's backup controllers, each with the head whose login it gets.
    running_backups: dict[str, str] = field(default_factory=dict)
    # By these two, a former controller's settings are known for this cluster's.
    primary_address: str = ""
    cloud_cluster: str | None = None
    # That of slurmctld, which a new image gets too.
    slurm_version: str = ""


@dataclass(frozen=True)
class AutoscaleHost:
    name: str
    part: str  # head, backup, image, or other: any further host of a cluster whose Slurm is autoscaled
    scheduler: str
    mode: str = "active"
    interval: int = 15
    config: dict[str, Any] = field(default_factory=dict)  # the autoscale.json of a head or a backup
    join: JoinSettings | None = None  # an image's


def backup_controllers(inventory: Inventory) -> list[str]:
    """Those of a Slurm whose primary is in autoscale. Whether they are in that group too makes no difference."""
    controllers = list(inventory.group("slurm_controller"))
    return controllers[1:] if set(controllers[:1]) & set(inventory.group("autoscale")) else []

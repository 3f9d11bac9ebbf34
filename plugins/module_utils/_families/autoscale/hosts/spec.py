"""What the inventory asks of the autoscaler's heads, and of the hosts that become its images."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...._core.codec import Format
from ..settings import FOLDER

JOIN_PATH = FOLDER / "join.json"


@dataclass(frozen=True)
class JoinSettings:
    """What an image keeps for the boot of its VMs."""

    scheduler: str
    member: dict[str, Any]  # the node, as that scheduler's family describes it
    # Where muster-keys listens, for a scheduler that needs a key.
    head: str = ""
    port: int = 0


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


@dataclass(frozen=True)
class AutoscaleHost:
    name: str
    part: str  # head, backup or image
    scheduler: str
    mode: str = "active"
    interval: int = 15
    config: dict[str, Any] = field(default_factory=dict)  # a head's autoscale.json
    join: JoinSettings | None = None  # an image's

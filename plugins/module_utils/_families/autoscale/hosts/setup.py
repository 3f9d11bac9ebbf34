"""What a run calls on the autoscaler's head: its look at CycleCloud, and its secrets."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from ...._core.errors import MusterError, did_you_mean
from ...._core.files import keep_file
from ...._drivers.cyclecloud.client import CycleCloud
from ...._engine.machine import Machine
from ...._engine.outcome import Change, Outcome
from ..buckets import Buckets
from ..other_autoscalers import cron_jobs
from ..settings import LOGIN_PATH, Settings
from ..slurm_nodes import definitions


@dataclass(frozen=True)
class Prepared:
    outcome: Outcome
    # Slurm's cloud nodes, or None to leave them as they are.
    cloud: dict[str, Any] | None


def prepare_head(machine: Machine, config: dict[str, Any]) -> Prepared:
    """Reads the node arrays. The password is among the call's secrets, and is kept once CycleCloud has taken it."""
    login, dry_run = dict(machine.secrets), machine.dry_run
    settings = Settings.of({key: v for key, v in {**config, **login}.items() if key != "include"}, "autoscale_settings")
    acts, cloud = not settings.get("read_only"), CycleCloud(settings.connection())
    if acts and (others := cron_jobs()):
        raise MusterError(
            f"Another autoscaler is enabled: {'; '.join(others)}. Switch it off, or set autoscale_mode: shadow."
        )
    cluster = cloud.cluster()
    if unknown := settings.nodearrays_named() - {"default", *cluster.nodearrays}:
        name = min(unknown)
        raise MusterError(
            f"The autoscale variables name the node array {name}, which {cloud.connection.cluster} lacks. "
            f"It has: {', '.join(cluster.nodearrays)}.{did_you_mean(name, cluster.nodearrays)}"
        )
    nodes, warnings = None, [*settings.warnings, *cloud.warnings]
    if settings.scheduler == "slurm" and acts:
        nodes, left_out = definitions(Buckets(cluster, [], settings, "slurm", {}), settings)
        warnings += left_out
    changes = []
    if keep_file(LOGIN_PATH, json.dumps(login).encode(), 0o600, dry_run):
        changes.append(Change("write", str(LOGIN_PATH)))
    return Prepared(Outcome(changes, warnings=warnings), nodes)

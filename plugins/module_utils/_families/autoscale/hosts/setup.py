"""What a run calls on the autoscaler's head: its look at CycleCloud, its secrets, and its certificate."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...._core.errors import MusterError, did_you_mean
from ...._core.files import keep_file, make_folder, read_text
from ...._core.runner import Runner
from ...._drivers.cyclecloud.client import CycleCloud
from ...._engine.machine import Machine
from ...._engine.outcome import Change, Outcome
from ...._host.tls import make_certificate
from ..buckets import Buckets
from ..other_autoscalers import cron_jobs
from ..settings import FOLDER, LOGIN_PATH, Settings
from ..slurm_nodes import definitions
from .key_server import CERTIFICATE, TLS_KEY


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
    if nodes is not None and not CERTIFICATE.exists():
        changes.append(Change("make", "the certificate of muster-keys"))
        if not dry_run:
            _make_certificate(machine.runner)
    return Prepared(Outcome(changes, warnings=warnings), nodes)


def certificate(machine: Machine) -> str:
    return read_text(CERTIFICATE) or ""


def _make_certificate(runner: Runner) -> None:
    """Images trust this very certificate, so it is made once."""
    make_folder(FOLDER, 0o755)
    keep_file(TLS_KEY, b"", 0o600, dry_run=False)
    staged = Path(f"{CERTIFICATE}.new")
    make_certificate(runner, str(TLS_KEY), str(staged))
    staged.replace(CERTIFICATE)

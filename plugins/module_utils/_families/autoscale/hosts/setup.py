"""The role's steps beside its manifests: the head's secrets, its look at CycleCloud, and the image's trust in it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...._core.errors import MusterError, did_you_mean
from ...._core.files import keep_file, make_folder, read_text
from ...._core.runner import Runner
from ...._drivers.cyclecloud.client import CycleCloud
from ...._host.tls import make_certificate
from ..buckets import Buckets
from ..rivals import cron_jobs
from ..settings import FOLDER, LOGIN_PATH, Settings
from ..slurm_nodes import definitions
from .boot import HEAD_CERTIFICATE
from .key_server import CERTIFICATE, TLS_KEY


def prepare_head(config: Mapping[str, Any], password: str | None, runner: Runner, dry_run: bool) -> dict[str, Any]:
    """Nothing is written until CycleCloud has answered. `cloud` is Slurm's nodes, or None to leave them as they are."""
    login = {"password": password} if password else {}
    settings = Settings.of({key: v for key, v in {**config, **login}.items() if key != "include"}, "autoscale_settings")
    acts, cloud = not settings.get("read_only"), CycleCloud(settings.connection())
    if acts and (rivals := cron_jobs()):
        raise MusterError(
            f"Another autoscaler is enabled: {'; '.join(rivals)}. Switch it off, or set autoscale_mode: shadow."
        )
    cluster = cloud.cluster()
    for name in settings.nodearrays_named() - {"default", *cluster.nodearrays}:
        raise MusterError(
            f"The autoscale variables name the node array {name}, which {cloud.connection.cluster} lacks. "
            f"It has: {', '.join(cluster.nodearrays)}.{did_you_mean(name, cluster.nodearrays)}"
        )
    nodes, warnings = None, [*settings.warnings, *cloud.warnings]
    if settings.scheduler == "slurm" and acts:
        nodes, left_out = definitions(Buckets(cluster, [], settings, "slurm", {}), settings)
        warnings += left_out
    changed = keep_file(LOGIN_PATH, json.dumps(login).encode(), 0o600, dry_run)
    if nodes is not None and not CERTIFICATE.exists():
        changed = True
        if not dry_run:
            _make_certificate(runner)
    return {"changed": changed, "cloud": nodes, "warnings": warnings}


def certificate() -> dict[str, Any]:
    return {"changed": False, "certificate": read_text(CERTIFICATE) or ""}


def trust(text: str, dry_run: bool) -> dict[str, Any]:
    if not (text or dry_run):
        raise MusterError("The head has no certificate yet. Run site.yml with the head, and autoscale_mode: active.")
    return {"changed": keep_file(HEAD_CERTIFICATE, text.encode(), 0o644, dry_run)}


def _make_certificate(runner: Runner) -> None:
    """Images trust this very certificate, so it is made once."""
    make_folder(FOLDER, 0o755)
    keep_file(TLS_KEY, b"", 0o600, dry_run=False)
    staged = Path(f"{CERTIFICATE}.new")
    make_certificate(runner, str(TLS_KEY), str(staged))
    staged.replace(CERTIFICATE)

"""What a run calls on the autoscaler's head: its look at CycleCloud, and its secrets."""

from __future__ import annotations

import json
import re
from dataclasses import field
from pathlib import Path
from typing import Any

from ...._core.errors import MusterError, did_you_mean
from ...._core.files import keep_file, read_text
from ...._core.hostlist import expand
from ...._core.records import dataclass
from ...._drivers.cyclecloud.client import CycleCloud
from ...._drivers.slurm.installation import Installation
from ...._engine.machine import Machine
from ...._engine.outcome import Change, Outcome
from ...slurm.head import Head
from ...slurm.record import load_record
from ..buckets import Buckets
from ..other_autoscalers import cron_jobs
from ..settings import LOGIN_PATH, Settings
from ..slurm_nodes import definitions
from .spec import CA_COPY_PATH

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Trust:
    """What the head verifies CycleCloud by, for its backups. It holds no key, even if the head's file does."""

    certificates: str = ""


@dataclass(frozen=True)
class Prepared:
    outcome: Outcome
    # Slurm's cloud nodes, or None to leave them as they are.
    cloud: dict[str, Any] | None
    trust: Trust = field(default_factory=Trust)


def prepare_head(machine: Machine, config: dict[str, Any]) -> Prepared:
    """Reads the node arrays. The password is among the call's secrets, and is kept once CycleCloud has taken it."""
    settings = _settings(config, machine)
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
        nodes, left_out = definitions(
            Buckets(cluster, [], settings, "slurm", {}), settings, _built_nodes(settings, machine)
        )
        warnings += left_out
    changes = _keep(LOGIN_PATH, json.dumps(dict(machine.secrets)), 0o600, machine)
    return Prepared(Outcome(changes, warnings=warnings), nodes, _trust(cloud.connection.ca_path))


def prepare_backup(machine: Machine, name: str, config: dict[str, Any], trust: Trust) -> Outcome:
    """Keeps the login, as on the head. A backup that CycleCloud does not answer is still of use to Slurm."""
    changes = _keep(CA_COPY_PATH, trust.certificates, 0o644, machine) if trust.certificates else []
    try:
        if not (changes and machine.dry_run):
            CycleCloud(_settings(config, machine).connection()).cluster()
    except MusterError as fault:
        return Outcome(changes, warnings=[f"{name} may start and stop no VM while the primary is down. {fault}"])
    return Outcome([*changes, *_keep(LOGIN_PATH, json.dumps(dict(machine.secrets)), 0o600, machine)])


def _settings(config: dict[str, Any], machine: Machine) -> Settings:
    given = {**config, **machine.secrets}
    return Settings.of({key: value for key, value in given.items() if key != "include"}, "autoscale_settings")


def _keep(path: Path, text: str, mode: int, machine: Machine) -> list[Change]:
    return [Change("write", str(path))] if keep_file(path, text.encode(), mode, machine.dry_run) else []


def _trust(ca_path: str | None) -> Trust:
    text = read_text(Path(ca_path)) if ca_path and Path(ca_path).is_file() else ""
    return Trust("".join(f"{each}\n" for each in _CERTIFICATE.findall(text or "")))


def _built_nodes(settings: Settings, machine: Machine) -> set[str]:
    link = Head(Installation(machine.runner, **settings.get("muster", "location")), machine.clock).link
    record = load_record(link) if link.is_dir() else None
    return {name for hosts in (record.cloud.get("nodes", ()) if record else ()) for name in expand(hosts)}

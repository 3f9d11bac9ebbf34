"""What the inventory asks of telemetry."""

from __future__ import annotations

from dataclasses import field

from ..._core.records import dataclass
from ..._engine.machine import Attachment
from .config import Config
from .login import Login

EXPORTER_PORT = 9100


@dataclass(frozen=True)
class Target:
    """As Prometheus's file_sd reads it."""

    targets: list[str]
    labels: dict[str, str]


@dataclass(frozen=True)
class ForeignExporters:
    by_host: Attachment | None = None


@dataclass(frozen=True)
class Targets:
    exporters: dict[str, Target]  # by host
    collectors: list[Target]


@dataclass(frozen=True)
class TelemetryFacts:
    has_foreign_exporter: bool = False
    # The telemetry host's: those that it scrapes as the site's own.
    scraped_as_foreign: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Alerts:
    recipient_digest: str
    mail_server: str
    sender: str
    delay: int


@dataclass(frozen=True)
class Monitor:
    """The host in the group telemetry."""

    targets: Attachment  # a Targets
    rules: str
    prometheus: bool
    listen: str
    retention_days: int
    interval: int
    alertmanagers: list[str]
    # By host, whether its exporter is the site's own. For a host that this lacks, the last run's word holds.
    foreign_exporters: Attachment | None = None
    alerts: Alerts | None = None


@dataclass(frozen=True)
class Telemetry:
    monitor: str
    collector_hosts: list[str]
    # Slurm's primary controller, if there is one, and where Slurm is there.
    primary: str = ""
    primary_location: dict[str, str | None] = field(default_factory=dict)
    login: Login = field(default_factory=Login)


@dataclass(frozen=True)
class TelemetryHost:
    name: str
    exporter: bool = False
    uid: int | None = None  # where the collector's user is needed
    collectors: list[Config] = field(default_factory=list)
    monitor: Monitor | None = None
    packages: dict[str, list[str]] = field(default_factory=dict)
    # On a compute node of Slurm's: the options of `muster gpus`, for if it has any.
    gpu_options: list[str] = field(default_factory=list)

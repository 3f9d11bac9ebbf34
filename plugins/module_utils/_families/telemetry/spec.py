"""What the inventory says that one host is to telemetry."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

EXPORTER_PORT = 9100


@dataclass(frozen=True)
class Monitor:
    """The host in the group telemetry."""

    targets: dict[str, list[dict[str, Any]]]  # by Prometheus job, as file_sd reads them
    rules: str
    prometheus: bool
    listen: str
    retention_days: int
    interval: int
    alertmanagers: list[str]


@dataclass(frozen=True)
class Member:
    name: str
    exporter: bool = False
    uid: int | None = None  # where the collector's user is needed
    collectors: list[dict[str, Any]] = field(default_factory=list)  # each a Config
    monitor: dict[str, Any] | None = None
    program: dict[str, str] = field(default_factory=dict)
    packages: dict[str, list[str]] = field(default_factory=dict)

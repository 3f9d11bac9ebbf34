"""What the inventory says of HPC Pack's Linux nodes. It holds no secret."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from ..._core.files import digest
from ..._core.records import dataclass
from ..._drivers.hpcpack.connection import KEY_SETTING
from ..._drivers.hpcpack.head import DEFAULT_TEMPLATE

# The installer writes one of them, and does nothing where it finds either.
SERVICE_FILES = (Path("/etc/init.d/hpcagent"), Path("/etc/systemd/system/hpcagent.service"))


def is_installed() -> bool:
    return any(path.is_file() for path in SERVICE_FILES)


@dataclass(frozen=True)
class HpcPackCluster:
    join_timeout: int


@dataclass(frozen=True)
class HpcPackFacts:
    hostname: str
    is_marked: bool  # by a drain of ours


@dataclass(frozen=True)
class HpcPackHost:
    name: str
    heads: list[str]
    installer: str
    key_digest: str
    manage_hosts: bool
    settings: dict[str, Any]
    drain_timeout: int
    # For its join.
    template: str = DEFAULT_TEMPLATE
    groups: list[str] = field(default_factory=list)
    address: str = ""

    def wanted(self, present: Mapping[str, Any]) -> dict[str, Any]:
        """nodemanager.json without its key. None drops a setting, and what we do not name stays the agent's."""
        naming = [f"https://{head}:443/HpcNaming/api/fabric/resolve/singleton/" for head in self.heads]
        hosts_file = present.get("HostsFileUri") or "https://{0}:443/HpcLinux/api/hostsfile"
        ours = {"NamingServiceUri": naming, "HostsFileUri": hosts_file if self.manage_hosts else None, **self.settings}
        return {key: value for key, value in {**present, **ours}.items() if value is not None or key not in ours}

    def differences(self, present: Mapping[str, Any]) -> list[str]:
        wanted = self.wanted(present)
        stale_key = digest(str(present.get(KEY_SETTING, "")).encode()) != self.key_digest
        differing = [key for key in {**present, **wanted} if present.get(key, "") != wanted.get(key, "")]
        return [*differing, KEY_SETTING] if stale_key else differing

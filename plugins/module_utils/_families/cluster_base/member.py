"""What the inventory says of one machine, below any scheduler."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Person:
    name: str
    uid: int
    ssh_keys: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    shell: str = "/bin/bash"
    comment: str = ""


@dataclass(frozen=True)
class Member:
    """Outside the group cluster_base a host has only `ports`."""

    name: str
    ports: list[str] = field(default_factory=list)
    people: list[dict[str, Any]] | None = None
    groups: dict[str, int] = field(default_factory=dict)
    storage: str = ""  # the host that serves /home, if it is shared
    is_storage: bool = False
    keeps_time: bool = False
    time_host: str = ""  # empty on that host itself
    time_servers: list[str] = field(default_factory=list)
    keeps_names: bool = False
    nvidia_packages: list[str] | None = None  # empty for the distribution's
    # The same for every host. The probe's action adds them, so that the inventory's result holds them once.
    peer_names: str = ""  # a host list
    peer_addresses: str = ""  # a host list, too
    networks: list[str] = field(default_factory=list)
    addresses: dict[str, str] = field(default_factory=dict)  # by name, where `keeps_names`
    ansible_user: str = ""

"""What the inventory says of one machine, below any scheduler."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._engine.machine import Attachment


@dataclass(frozen=True)
class Person:
    name: str
    uid: int
    ssh_keys: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    shell: str = "/bin/bash"
    comment: str = ""


@dataclass(frozen=True)
class People:
    users: list[Person]
    groups: dict[str, int]


@dataclass(frozen=True)
class Peers:
    """The hosts that may reach a machine."""

    names: list[str]
    addresses: list[str]  # and networks
    # By name. Empty where the inventory has none.
    address_of: dict[str, str]


@dataclass(frozen=True)
class Machines:
    peers: Attachment
    storage_host: str  # by its name in the inventory


@dataclass(frozen=True)
class BaseHost:
    """Outside the group cluster_base a host has only `ports`."""

    name: str
    ports: list[str] = field(default_factory=list)
    people: Attachment | None = None
    storage: str = ""  # the host that serves /home, if it is shared
    is_storage: bool = False
    keeps_time: bool = False
    time_host: str = ""  # empty on that host itself
    time_servers: list[str] = field(default_factory=list)
    keeps_names: bool = False
    nvidia_packages: list[str] | None = None  # empty for the distribution's


@dataclass(frozen=True)
class BaseFacts:
    # Why the storage host's NFS port cannot be reached, while /home is not mounted.
    storage_fault: str = ""
    gets_nvidia_driver: bool = False

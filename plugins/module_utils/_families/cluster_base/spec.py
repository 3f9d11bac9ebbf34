"""What the inventory says of one machine, below any scheduler."""

from __future__ import annotations

from dataclasses import field

from ..._core.records import dataclass
from ..._engine.machine import Attachment
from ..._host.network import is_ip_address


@dataclass(frozen=True)
class Person:
    name: str
    uid: int  # 0 until one has been found for it
    ssh_keys: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    shell: str = "/bin/bash"
    comment: str = ""
    group: str = ""  # the primary one, in place of one of their own


@dataclass(frozen=True)
class People:
    users: list[Person]
    groups: dict[str, int]


@dataclass(frozen=True)
class Ids:
    """By name. 0 stands for one that is still to be found."""

    users: dict[str, int] = field(default_factory=dict)
    groups: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Peer:
    name: str  # or address, by which the others reach it
    address: str  # empty where the inventory has none
    is_node: bool


@dataclass(frozen=True)
class Peers:
    """Who may reach a machine."""

    machines: dict[str, Peer]  # by host
    outside_names: list[str]
    networks: list[str]

    @property
    def address_of(self) -> dict[str, str]:
        return {each.name: each.address for each in self.machines.values() if not is_ip_address(each.name)}


@dataclass(frozen=True)
class Machines:
    peers: Attachment
    storage_host: str  # by its name in the inventory
    # The host that finds the ids which the inventory does not give, if there are any, and what it is asked.
    id_host: str = ""
    declared_ids: Attachment | None = None
    found_ids: Attachment | None = None


@dataclass(frozen=True)
class LoginLimits:
    is_wanted: bool | None = None  # None leaves it to the host
    settings: dict[str, str] = field(default_factory=dict)  # systemd's, over ours
    exempt_groups: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BaseHost:
    """Outside the group cluster_base a host has only `ports` and the guard rails."""

    name: str
    ports: dict[str, list[str]] = field(default_factory=dict)  # by the group that needs them
    node_groups: list[str] = field(default_factory=list)  # while it is in one, it lets all compute nodes in
    people: Attachment | None = None
    storage: str = ""  # the host that serves /home, if it is shared
    is_storage: bool = False
    keeps_time: bool = False
    time_host: str = ""  # empty on that host itself
    time_servers: list[str] = field(default_factory=list)
    keeps_names: bool = False
    nvidia_packages: list[str] | None = None  # empty for the distribution's
    guards_upgrades: bool | None = None
    login_limits: LoginLimits | None = None  # on a login node


@dataclass(frozen=True)
class BaseFacts:
    # Why the storage host's NFS port cannot be reached, while /home is not mounted.
    storage_fault: str = ""
    gets_nvidia_driver: bool = False


@dataclass(frozen=True)
class FoundIds:
    ids: Attachment | None = None

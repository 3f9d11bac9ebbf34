"""What the inventory asks of a Slurm cluster, and what its hosts are told of the cluster as it is."""

from __future__ import annotations

from dataclasses import field
from typing import TYPE_CHECKING, Any

from ..._core.records import dataclass
from ..._drivers.slurm.installation import Hardware, Installation
from ..._engine.machine import Attachment, Machine
from ..._host.gpus import Gpu
from .host import Own, Shared
from .live import Live
from .record import Scratch

if TYPE_CHECKING:
    from .head import Head


@dataclass(frozen=True)
class SlurmLocation:
    prefix: str | None = None
    conf_dir: str | None = None

    def open(self, machine: Machine) -> Head:
        from .head import Head

        return Head(Installation(machine.runner, self.prefix, self.conf_dir), machine.clock, origin=machine.origin)


@dataclass(frozen=True)
class Survey:
    """What every host is told of the cluster as it is. `live` lacks all that grows with it."""

    live: Live = field(default_factory=Live)
    files: Attachment | None = None
    # The site's programs that this run's configuration names for the first time.
    new_programs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SlurmCluster:
    shared: Shared
    database: str  # its host, if there is one
    location: SlurmLocation  # on the primary controller
    state_folder: str
    has_accounts: bool = False
    # Whether a declared user has a capital letter, which slurmdbd would otherwise lower.
    keeps_case: bool = False
    # What slurm.conf hides from users, and so slurmdbd too.
    private_data: list[str] = field(default_factory=list)
    # Not in check mode, where the primary controller's name is still to be registered.
    controller_resolves: bool = True
    survey: Survey = field(default_factory=Survey)

    @property
    def primary(self) -> str:
        return self.shared.primary


@dataclass(frozen=True)
class DefinedNode:
    """A node as slurmctld has it, for doctor."""

    address: str
    addresses: list[str]  # what the controller resolves that to
    version: str
    hardware: dict[str, int]


@dataclass(frozen=True)
class NodeNow:
    """What the primary controller has of one node."""

    is_defined: bool = False
    is_removed: bool = False
    devices: list[str] = field(default_factory=list)
    jobs: list[str] = field(default_factory=list)
    defined: DefinedNode | None = None


@dataclass(frozen=True)
class HostSpec:
    own: Own
    # Of a compute node: its entry in slurm_config's `nodes`, less the hardware.
    node: dict[str, Any] | None = None
    detects_hardware: bool = False
    dbd_conf: dict[str, Any] = field(default_factory=dict)
    now: NodeNow = field(default_factory=NodeNow)

    @property
    def location(self) -> SlurmLocation:
        return SlurmLocation(self.own.prefix, self.own.conf_dir)


@dataclass(frozen=True)
class Accounts:
    tree: dict[str, Any]  # as slurm_accounts
    prune: bool
    allow_stranding: bool = False
    # The directory's, whose members the sync puts in the accounts.
    groups: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class HeadSettings:
    """What only the primary controller is sent."""

    # slurm_config's options, less what the hosts must show.
    config: dict[str, Any]
    accounts: Accounts | None = None
    prune_nodes: bool = False
    supplied_keys: dict[str, str] = field(default_factory=dict)  # their digests


@dataclass(frozen=True)
class CloudNodes:
    """The autoscaler notes these, as the record keeps them. Without the note they stay as they are."""

    definitions: dict[str, Any]


@dataclass(frozen=True)
class SlurmFacts:
    hostname: str
    has_packages: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    pmix: bool = False
    hardware: Hardware | None = None
    gpus: list[Gpu] = field(default_factory=list)
    scratch: Scratch | None = None

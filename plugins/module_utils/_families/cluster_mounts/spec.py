"""What the inventory says of one host's storage."""

from __future__ import annotations

from dataclasses import field

from ..._core.records import dataclass
from ..._engine.machine import Attachment
from ..cluster_base.spec import Machines


@dataclass(frozen=True)
class DeclaredMount:
    target: str
    source: str = ""  # empty where the site mounts it
    kind: str = "nfs"
    options: str = ""


@dataclass(frozen=True)
class Project:
    folder: str
    group: str
    quota_kb: int = 0


@dataclass(frozen=True)
class Served:
    """The storage host's own."""

    exports: list[str] | None = None  # None while cluster_mounts is not set
    projects: Attachment | None = None  # a list of Project
    home_quota_kb: int | None = None
    machines: Machines | None = None  # whom it serves


@dataclass(frozen=True)
class MountsHost:
    name: str
    mounts: list[DeclaredMount] | None = None  # None touches nothing
    node_services: list[str] = field(default_factory=list)  # a compute node's daemons
    is_image: bool = False
    served: Served | None = None


@dataclass(frozen=True)
class Storage:
    # Whether this run looks at every host that may have a mount, so that it can tell when an export is unused.
    sees_every_client: bool = False


@dataclass(frozen=True)
class MountFacts:
    # The mount points that are no longer declared as they are mounted.
    outdated: list[str] = field(default_factory=list)

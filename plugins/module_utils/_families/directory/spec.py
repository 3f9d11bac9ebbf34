"""What the inventory says of the directory, and of one host's use of it."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core.codec import Format
from ..._core.files import digest
from ..._core.records import dataclass
from ..._engine.machine import Attachment

SYNC_PATH = Path("/etc/muster/directory.json")
SYNC_SERVICE = "muster-directory"


@dataclass(frozen=True)
class Connection:
    uris: list[str]
    base: str
    bind_dn: str = ""
    password_hash: str = ""
    authority: str = ""
    schema: str = "auto"
    # By section and key. None takes a setting out.
    overrides: dict[str, dict[str, str | None]] = field(default_factory=dict)

    @property
    def authority_path(self) -> str:
        """Named by its text, so that the earlier sssd.conf can be put back with its own."""
        return f"/etc/muster/directory-{digest(self.authority.encode())[:12]}.pem"


@dataclass(frozen=True)
class Account:
    groups: list[str]
    coordinators: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sync:
    """What one host keeps in step with the directory."""

    seconds: int
    # Empty on a host that makes no homes.
    home_folders: list[str] = field(default_factory=list)
    home_groups: list[str] | None = None  # None for everyone
    mounts: list[str] = field(default_factory=list)  # that must be there first
    # None on a host that is not Slurm's controller.
    accounts: dict[str, Account] | None = None
    prefix: str | None = None
    conf_dir: str | None = None


SYNC_FORMAT = Format(Sync)


@dataclass(frozen=True)
class DirectoryHost:
    name: str
    connection: Connection
    takes_keys: bool = True
    # A list of the groups that may log in. None for everyone.
    login_groups: Attachment | None = None
    sync: Attachment | None = None

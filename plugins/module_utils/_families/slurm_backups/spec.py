"""What each host does for the automatic backups."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from ..slurm.spec import SlurmLocation

SETTINGS_PATH = Path("/etc/muster/backups.json")
OWN_FOLDER = Path("/var/lib/muster-backups")
KEY, KNOWN_HOSTS, FAULT = OWN_FOLDER / "key", OWN_FOLDER / "known_hosts", OWN_FOLDER / "fault"
# On the host that keeps the copies.
USER, COPIES = "muster-backup", Path("/var/backups/muster-copies")
AUTHORIZED_KEYS = OWN_FOLDER / ".ssh/authorized_keys"


@dataclass(frozen=True)
class Policy:
    every_hours: int
    keep: int
    megabytes: int
    # The state and the database are on two hosts, which must come to one name without a word between them.
    is_split: bool = False


@dataclass(frozen=True)
class BackupHost:
    parts: list[str] = field(default_factory=list)  # that it makes
    folder: str = ""
    location: SlurmLocation = field(default_factory=SlurmLocation)
    own_database_server: bool = True
    copy_host: str = ""
    copy_address: str = ""
    copy_port: int = 22
    senders: list[str] = field(default_factory=list)  # the hosts whose copies it keeps


@dataclass(frozen=True)
class BackupSettings:
    policy: Policy
    host: BackupHost

    @classmethod
    def load(cls) -> BackupSettings:
        return stored.require(SETTINGS_PATH, BACKUPS_FORMAT, "Run this on the primary controller or the database host.")


@dataclass(frozen=True)
class KeyFacts:
    public_key: str = ""
    host_keys: list[str] = field(default_factory=list)
    authorized_keys: str = ""
    known_hosts: str = ""
    # What the host does now.
    settled: BackupHost = field(default_factory=BackupHost)


BACKUPS_FORMAT = Format(BackupSettings)

"""What the inventory says that one host is to the cluster."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from ..._core.records import dataclass
from .defaults import SLURM_USER, TMP_FOLDER

GROUPS = ("slurm_controller", "slurm_compute", "slurm_login", "slurm_database", "slurm_rest")
# The scripts that slurmd runs, by the variable that supplies each: Slurm's setting, its value, and the file.
SCRIPTS = {
    "prolog": ("Prolog", "/etc/muster/prolog.d/*", "/etc/muster/prolog.d/50-site"),
    "epilog": ("Epilog", "/etc/muster/epilog.d/*", "/etc/muster/epilog.d/50-site"),
    "health_check": ("HealthCheckProgram", "/etc/muster/health-check", "/etc/muster/health-check"),
}
DAEMONS = {
    "primary": "slurmctld",
    "backup": "slurmctld",
    "compute": "slurmd",
    "database": "slurmdbd",
    "rest": "slurmrestd",
}
HEALTH_PROGRAM = "/etc/muster/health"


@dataclass(frozen=True)
class Health:
    mounts: list[str]
    free_mb: dict[str, int]


@dataclass(frozen=True)
class Shared:
    """The settings that are the same on every host. Cloud nodes of earlier releases read them by these names."""

    primary: str = ""
    controller_addresses: list[str] = field(default_factory=list)
    slurm_user: str = SLURM_USER
    ids: dict[str, int] = field(default_factory=dict)  # by variable name, such as slurm_munge_uid
    configless: bool = True
    confinement: bool = True
    scripts: dict[str, str] = field(default_factory=dict)
    includes: list[str] = field(default_factory=list)
    tmp_folder: str = TMP_FOLDER
    mail_server: str = ""
    mail_sender: str = ""


@dataclass(frozen=True)
class Own:
    name: str
    parts: list[str]  # of primary, backup, compute, login, database, rest
    node_name: str = ""
    prefix: str | None = None
    conf_dir: str | None = None
    package_source: str = "distribution"
    packages: dict[str, list[str]] = field(default_factory=dict)
    repository: dict[str, Any] = field(default_factory=dict)
    autodetect: list[str] = field(default_factory=list)
    required_files: dict[str, str] = field(default_factory=dict)  # to the variable that names each
    programs: dict[str, str] = field(default_factory=dict)  # of the site, to the setting that names each
    required_mounts: list[str] = field(default_factory=list)
    rest_listen: str = "0.0.0.0:6820"
    rest_tls: bool = False
    own_database_server: bool = True
    database_log: str = ""
    hold_packages: bool = True
    health: Health | None = None
    pam_admins: list[str] | None = None  # groups, or None while pam_slurm_adopt is off
    repositories: list[dict[str, Any]] = field(default_factory=list)  # besides `repository`

    def has(self, *parts: str) -> bool:
        return any(part in self.parts for part in parts)

    @property
    def is_controller(self) -> bool:
        return self.has("primary", "backup")

    @property
    def guards_ssh(self) -> bool:
        """Whether pam_slurm_adopt is on. It never is on a host that is more than a compute node."""
        return self.pam_admins is not None and self.parts == ["compute"]


@dataclass(frozen=True)
class SlurmHost(Shared, Own):
    @classmethod
    def of(cls, shared: Shared, own: Own) -> SlurmHost:
        return cls(**vars(shared), **vars(own))

    @property
    def wants_sackd(self) -> bool:
        """On a pure login node. slurmd fetches the configuration itself, and slurmrestd needs it as a file."""
        return self.configless and self.has("login") and not self.has("primary", "backup", "compute", "rest")

"""One collector's settings, as the role writes them and the commands read them."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass

USER = "muster-telemetry"
FOLDER = Path("/etc/muster/telemetry")
SSH_KEY = FOLDER / "token_key"
KNOWN_HOSTS = FOLDER / "known_hosts"
DATABASE_URL = FOLDER / "database_url"
HEALTH_PATH = "/health"
SCHEDULERS = ("slurm", "pbs", "gridengine")


@dataclass(frozen=True)
class Config:
    scheduler: str
    cluster: str
    state_folder: str
    address: str = "127.0.0.1"
    port: int = 9341
    interval: int = 60
    retention_days: int = 90
    spool_megabytes: int = 512
    database_url_file: str = ""  # without one, SQLite in the state folder
    location: dict[str, str | None] = field(default_factory=dict)  # of the scheduler's commands
    password_digest: str = ""  # without one, nobody gets its figures
    # Slurm's alone.
    rest_urls: list[str] = field(default_factory=list)
    ca_path: str = ""
    validate_certs: bool = True
    token_host: str = ""  # where tokens come from over SSH, on a host with no munge
    ssh_port: int = 22
    token_lifespan: int = 1800
    accounting: bool = False

    @property
    def service(self) -> str:
        return service_of(self.scheduler)

    @property
    def path(self) -> Path:
        return path_of(self.scheduler)

    def text(self) -> str:
        return stored.text(CONFIG_FORMAT, self)

    @classmethod
    def load(cls, path: Path) -> Config:
        return stored.require(path, CONFIG_FORMAT, "Run site.yml to write it again.")


CONFIG_FORMAT = Format(Config)


def service_of(scheduler: str) -> str:
    return f"muster-collect-{scheduler}"


def path_of(scheduler: str) -> Path:
    return FOLDER / f"{scheduler}.json"

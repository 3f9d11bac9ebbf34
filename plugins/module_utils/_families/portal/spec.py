"""What the inventory asks of the portal, and where its parts are."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from ..._engine.machine import Attachment
from ..slurm.spec import SlurmLocation

USER = "muster-portal"
SETTINGS_PATH, FOLDER = Path("/etc/muster/portal.json"), Path("/etc/muster/portal")
PAGES = Path("/usr/local/share/muster/portal")
STATE = Path("/var/lib/muster-portal")
LOGINS = STATE / "logins"
# Root writes these, so they are not in the service's own folder.
NOTES = FOLDER / "notes"
WEB_SOCKET, RELAY_SOCKET, HELPER_SOCKET = (f"/run/muster-portal{each}.sock" for each in ("", "-relay", "-helper"))
SSO_SOCKET = "/run/muster-portal-sso/sso.sock"
# Every cookie of the portal's starts so, and no app is sent one.
COOKIE = "__Host-muster"


@dataclass(frozen=True)
class PortalSettings:
    """Every login node has these, and any user can read them."""

    url: str
    cluster: str = "cluster"
    location: SlurmLocation = field(default_factory=SlurmLocation)
    slurm_user: str = "slurm"
    pam_service: str = "sshd"
    login_hours: int = 12
    upload_megabytes: int = 102400
    admin_groups: list[str] = field(default_factory=list)
    has_sso: bool = False
    sso_domain: str = ""

    @classmethod
    def load(cls) -> PortalSettings:
        return stored.require(SETTINGS_PATH, PORTAL_FORMAT, "Run this on a login node of a cluster that has a portal.")

    @property
    def link_payload(self) -> str:
        """What a munge credential says if it is meant as a link to this portal."""
        return f"muster portal login {self.url}"


@dataclass(frozen=True)
class SingleSignOn:
    issuer: str
    client_id: str
    claim: str
    program: str
    secret_digest: str


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    pages: Attachment  # the texts by their file names
    packages: list[str]
    certificate: str = ""
    key_digest: str = ""  # of the file that has the certificate and then the key
    acme_email: str = ""
    acme_server: str = ""
    sso: SingleSignOn | None = None


@dataclass(frozen=True)
class Portal:
    host: str
    primary: str
    primary_location: SlurmLocation
    settings: PortalSettings


@dataclass(frozen=True)
class PortalHost:
    server: Server | None = None  # None on the other login nodes


PORTAL_FORMAT = Format(PortalSettings)

"""What the inventory asks of the certificates, and what each host keeps in order to renew its own."""

from __future__ import annotations

from dataclasses import field

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from ..._host.tls_files import FOLDER

SETTINGS_PATH = FOLDER / "authority.json"
LIFETIME_DAYS = 180
# With so many days left, a host asks for a new one by itself. A run steps in only once that has failed for a month.
RENEWED_AT_DAYS, OVERDUE_AT_DAYS = 120, 90


@dataclass(frozen=True)
class AuthorityPlace:
    address: str
    port: int

    @classmethod
    def load(cls) -> AuthorityPlace:
        return stored.require(SETTINGS_PATH, PLACE_FORMAT, "Run site.yml with this host and the head.")


PLACE_FORMAT = Format(AuthorityPlace)


@dataclass(frozen=True)
class Certificates:
    head: str
    place: AuthorityPlace
    is_whole_cluster: bool
    # The chain that hosts are to trust: the site's own, or else the head's once it has been asked.
    authority: str = ""


@dataclass(frozen=True)
class CertifiedHost:
    name: str
    names: list[str] = field(default_factory=list)  # none for a host that only verifies others
    issued: str = ""  # by this run


@dataclass(frozen=True)
class HostFacts:
    trusts_an_authority: bool = False
    public_key: str = ""
    needs_certificate: bool = False

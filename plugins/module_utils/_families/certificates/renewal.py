"""A host's own certificate: whether it will do, and getting the next one with no playbook run."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import read_text, write_atomically
from ..._core.records import dataclass
from ..._host import x509
from ..._host.tls_files import AUTHORITY, CERTIFICATE, EXPIRY, EXPIRY_METRIC, HEAD_NAME, KEY
from ..._host.x509 import DAY, Certificate
from . import authority
from .spec import RENEWED_AT_DAYS, AuthorityPlace


@dataclass(frozen=True)
class Own:
    """What this host has."""

    public_key: str
    certificate: Certificate | None

    @classmethod
    def load(cls) -> Own:
        try:
            found = x509.certificates_in(read_text(CERTIFICATE) or "")
        except ValueError:
            found = []
        return cls(x509.public_key_of(read_text(KEY) or ""), found[0] if found else None)

    def fault(self, chain: Sequence[Certificate], names: Collection[str], now: float, least_days: int) -> str:
        """Why it needs a new certificate, if it does."""
        own = self.certificate
        if not own or own.public_key != self.public_key:
            return f"{CERTIFICATE} is missing, or is not for this host's key"
        if not (chain and own.is_from(chain[0])):
            return f"{CERTIFICATE} is not from the cluster's authority"
        if names and own.names != set(names):
            return f"{CERTIFICATE} is not for this host's names, which are {', '.join(names)}"
        # A new one would end no later than the authority's own.
        if own.ends < now + least_days * DAY and own.ends < min(each.ends for each in chain):
            days = int((own.ends - now) // DAY)
            when = f"ends in {days} days" if days >= 0 else "has expired"
            return f"{CERTIFICATE} {when}, and was not renewed: see journalctl -u muster-renew"
        return ""


def expiry_text(certificate: Certificate) -> str:
    meaning = f"# HELP {EXPIRY_METRIC} When this host's certificate ends.\n# TYPE {EXPIRY_METRIC} gauge\n"
    return f"{meaning}{EXPIRY_METRIC} {certificate.ends}\n"


def put_in_place(text: str) -> None:
    """Each service reads it anew for each connection."""
    write_atomically(CERTIFICATE, text.encode(), 0o644)
    write_atomically(EXPIRY, expiry_text(x509.certificates_in(text)[0]).encode(), 0o644)


def renew(clock: Clock) -> bool:
    """Says whether it was time."""
    from ..._host import tls

    own, chain = Own.load(), x509.certificates_in(read_text(AUTHORITY) or "")
    if not own.fault(chain, (), clock.now(), RENEWED_AT_DAYS):
        return False
    if authority.is_here():
        # Its service could not be verified, were its own certificate the one that has expired.
        text = authority.Issuer(clock).renew(own.public_key)
    else:
        place = AuthorityPlace.load()
        text = tls.ask((place.address, place.port), HEAD_NAME, "/renew", {"public_key": own.public_key})["certificate"]
    if fault := Own(own.public_key, x509.certificates_in(text)[0]).fault(chain, (), clock.now(), 0):
        raise MusterError(f"The head's answer is not kept, or else {fault}. Run site.yml with this host.")
    put_in_place(text)
    return True

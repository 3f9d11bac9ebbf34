"""Where each host keeps its key and the cluster's certificates. Every probe reads this, so it imports no TLS."""

from __future__ import annotations

from pathlib import Path

from .._core.errors import MusterError

# Owns the key. A service that needs it runs in this user's group.
USER = "muster-tls"
FOLDER = Path("/etc/muster/tls")
KEY, CERTIFICATE, AUTHORITY = FOLDER / "host.key", FOLDER / "host.crt", FOLDER / "authority.crt"
# When the certificate ends, as node exporter's textfile collector reads it.
EXPIRY = FOLDER / "expiry.prom"
EXPIRY_METRIC = "muster_certificate_expiry_timestamp_seconds"
# Only the head's certificate has this name, so it can be renamed or reached by any address.
HEAD_NAME = "head.muster.internal"


def session_domain(uid: int) -> str:
    """A certificate for names below this is given only to that user."""
    return f"user-{uid}.muster.internal"


def check_has(path: Path, host: str) -> None:
    if not path.exists():
        raise MusterError(f"{host} has no {path}. Run site.yml with it and the head, and with the tag certificates.")

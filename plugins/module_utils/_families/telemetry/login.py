"""The one login to telemetry's ports. Its password is made on the telemetry host, and the others get only hashes."""

from __future__ import annotations

import base64
import hmac
import secrets

from ..._core import stored
from ..._core.codec import Format
from ..._core.files import digest, is_private_to, make_folder, read_text, write_atomically
from ..._core.records import dataclass
from ..._engine.machine import Machine
from .config import FOLDER

NAME = "muster"
PASSWORD, _HASHES = FOLDER / "password", FOLDER / "login.json"
# The least, since the password is long and random, and node exporter works the hash out again after each start.
_BCRYPT_COST = 4


@dataclass(frozen=True)
class Login:
    bcrypt: str = ""  # for Prometheus and node exporter
    sha256: str = ""  # for the collectors


LOGIN_FORMAT = Format(Login)


def look(machine: Machine) -> Login:
    """Empty if `keep` is due."""
    found, password = stored.load(_HASHES, LOGIN_FORMAT), read_text(PASSWORD)
    is_current = found and password and is_private_to(PASSWORD, "root") and found.sha256 == digest(password.encode())
    return found if found and is_current else Login()


def keep(machine: Machine) -> Login:
    """A password that others could read is replaced."""
    import bcrypt

    kept = (read_text(PASSWORD) or "").strip() if PASSWORD.exists() and is_private_to(PASSWORD, "root") else ""
    password = (kept or secrets.token_urlsafe(24)).encode()
    login = Login(bcrypt.hashpw(password, bcrypt.gensalt(_BCRYPT_COST)).decode(), digest(password))
    make_folder(FOLDER, 0o755)
    write_atomically(PASSWORD, password, 0o600)
    stored.save(_HASHES, LOGIN_FORMAT, login)
    return login


def lets_in(authorization: str, sha256: str) -> bool:
    """`authorization` is the request's header."""
    kind, _space, encoded = authorization.partition(" ")
    try:
        name, _colon, password = base64.b64decode(encoded).partition(b":")
    except ValueError:
        return False
    return kind.lower() == "basic" and name == NAME.encode() and hmac.compare_digest(digest(password), sha256)

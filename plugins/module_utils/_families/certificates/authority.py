"""The authority on the head: its key, the register of the hosts' public keys, and issuing."""

from __future__ import annotations

import json
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.clock import Clock
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.files import digest, locked, make_folder, read_text, write_atomically
from ..._core.records import dataclass
from ..._engine.machine import Machine
from ..._host import x509
from ..._host.x509 import DAY
from .spec import LIFETIME_DAYS

FOLDER = Path("/var/lib/muster/authority")
# The key and then the chain, in one file so that they change together.
_AUTHORITY, _REGISTER = "authority.pem", "hosts.json"
_AUTHORITY_DAYS = 30 * 365
_CHAIN_STARTS = "-----BEGIN CERTIFICATE-----"


@dataclass(frozen=True)
class Entry:
    public_key: str
    names: list[str]

    @property
    def digest(self) -> str:
        return digest(json.dumps([self.public_key, self.names]).encode())[:16]


@dataclass(frozen=True)
class Register:
    hosts: dict[str, Entry] = field(default_factory=dict)


REGISTER_FORMAT = Format(Register)


@dataclass(frozen=True)
class AuthorityNow:
    chain: str = ""
    digests: dict[str, str] = field(default_factory=dict)  # of each host's entry


def look(machine: Machine) -> AuthorityNow:
    return AuthorityNow(_chain(), {host: entry.digest for host, entry in register().items()})


def keep(machine: Machine, supplied: str) -> AuthorityNow:
    """Makes the authority unless there is one, or puts the site's in its place. That one's key is the call's secret."""
    make_folder(FOLDER, 0o700)
    with _locked(machine.clock):
        path, now = FOLDER / _AUTHORITY, machine.clock.now()
        if supplied and supplied != _chain():
            if path.exists():
                write_atomically(FOLDER / f"replaced-{int(now)}.pem", path.read_bytes(), 0o600)
            write_atomically(path, (x509.key_in(machine.secrets["key"]) + supplied).encode(), 0o600)
        elif not path.exists():
            key, title = x509.new_key(), f"Muster cluster authority {secrets.token_hex(4)}"
            own = x509.new_authority(key, title, now - DAY, now + _AUTHORITY_DAYS * DAY)
            write_atomically(path, (key + own).encode(), 0o600)
    return look(machine)


def enrol(machine: Machine, entries: dict[str, Entry]) -> dict[str, str]:
    """Registers the hosts, so that they can renew by themselves, and gives each one's certificate."""
    with _locked(machine.clock):
        _save({**register(), **entries})
    issuer = Issuer(machine.clock)
    return {host: issuer.issue(entry.public_key, entry.names) for host, entry in entries.items()}


def forget(hosts: Collection[str], clock: Clock) -> None:
    with _locked(clock):
        _save({host: entry for host, entry in register().items() if host not in hosts})


def register() -> dict[str, Entry]:
    return (stored.load(FOLDER / _REGISTER, REGISTER_FORMAT, "Delete it, and run site.yml.") or Register()).hosts


def is_here() -> bool:
    return (FOLDER / _AUTHORITY).exists()


class Issuer:
    def __init__(self, clock: Clock) -> None:
        text = read_text(FOLDER / _AUTHORITY) or ""
        try:
            self._signer, self._clock = x509.Signer(x509.key_in(text), x509.certificates_in(text)), clock
        except (ValueError, IndexError):
            raise MusterError(f"{FOLDER / _AUTHORITY} is missing or damaged. Put it back from a backup.") from None

    def issue(self, public_key: str, names: Sequence[str]) -> str:
        """It starts a day ago, for a client whose clock is behind."""
        now = self._clock.now()
        return self._signer.issue(public_key, names, now - DAY, now + LIFETIME_DAYS * DAY)

    def renew(self, public_key: str) -> str:
        """The caller need prove nothing, since a certificate is of no use without its key."""
        for entry in register().values():
            if entry.public_key == public_key:
                return self.issue(public_key, entry.names)
        raise MusterError("The head does not know this host's key. Run site.yml with this host.")


def _chain() -> str:
    text = read_text(FOLDER / _AUTHORITY) or ""
    return text[text.index(_CHAIN_STARTS) :] if _CHAIN_STARTS in text else ""


def _save(hosts: Mapping[str, Entry]) -> None:
    stored.save(FOLDER / _REGISTER, REGISTER_FORMAT, Register(dict(hosts)))


def _locked(clock: Clock) -> AbstractContextManager[None]:
    return locked(FOLDER / "lock", clock, 60)

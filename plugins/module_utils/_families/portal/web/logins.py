"""Who is logged in. Each login is a file with its ticket, named by its cookie's digest, so it outlives a restart."""

from __future__ import annotations

import asyncio
import secrets
import time
from contextlib import suppress

from ...._core.errors import MusterError
from ...._core.files import digest, read_text, write_atomically
from ...._core.records import dataclass
from ..spec import LOGINS
from . import calls
from .memory import Memory

# How long PAM's word on someone holds while they use the portal, and while they only have a notebook open.
_CHECK_SECONDS, _SWEEP_SECONDS = 5, 30
_MOST_LOGINS_OF_ONE = 50
_LONGEST_WAIT, _FORGET_SECONDS, _MOST_COUNTS = 60, 900, 100_000


@dataclass(frozen=True)
class Login:
    id: str
    ticket: str
    user: str
    uid: int
    is_admin: bool


class Logins:
    def __init__(self) -> None:
        LOGINS.mkdir(0o700, exist_ok=True)
        self._checked = Memory()

    async def begin(self, proof: dict[str, str], address: str) -> tuple[str, Login]:
        """Gives the cookie's value too."""
        ticket = (await calls.call({"do": "log in", "address": address, **proof}))["ticket"]
        cookie, user = secrets.token_urlsafe(32), ticket.rpartition(":")[2]
        own = [path for path in LOGINS.glob("[!.]*") if (read_text(path) or "").endswith(f":{user}")]
        for path in sorted(own, key=lambda each: -each.stat().st_mtime)[_MOST_LOGINS_OF_ONE:]:
            path.unlink()
        write_atomically(LOGINS / digest(cookie.encode()), f"{address} {ticket}".encode(), 0o600)
        return cookie, await self.of(cookie)

    async def of(self, cookie: str) -> Login:
        """Raises NotLetInError if there is none, or its user may no longer log in."""
        return await self._named(digest(cookie.encode(errors="replace")))

    def end(self, name: str) -> None:
        (LOGINS / name).unlink(missing_ok=True)

    async def sweep(self) -> None:
        """The relay closes the connections of a login whose file has gone."""
        while True:
            for path in list(LOGINS.glob("[!.]*")):
                with suppress(calls.NotLetInError, MusterError, OSError):
                    await self._named(path.name)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _named(self, name: str) -> Login:
        address, _space, ticket = (read_text(LOGINS / name) or "").partition(" ")
        if not ticket:
            raise calls.NotLetInError
        asked = {"do": "check", "ticket": ticket, "address": address}
        try:
            return Login(name, ticket, **await self._checked.get(name, _CHECK_SECONDS, lambda: calls.call(asked)))
        except calls.NotLetInError:
            self.end(name)
            raise


class Backoff:
    """After some free tries, each doubles the wait before the next. A try counts from its start, until it succeeds."""

    def __init__(self) -> None:
        self._tries: dict[tuple[str, str], tuple[int, float]] = {}

    def seconds_to_wait(self, user: str, address: str, now: float | None = None) -> int:
        """With 0, the try is counted."""
        now = time.monotonic() if now is None else now
        free, waits = self._free_tries(user, address), [0.0]
        counts = {key: self._tries.get(key, (0, now)) for key in free}
        counts = {
            key: (0, now) if now - last > _FORGET_SECONDS else (count, last) for key, (count, last) in counts.items()
        }
        for key, (count, last) in counts.items():
            waits += [last + min(2 ** min(count - free[key], 9), _LONGEST_WAIT) - now] if count >= free[key] else []
        if max(waits) > 0:
            return int(max(waits)) + 1
        if len(self._tries) > _MOST_COUNTS:
            self._tries = dict(sorted(self._tries.items(), key=lambda pair: pair[1])[_MOST_COUNTS // 2 :])
        self._tries |= {key: (count + 1, now) for key, (count, _last) in counts.items()}
        return 0

    def succeeded(self, user: str, address: str) -> None:
        for key in self._free_tries(user, address):
            count, last = self._tries.pop(key, (1, 0))
            # One's own password must not wipe out one's tries at other people's.
            self._tries |= {} if all(key) else {key: (count - 1, last)}

    def _free_tries(self, user: str, address: str) -> dict[tuple[str, str], int]:
        """A class behind one address needs more than one person does."""
        name = user.lower()[:64] or "-"
        return {(name, address): 3, (name, ""): 20, ("", address): 60}

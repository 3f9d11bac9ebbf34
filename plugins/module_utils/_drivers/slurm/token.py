"""JSON Web Tokens from scontrol, and the file that keeps one for reuse."""

from __future__ import annotations

import base64
import json
import os
import re
from dataclasses import field
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.clock import Clock
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.files import locked, make_folder, read_text
from ..._core.records import dataclass
from .client import Slurm

_LOCK_SECONDS = 600


@dataclass(frozen=True)
class Token:
    text: str = field(repr=False)
    user: str
    expires: int

    @classmethod
    def read(cls, text: str) -> Token | None:
        """The token in that text, if it is one. The claims are read, not verified: only slurmctld has the key."""
        try:
            header, claims, signature = text.split(".")
            fields = json.loads(base64.urlsafe_b64decode(claims + "=="))
            return cls(text, str(fields["sun"]), int(fields["exp"])) if header and signature else None
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return None


@dataclass(frozen=True)
class CachedToken:
    token: str = field(repr=False)


TOKEN_FORMAT = Format(CachedToken)


@dataclass(frozen=True)
class TokenSource:
    slurm: Slurm
    clock: Clock
    user: str
    lifespan: int = 1800
    margin: int = 60
    retries: int = 3
    retry_delay: float = 2

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[^\s=]+", self.user):
            raise MusterError(f"The user {self.user!r} is no login name. Give one, with no space or equals sign.")
        if not 0 <= self.margin < self.lifespan < 2**31:
            raise MusterError(
                f"The lifespan is {self.lifespan} s and the margin {self.margin} s. "
                "Give a lifespan under 68 years that is longer than the margin."
            )

    def new(self) -> Token:
        for attempt in range(max(self.retries, 0) + 1):
            self.clock.sleep(self.retry_delay if attempt else 0)
            try:
                token = Token.read(self.slurm.new_token(self.user, self.lifespan))
            except MusterError as error:
                fault = str(error)
                continue
            if token:
                return token
            fault = "`scontrol token` printed something that is no token"
        raise MusterError(
            f"No token for {self.user} after {attempt + 1} tries: {fault}. slurmctld must be up with "
            "AuthAltTypes=auth/jwt, and only root and SlurmUser may ask for another user's token."
        )

    def reusable(self, cache: Path) -> Token | None:
        content = read_text(cache) or ""
        try:
            token = Token.read(stored.parse(content, TOKEN_FORMAT, cache).token)
        except MusterError:
            return None
        status = cache.lstat()
        private = status.st_uid == os.geteuid() and not status.st_mode & 0o077
        fresh = token and token.user == self.user and token.expires - self.margin > self.clock.now()
        return token if token and private and fresh and self.slurm.accepts(token.text) else None

    def cached(self, cache: Path) -> tuple[Token, bool]:
        """The token, and whether it is new. Of several callers at once, one asks and the others reuse."""
        make_folder(cache.parent, 0o700)
        with locked(cache.with_name(f"{cache.name}.lock"), self.clock, _LOCK_SECONDS):
            if token := self.reusable(cache):
                return token, False
            token = self.new()
            stored.save(cache, TOKEN_FORMAT, CachedToken(token.text))
            return token, True

    def result(self, cache: Path | None, dry_run: bool) -> dict[str, Any]:
        """What slurm_token returns. Only writing the cache is a change: Slurm keeps no trace of a token."""
        if dry_run:
            token = self.reusable(cache) if cache else None
            is_new = token is None
        else:
            token, is_new = self.cached(cache) if cache else (self.new(), True)
        changed = bool(cache) and is_new
        return {
            "changed": changed,
            "user": self.user,
            "cached": not is_new,
            **({"token": token.text, "expires": token.expires} if token else {}),
            "diff": {"prepared": f"{cache}: a new token for {self.user}\n" if changed else ""},
        }

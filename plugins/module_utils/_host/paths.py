"""Files and accounts, as they are on this host."""

from __future__ import annotations

import grp
import os
import pwd
from contextlib import suppress
from dataclasses import field
from functools import cache
from pathlib import Path

from .._core.files import digest
from .._core.records import dataclass

# Larger than any file that we write; a log may be far larger, and is never compared.
_MOST_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class PathState:
    owner: str = "root"
    mode: str = "0644"
    modified: float = 0
    content: bytes = field(default=b"", repr=False)

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @property
    def digest(self) -> str:
        return digest(self.content)


def path_state(path: Path) -> PathState | None:
    if not path.exists():
        return None
    status = path.stat()
    owner = str(status.st_uid)
    with suppress(KeyError):
        owner = path.owner()
    content = path.read_bytes() if path.is_file() and status.st_size <= _MOST_BYTES else b""
    return PathState(owner, f"{status.st_mode & 0o7777:04o}", status.st_mtime, content)


def ids_of(user: str) -> tuple[int, int] | None:
    with suppress(KeyError):
        account = pwd.getpwnam(user)
        return account.pw_uid, account.pw_gid
    return None


@cache
def groups_of_user(user: str) -> list[str]:
    ids = ids_of(user)
    return [name for gid in os.getgrouplist(user, ids[1]) if (name := group_with(gid))] if ids else []


def gid_of(group: str) -> int | None:
    with suppress(KeyError):
        return grp.getgrnam(group).gr_gid
    return None


def user_with(uid: int) -> str | None:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return None


def group_with(gid: int) -> str | None:
    with suppress(KeyError):
        return grp.getgrgid(gid).gr_name
    return None

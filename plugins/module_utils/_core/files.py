"""Reading, atomic writing and locking of files."""

from __future__ import annotations

import fcntl
import hashlib
import os
import pwd
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .clock import Clock
from .errors import MusterError

SLURM_LOCK, LOCK_SECONDS = Path("/run/muster-slurm.lock"), 900
_held_locks: set[tuple[int, Path]] = set()


def read_text(path: Path) -> str | None:
    """The file's text, or None if it is missing. Line ends stay as they are, since the text is compared."""
    try:
        return path.read_bytes().decode("utf-8", errors="replace")
    except FileNotFoundError:
        return None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def give_to(path: Path, owner: str) -> None:
    try:
        account = pwd.getpwnam(owner)
    except KeyError:
        raise MusterError(f"Cannot give {path} to {owner}: there is no such user. Run site.yml on this host.") from None
    os.chown(path, account.pw_uid, account.pw_gid)


def write_atomically(path: Path, content: bytes, mode: int, owner: str | None = None) -> None:
    """Replaces a file in one step.

    Readers see the old content or the new, and nobody else can open the file before its mode is set.
    """
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    staged = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        if owner:
            give_to(staged, owner)
        staged.chmod(mode)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def make_folder(path: Path, mode: int, owner: str | None = None) -> None:
    """Makes a folder, unless it exists. Missing parents can be entered by anyone, whatever the umask."""
    if path.is_dir():
        return
    make_folder(path.parent, 0o755)
    path.mkdir(mode, exist_ok=True)
    path.chmod(mode)
    if owner:
        give_to(path, owner)


def keep_file(path: Path, content: bytes, mode: int, dry_run: bool) -> bool:
    """Writes a file unless it is right already, and says whether it had to.

    For a secret, which no manifest may hold.
    """
    if path.exists() and path.read_bytes() == content and path.stat().st_mode & 0o777 == mode:
        return False
    if not dry_run:
        make_folder(path.parent, 0o755)
        write_atomically(path, content, mode)
    return True


def make_log_file(path: Path, owner: str) -> None:
    """Makes an empty log for a daemon that runs as `owner`, who may not be allowed to create files in that folder."""
    if not path.exists():
        make_folder(path.parent, 0o755, owner)
        write_atomically(path, b"", 0o600, owner)


@contextmanager
def locked(path: Path, clock: Clock, timeout: float) -> Iterator[None]:
    """Holds an exclusive lock on the file. A thread that holds it already may take it again."""
    holder = (threading.get_ident(), path)
    if holder in _held_locks:
        yield
        return
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        if not any(_try_lock(descriptor) for poll in clock.polls(timeout)):
            raise MusterError(f"Another run has held the lock {path} for {timeout:g} s. Let it end, then run again.")
        _held_locks.add(holder)
        yield
    finally:
        _held_locks.discard(holder)
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_private_to(path: Path, owner: str) -> bool:
    return path.stat().st_mode & 0o777 == 0o600 and path.stat().st_uid == pwd.getpwnam(owner).pw_uid

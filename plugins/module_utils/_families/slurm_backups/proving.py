"""Shows that a backup can be loaded: the state in a shadow, and the dump in a scratch database."""

from __future__ import annotations

import gzip
import tarfile
import zlib
from pathlib import Path

from ..._core.errors import MusterError
from ..._host.mariadb import MariaDB
from ..slurm.care import dump
from ..slurm.head import Head
from ..slurm.shadow.daemons import shadow
from ..slurm.shadow.files import WITHOUT_EXTRAS, Files
from ..slurm.shadow.sandbox import NoSandboxError
from ..slurm.shadow.state import State
from .keeping import spare_bytes

_SCRATCH = "muster_backup_proof"
_UNREADABLE = (tarfile.TarError, zlib.error, EOFError, gzip.BadGzipFile)


class NotTriedError(MusterError):
    """The fault is this host's, and says nothing of the backup."""


def prove_state(head: Head, archive: Path) -> None:
    try:
        state = State.in_archive(archive)
    except _UNREADABLE as error:
        raise MusterError(f"its archive cannot be read: {error}") from None
    if "job_state" not in state.files:
        raise MusterError("it has no job_state")
    try:
        with shadow(head, Files(head.installation.conf_dir), changes=WITHOUT_EXTRAS) as copy:
            if fault := copy.start_slurmctld(state).fault:
                raise MusterError(f"slurmctld does not start on it: {fault}")
    except NoSandboxError as error:
        raise NotTriedError(str(error)) from None


def prove_dump(head: Head, archive: Path, database: str, own_server: bool) -> None:
    """On a server of the site's, slurmdbd's login may make no database, so the dump is only read to its end."""
    _check_is_whole(archive)
    if not own_server:
        return
    runner = head.installation.runner
    server = MariaDB(runner)
    folder, size = server.footprint(database)
    if size > spare_bytes(Path(folder)):
        raise NotTriedError(f"{folder} has no room for a second database of {size >> 20} MB")
    try:
        dump.load(runner, _SCRATCH, archive)
        if not dump.query(head, _SCRATCH, True, "SELECT name FROM cluster_table"):
            raise MusterError("it has no cluster")
    finally:
        server.drop(_SCRATCH)


def _check_is_whole(archive: Path) -> None:
    end = b""
    try:
        with gzip.open(archive) as stream:
            while block := stream.read(1 << 20):
                end = (end + block)[-200:]
    except _UNREADABLE as error:
        raise MusterError(f"its archive cannot be read: {error}") from None
    if b"-- Dump completed" not in end:
        raise MusterError("the dump is cut short")

"""A project's file, put in place whole or not at all."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from ..._core.errors import MusterError
from ..._core.files import make_folder
from ..._core.records import dataclass
from ..._core.reporting import file_diff
from ..._drivers.cyclecloud.jetpack import Jetpack

_HEX_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64, "sha384": 96, "sha512": 128}


@dataclass(frozen=True)
class Blob:
    name: str
    folder: Path
    project: str | None = None
    source_folder: Path | None = None
    checksum: str | None = None

    def __post_init__(self) -> None:
        parts = PurePosixPath(self.name).parts
        if not parts or self.name[0] in "/-" or ".." in parts or not self.name.isprintable():
            raise MusterError(
                f"The blob's name is {self.name!r}. Give a file's name, or a path inside the project's blobs."
            )
        if self.project is not None and not re.fullmatch(r"\w[\w.-]*", self.project):
            raise MusterError(f"The project is {self.project!r}. Give a name of letters, digits, dots and hyphens.")
        if not re.fullmatch(f"[0-9a-f]{{{_HEX_DIGITS.get(self.algorithm, 0)}}}", self.expected or "0" * 64):
            raise MusterError(
                f"The checksum is {self.checksum!r}. Write sha256:DIGEST, or use {', '.join(_HEX_DIGITS)}."
            )

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def algorithm(self) -> str:
        return (self.checksum or "sha256").partition(":")[0].strip().lower()

    @property
    def expected(self) -> str:
        if not self.checksum:
            return ""
        # An empty digest must fail the check of its form, and not pass for no checksum.
        return self.checksum.rpartition(":")[2].strip().lower() or "?"

    def digest_of(self, path: Path) -> str | None:
        if not path.is_file():
            return None
        running = hashlib.new(self.algorithm, usedforsecurity=False)
        with path.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                running.update(chunk)
        return running.hexdigest()


def fetch(blob: Blob, jetpack: Jetpack, *, force: bool, timeout: float, dry_run: bool) -> dict[str, Any]:
    have = blob.digest_of(blob.path)
    source = blob.source_folder / blob.name if blob.source_folder else None
    wanted = blob.expected
    if source and have != wanted:
        if not source.is_file():
            raise MusterError(f"{source} does not exist. Put the blob there, or correct src.")
        wanted = _verified(blob, source, str(source))
    is_current = have == wanted if wanted else not force
    if have and is_current:
        return _result(blob, have, have)
    if dry_run:
        return _result(blob, have, wanted or "(from jetpack)")
    make_folder(blob.path.parent, 0o755)
    with tempfile.TemporaryDirectory(dir=blob.path.parent, prefix=".muster-") as folder:
        staged = Path(folder, blob.path.name)
        if source:
            shutil.copyfile(source, staged)
        else:
            jetpack.download(blob.name, blob.project or "", staged, timeout)
        got = _verified(blob, staged, f"The download of {blob.name}")
        if got != have:
            with staged.open("rb") as stream:
                os.fsync(stream.fileno())
            staged.chmod(0o644)
            staged.replace(blob.path)
    return _result(blob, have, got)


def _verified(blob: Blob, path: Path, what: str) -> str:
    got = blob.digest_of(path) or ""
    if blob.expected not in ("", got):
        raise MusterError(
            f"{what} has the {blob.algorithm} {got}, not {blob.expected}. {blob.path} is unchanged. "
            "Check the checksum and the blob."
        )
    return got


def _result(blob: Blob, before: str | None, after: str) -> dict[str, Any]:
    diff = [file_diff(blob.path, before and f"{before}\n", f"{after}\n")] if before != after else []
    known = {"checksum": f"{blob.algorithm}:{after}"} if after.isalnum() else {}
    return {"changed": before != after, "path": str(blob.path), **known, "diff": diff}

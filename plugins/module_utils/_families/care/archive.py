"""A backup of a scheduler whose state is files on its head: one archive, and a description that is written last."""

from __future__ import annotations

import fnmatch
import gzip
import shutil
import tarfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.files import make_folder
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._engine.care import Care, Entry, Layout
from .freezing import frozen
from .names import backups_in, checksum, expire

_UNPACK_SECONDS = 3600


@dataclass(frozen=True)
class Manifest:
    head: str  # by its host name
    location: dict[str, Any]
    time: float
    layout: Layout
    # The jobs and the nodes just before the copy. None if the scheduler did not answer.
    queue: list[Entry] | None = None
    nodes: list[str] = field(default_factory=list)
    sha256: str = ""


CARE_MANIFEST_FORMAT = Format(Manifest)


@dataclass(frozen=True)
class Archive:
    folder: Path  # of one backup
    family: str

    @property
    def path(self) -> Path:
        return self.folder / f"{self.family}.tar.gz"

    @property
    def _manifest_path(self) -> Path:
        return self.folder / f"{self.family}.json"

    def save(self, care: Care, manifest: Manifest) -> None:
        """The daemons stand still while the files are copied, so compressing comes afterwards."""
        layout, plain = manifest.layout, self.path.with_suffix("")
        for path in map(Path, [*layout.replaced, *layout.kept]):
            if path.resolve() in self.folder.resolve().parents:
                raise MusterError(f"{self.family}_backup_folder lies in {path}, which is backed up. Choose another.")
        make_folder(self.folder.parent, 0o700)
        make_folder(self.folder, 0o700)
        self._manifest_path.unlink(missing_ok=True)
        try:
            for path in (plain, self.path):
                path.touch(0o600)
            with tarfile.open(plain, "w") as archive:
                for name in filter(lambda name: Path(name).is_dir(), layout.empty_folders):
                    archive.add(Path(name).resolve(), name.lstrip("/"), recursive=False)
                with frozen(care.writers, care.machine):
                    for name in layout.replaced:
                        _add(archive, Path(name), layout.left_out, layout.kept, is_root=True)
                # These only grow, and may be large.
                for name in layout.kept:
                    _add(archive, Path(name), layout.left_out, (), is_root=True)
            with plain.open("rb") as source, gzip.open(self.path, "wb", compresslevel=1) as target:
                shutil.copyfileobj(source, target)
            stored.save(self._manifest_path, CARE_MANIFEST_FORMAT, replace(manifest, sha256=checksum(self.path)))
        finally:
            plain.unlink(missing_ok=True)
            if not self._manifest_path.exists():
                self.path.unlink(missing_ok=True)

    def expire_others(self, keep: int) -> None:
        expire(self.folder.parent, self.family, self.path.name, keep)

    def verified(self) -> Manifest:
        manifest = stored.load(self._manifest_path, CARE_MANIFEST_FORMAT, "Copy it again, or choose another backup.")
        if not manifest:
            others = ", ".join(backups_in(self.folder.parent, self.family)[-5:]) or "none"
            raise MusterError(
                f"{self.folder} holds no backup of {self.family}. Copy it there, or choose another. There is: {others}."
            )
        if not self.path.exists() or checksum(self.path) != manifest.sha256:
            raise MusterError(f"{self.path} is missing or damaged. Copy it again, or choose another backup.")
        return manifest

    def unpack(self, layout: Layout, kept: Collection[str], runner: Runner) -> None:
        """`kept` are paths that stay beside the backup's own. Files get their owners by name, as ids may differ."""
        staying = set(map(Path, [*layout.kept, *kept]))
        for path in map(Path, layout.replaced):
            _clear(path, staying, is_root=True)
        tar = ["tar", "--extract", "--directory=/", "--keep-directory-symlink", f"--file={self.path}"]
        runner.output([*tar, "--skip-old-files"], changing=True, timeout=_UNPACK_SECONDS)
        # Each folder was only emptied, since it may be a mount point. Now it gets its owner and mode.
        with tarfile.open(self.path) as archive:
            folders = sorted({each.name for each in archive if each.isdir() and f"/{each.name}" in layout.replaced})
        if folders:
            runner.output([*tar, "--no-recursion", "--", *folders], changing=True, timeout=_UNPACK_SECONDS)


def _add(
    archive: tarfile.TarFile, path: Path, left_out: Collection[str], others: Collection[str], is_root: bool = False
) -> None:
    """A link is saved as a link, unless it is what the layout names."""
    if str(path) in others or any(fnmatch.fnmatchcase(path.name, pattern) for pattern in left_out):
        return
    with suppress(FileNotFoundError):
        source = path.resolve() if is_root else path
        archive.add(source, str(path).lstrip("/"), recursive=False)
        if source.is_dir() and not source.is_symlink():
            for each in sorted(path.iterdir()):
                _add(archive, each, left_out, others)


def _clear(path: Path, staying: Collection[Path], is_root: bool = False) -> None:
    if path in staying or path.name == "lost+found":
        return
    if path.is_dir() and (is_root or not path.is_symlink()):
        for each in path.iterdir():
            _clear(each, staying)
        if not is_root and not path.is_mount() and not any(path.iterdir()):
            path.rmdir()
    else:
        path.unlink(missing_ok=True)

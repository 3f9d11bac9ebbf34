"""Files, with no check of ours: the worker is the user, so the kernel decides."""

from __future__ import annotations

import json
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from ...._core.errors import MusterError
from . import own

MOST_ENTRIES, _PIECE_BYTES = 2000, 1 << 20


def listing(path: str) -> dict[str, Any]:
    folder, entries = own.path_of(path), []
    with os.scandir(folder) as found:
        names = sorted((not each.is_dir(follow_symlinks=False), each.name.startswith("."), each.name) for each in found)
    for _is_file, _is_hidden, name in names[:MOST_ENTRIES]:
        # It may have gone since.
        with suppress(OSError):
            facts = os.stat(folder / name, follow_symlinks=os.access(folder / name, os.F_OK))  # noqa: PTH116
            is_folder = stat.S_ISDIR(facts.st_mode)
            entries.append({"name": name, "is_folder": is_folder, "bytes": facts.st_size, "time": facts.st_mtime})
    more, is_writable = max(len(names) - MOST_ENTRIES, 0), os.access(folder, os.W_OK)
    return {"path": str(folder), "entries": entries, "more": more, "is_writable": is_writable}


def open_plain_file(path: str) -> BinaryIO:
    """A pipe or a device would never end."""
    descriptor = os.open(own.path_of(path), os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise MusterError(f"{path} is no plain file.")
    return os.fdopen(descriptor, "rb")


def download(path: str, stream: BinaryIO) -> None:
    """A first answer says how many bytes follow."""
    with open_plain_file(path) as source:
        left = os.fstat(source.fileno()).st_size
        stream.write(f"{json.dumps({'result': left})}\n".encode())
        while left and (piece := source.read(min(left, _PIECE_BYTES))):
            left -= stream.write(piece)
    if left:
        # Any further byte would be taken for the file's.
        raise SystemExit


def upload(folder: str, name: str, size: int, replaces: bool, stream: BinaryIO) -> None:
    """It gets its name only when it is whole."""
    path = own.path_of(folder) / _checked(name)
    if os.path.lexists(path) and not (replaces and os.access(path, os.W_OK)):
        raise MusterError(f"{path} is there already{', and you may not write to it' if replaces else ''}.")
    mode = stat.S_IMODE(path.stat().st_mode) & 0o777 if path.exists() else 0o644
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".upload-") as staging:
        staged = Path(staging, "file")
        with staged.open("wb") as target:
            while size and (piece := stream.read(min(size, _PIECE_BYTES))):
                size -= target.write(piece)
            target.flush()
            os.fsync(target.fileno())
        if size:
            raise MusterError(f"{name} was cut short, and is not kept.")
        staged.chmod(mode)
        staged.replace(path)


def new_folder(folder: str, name: str) -> None:
    (own.path_of(folder) / _checked(name)).mkdir()


def _checked(name: str) -> str:
    if name.strip() in ("", ".", "..") or "/" in name or "\0" in name:
        raise MusterError(f"{name!r} cannot be a file's name.")
    return name

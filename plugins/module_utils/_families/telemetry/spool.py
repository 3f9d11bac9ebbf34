"""Batches on their way to the database. Each is on disk before it is written, and goes only once it has been."""

from __future__ import annotations

import gzip
import zlib
from contextlib import suppress
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.files import make_folder, write_atomically
from .store import Batch

# Version 1 has no suspensions, which the field's default covers.
BATCH_FORMAT = Format(Batch, 2, {1: lambda batch: batch})


class Spool:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        make_folder(folder, 0o700)
        for half_written in folder.glob(".*"):
            half_written.unlink()
        self.size = sum(path.stat().st_size for path in self.waiting())

    def waiting(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*.json.gz"))

    def add(self, batch: Batch) -> None:
        """Stores a batch.

        A full spool refuses it: each batch lists what changed since the one before, so no older one can go.
        """
        content = gzip.compress(stored.compact(BATCH_FORMAT, batch).encode(), compresslevel=1)
        if self.size and self.size + len(content) > self._most_bytes:
            raise MusterError(
                f"The spool {self._folder} is full, and this sample is dropped. "
                "Start the database, or raise telemetry_spool_megabytes."
            )
        # Numbered and not named by time, which can be set back.
        number = 1 + max((int(path.name.partition(".")[0]) for path in self.waiting()[-1:]), default=0)
        write_atomically(self._folder / f"{number:012}.json.gz", content, 0o600)
        self.size += len(content)

    def read(self, path: Path) -> Batch:
        """The batch in that file. One that cannot be read is set aside, so that it holds up no other."""
        with suppress(gzip.BadGzipFile, zlib.error, EOFError, MusterError):
            return stored.parse(gzip.decompress(path.read_bytes()), BATCH_FORMAT, path)
        self.size -= path.stat().st_size
        kept = path.replace(path.with_name(f"{path.name}.unreadable"))
        raise MusterError(f"A batch is damaged or from a later release, and was set aside as {kept}.")

    def remove(self, path: Path) -> None:
        self.size -= path.stat().st_size
        path.unlink()

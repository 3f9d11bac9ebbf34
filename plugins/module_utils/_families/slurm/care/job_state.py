"""The head of slurmctld's file job_state, which has been the same in every release that Muster runs."""

from __future__ import annotations

import struct
import tarfile
from pathlib import Path

from ...._core.records import dataclass

_MARK = b"\0\0\0\x11PROTOCOL_VERSION\0"
# The mark, the protocol, the time of the save, and the next job id.
_LAYOUT = struct.Struct(f">{len(_MARK)}sHQI")
HEADER_BYTES = _LAYOUT.size
# slurmctld falls back on the second.
_FILES = ("job_state", "job_state.old")


@dataclass(frozen=True)
class Header:
    saved: int
    next_id: int
    protocol: int = 0  # one for each release


def parse_header(content: bytes) -> Header | None:
    if len(content) < HEADER_BYTES or not content.startswith(_MARK):
        return None
    _mark, protocol, saved, next_id = _LAYOUT.unpack_from(content)
    return Header(saved, next_id, protocol)


def read_header(path: Path) -> Header | None:
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return parse_header(stream.read(HEADER_BYTES))


def header_in(archive: Path) -> Header | None:
    """Of a backup's state."""
    with tarfile.open(archive) as opened:
        member = next((each for each in opened if each.name == "state/job_state"), None)
        stream = opened.extractfile(member) if member else None
        return parse_header(stream.read(HEADER_BYTES)) if stream else None


def raise_next_id(state: Path, next_id: int) -> None:
    """FirstJobId would do the same, but it is the admin's setting, and also where the ids start over."""
    for path in (state / name for name in _FILES):
        if (header := read_header(path)) and header.next_id < next_id:
            with path.open("r+b") as stream:
                stream.seek(HEADER_BYTES - 4)
                stream.write(struct.pack(">I", next_id))

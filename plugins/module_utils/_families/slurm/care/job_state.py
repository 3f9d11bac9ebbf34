"""The head of slurmctld's file job_state, which has been the same in every release that Muster runs."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from pathlib import Path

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


def parse_header(content: bytes) -> Header | None:
    if len(content) < HEADER_BYTES or not content.startswith(_MARK):
        return None
    return Header(*_LAYOUT.unpack_from(content)[2:])


def read_header(path: Path) -> Header | None:
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return parse_header(stream.read(HEADER_BYTES))


def raise_next_id(state: Path, next_id: int) -> None:
    """FirstJobId would do the same, but it is the admin's setting, and also where the ids start over."""
    for path in (state / name for name in _FILES):
        if (header := read_header(path)) and header.next_id < next_id:
            with path.open("r+b") as stream:
                stream.seek(HEADER_BYTES - 4)
                stream.write(struct.pack(">I", next_id))

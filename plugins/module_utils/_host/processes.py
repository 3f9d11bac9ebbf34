"""What runs on this host. A job's processes tell of it when its scheduler cannot be asked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")


def found_in(part: str, pattern: str) -> list[str]:
    """What the pattern's group matches in each process's `cmdline` or `environ`, where words end with NUL."""
    return sorted({match[1] for folder, match in _matching(part, pattern)})


def folders_of(program: str) -> list[Path]:
    """The folder under /proc of each process of that program."""
    return [folder for folder, match in _matching("cmdline", rf"\A(?:[^\0]*/)?{re.escape(program)}\0")]


def _matching(part: str, pattern: str) -> Iterator[tuple[Path, re.Match[str]]]:
    for folder in PROC.glob("[0-9]*"):
        with suppress(OSError):
            if match := re.search(pattern, (folder / part).read_bytes().decode(errors="replace")):
                yield folder, match

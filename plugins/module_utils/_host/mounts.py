"""What is mounted, from the kernel's table, so that a dead server cannot hold the look up."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

_REMOTE = (
    "nfs",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "cifs",
    "smb",
    "wekafs",
    "panfs",
    "fuse",
    "autofs",
    "9p",
    "virtiofs",
)


@dataclass(frozen=True)
class Mount:
    target: str
    root: str
    kind: str
    source: str
    device: str

    @property
    def is_remote(self) -> bool:
        return self.kind.startswith(_REMOTE)


def parse_mounts(text: str) -> list[Mount]:
    def plain(word: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), word)

    halves = (line.partition(" - ")[::2] for line in text.split("\n") if line)
    rows = ((before.split(" "), after.split(" ")) for before, after in halves)
    return [Mount(plain(before[4]), plain(before[3]), after[0], plain(after[1]), before[2]) for before, after in rows]


def mount_of(path: Path) -> Mount:
    """The mount that holds the path. Of two on one folder, the later hides the earlier."""
    mounts = parse_mounts(Path("/proc/self/mountinfo").read_text(encoding="utf-8", errors="replace"))
    return max(
        reversed([each for each in mounts if path.is_relative_to(each.target)]), key=lambda each: len(each.target)
    )

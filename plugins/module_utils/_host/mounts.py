"""What is mounted, from the kernel's table, so that a dead server cannot hold the look up."""

from __future__ import annotations

import re
from pathlib import Path

from .._core.errors import MusterError
from .._core.records import dataclass
from .._core.runner import Runner

KERNEL_TYPES = Path("/proc/filesystems")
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
    read_only: bool = False

    @property
    def is_remote(self) -> bool:
        return is_remote_kind(self.kind)


def is_remote_kind(kind: str) -> bool:
    return kind.startswith(_REMOTE)


def parse_mounts(text: str) -> list[Mount]:
    def plain(word: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), word)

    halves = (line.partition(" - ")[::2] for line in text.split("\n") if line)
    rows = ((before.split(" "), after.split(" ")) for before, after in halves)
    return [
        Mount(plain(before[4]), plain(before[3]), after[0], plain(after[1]), before[2], "ro" in before[5].split(","))
        for before, after in rows
    ]


def all_mounts() -> list[Mount]:
    return parse_mounts(Path("/proc/self/mountinfo").read_text(encoding="utf-8", errors="replace"))


def mount_of(path: Path) -> Mount:
    """The mount that holds the path. Of two on one folder, the later hides the earlier."""
    holding = [each for each in all_mounts() if path.is_relative_to(each.target)]
    return max(reversed(holding), key=lambda each: len(each.target))


def is_mounted(path: str) -> bool:
    return mount_of(Path(path)).target == path


def mount_fault(path: str, runner: Runner, seconds: float) -> str:
    """Why a job could not use that mount, if it could not. The path may be a link to the mount point."""
    # Looking into it has an automounter mount it, and shows a server that is gone.
    answers = free_megabytes(f"{path}/.", runner, seconds) is not None
    options = ["--noheadings", "--output=FSTYPE", *([] if answers else ["--nocanonicalize"])]
    if not set(runner.run(["findmnt", *options, "--mountpoint", path]).stdout.split()) - {"autofs"}:
        return f"{path} is not mounted"
    return "" if answers else f"{path} gives no answer"


def free_megabytes(path: str, runner: Runner, seconds: float) -> int | None:
    """Asked by another process, which can be ended if a dead server leaves it waiting."""
    try:
        shown = runner.output(["stat", "--file-system", "--format=%a %S", "--", path], timeout=seconds)
    except MusterError:
        return None
    blocks, size = map(int, shown.split())
    return blocks * size >> 20

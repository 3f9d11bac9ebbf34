"""Whether this host's kernel lets a scheduler confine jobs."""

from __future__ import annotations

from pathlib import Path

from .._core.files import read_text
from .._core.records import dataclass

_ROOT = "/sys/fs/cgroup"
_NEEDED = {1: ("cpuset", "devices", "freezer", "memory"), 2: ("cpuset", "memory")}


@dataclass(frozen=True)
class Cgroups:
    version: int
    missing: tuple[str, ...]  # controllers that are absent or read-only


def find_cgroups(root: Path = Path("/")) -> Cgroups:
    mounts = [line.split()[1:4] for line in (read_text(root / "proc/mounts") or "").splitlines()]
    unified = [options.split(",") for point, kind, options in mounts if (point, kind) == (_ROOT, "cgroup2")]
    if unified:
        offered = (read_text(root / _ROOT[1:] / "cgroup.controllers") or "").split()
        version, usable = 2, offered if "rw" in unified[-1] else []
    else:
        writable = [options for point, kind, options in mounts if kind == "cgroup" and options.startswith("rw,")]
        version, usable = 1, ",".join(writable).split(",")
    return Cgroups(version, tuple(name for name in _NEEDED[version] if name not in usable))

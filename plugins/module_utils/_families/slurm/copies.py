"""Keeps a host's copy of the configuration in step when a node is removed or returns."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..._core.files import read_text
from ..._drivers.slurm.conffile import logical_lines
from ..._engine.resources.files import File
from .live import FOLLOW_THE_NODES
from .render import HEADER

_LISTING_NODES = ("slurm.conf", "gres.conf", "topology.conf")


def refreshed_copies(conf_dir: Path, files: Mapping[str, str]) -> list[File]:
    """A copy that differs in more than its nodes is left to site.yml, which checks what the host needs for it."""
    copy = read_text(conf_dir / "slurm.conf") or ""
    if not copy.startswith(HEADER) or _lasting_lines(copy) != _lasting_lines(files.get("slurm.conf", "")):
        return []
    return [File(str(conf_dir / name), files[name]) for name in _LISTING_NODES if name in files]


def _lasting_lines(slurm_conf: str) -> list[str]:
    passing = tuple(f"{key}=" for key in ("nodename", "partitionname", *FOLLOW_THE_NODES))
    return [line for line in logical_lines(slurm_conf) if not line.lower().startswith(passing)]

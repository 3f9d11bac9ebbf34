"""Which GPUs a job has, and what it has made of them. That is kept in its AdminComment, which accounting stores."""

from __future__ import annotations

import re

from ..._core.hostlist import expand
from ..._core.records import dataclass

# A comment is sent with every listing of the queue, so a wide job is judged by its first nodes.
MOST_NODES = 8
_ENTRY = re.compile(r" ?muster-gpu:([\w.-]+):([0-9]+)x([0-9]+)%:([0-9]+)/([0-9]+)M:([0-9]+)")
_SHARE = re.compile(r"(?m)^ +Nodes=(\S+) CPU_IDs=\S* Mem=[0-9]+ GRES=(.*)$")


@dataclass(frozen=True)
class GpuUse:
    """A job's, on one node."""

    node: str
    gpus: int
    mean_percent: float
    peak_mb: int  # on the fullest of them
    total_mb: int  # of that one
    samples: int


def uses_in(comment: str) -> list[GpuUse]:
    return [GpuUse(node, *map(int, numbers)) for node, *numbers in _ENTRY.findall(comment)]


def with_use(comment: str, use: GpuUse) -> str:
    """The site's own text and the other nodes' entries stay."""
    others = _ENTRY.sub(lambda entry: "" if entry[1] == use.node else entry[0], comment)
    own = f"muster-gpu:{use.node}:{use.gpus}x{use.mean_percent:.0f}%:{use.peak_mb}/{use.total_mb}M:{use.samples}"
    return f"{others} {own}".strip()


def indexes_on(node: str, details: str) -> list[int]:
    """From `scontrol --details show job`. They count the node's GPUs as Slurm has them, and are no minor numbers."""
    gres = next((gres for nodes, gres in _SHARE.findall(details) if node in expand(nodes)), "")
    listed = re.findall(r"(?:^|,)gpu\b[^(,]*\(IDX:([0-9,-]+)\)", gres)
    return [int(index) for each in listed for index in expand(f"[{each}]")]

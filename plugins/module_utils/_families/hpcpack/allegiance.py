"""Which HPC Pack cluster a node is in now. This only looks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ..._drivers.hpcpack.connection import NODE_CONFIG, read_node_config
from ..._engine.allegiance import Allegiance
from ..._engine.joining.hosts import is_same_host
from ..._host import processes
from .spec import HpcPackHost, is_installed


def hpcpack_allegiance(member: HpcPackHost) -> Allegiance:
    """The agent's archive comes with a sample head's name, which counts for nothing until it is installed."""
    if not is_installed():
        return Allegiance()
    present = read_node_config(NODE_CONFIG)
    heads, ours = _heads(present), _heads(member.wanted(present))
    joined = any(is_same_host(head, each) for head in heads for each in ours)
    other = f"the HPC Pack head {' and '.join(heads)}" if heads and not joined else ""
    return Allegiance(other, joined, tasks_here())


def tasks_here() -> list[str]:
    """The agent starts each task through this script, with the task's folder. A node is not told more than its id."""
    found = processes.found_in("cmdline", r"[\0/]StartTask\.sh\0(?s:.*)/nodemanager_task_([0-9]+)_")
    return [f"(task {number})" for number in found]


def _heads(config: Mapping[str, Any]) -> list[str]:
    return [name for uri in config.get("NamingServiceUri") or () if (name := urlsplit(str(uri)).hostname)]

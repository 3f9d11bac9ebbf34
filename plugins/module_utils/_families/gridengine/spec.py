"""What the inventory says of one Grid Engine host."""

from __future__ import annotations

import re
from dataclasses import field, replace
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.inventory import FamilyVariables
from ..._engine.joining.hosts import JoiningHost
from ..._host.names import check_path
from .attributes import declared_environments, declared_queues
from .master import complex_fields


@dataclass(frozen=True)
class GridEngineSettings:
    root: str | None = None
    cell: str = "default"
    complexes: dict[str, Any] = field(default_factory=dict)
    # On the master, each by name with its attributes as text. None touches nothing.
    queues: dict[str, dict[str, str]] | None = None
    environments: dict[str, dict[str, str] | None] = field(default_factory=dict)


@dataclass(frozen=True)
class GridEngineHost(JoiningHost):
    own: GridEngineSettings = field(default_factory=GridEngineSettings)


def settings_of(host: FamilyVariables, is_head: bool) -> GridEngineSettings:
    own = GridEngineSettings(host["gridengine_root"], host["gridengine_cell"], host["gridengine_complexes"])
    if own.root:
        check_path(own.root, host.where("gridengine_root"))
    for name, given in own.complexes.items():
        complex_fields(name, given)
    if not re.fullmatch(r"[\w.-]+", own.cell):
        raise MusterError(f"{host.where('gridengine_cell')} is {own.cell!r}. Give a folder's name.")
    if not is_head:
        return own
    # Another vendor's may have more attributes, which only its master can tell.
    is_debians = not own.root
    queues, environments = "gridengine_queue_settings", "gridengine_parallel_environments"
    return replace(
        own,
        queues=None if host[queues] is None else declared_queues(host[queues], host.where(queues), is_debians),
        environments=declared_environments(host[environments] or {}, host.where(environments), is_debians),
    )

"""What the inventory says of one Grid Engine host."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ..._core.errors import MusterError
from ..._engine.inventory import FamilyVariables
from ..._engine.joining.hosts import JoiningHost
from ..._host.names import check_path
from .master import complex_fields


@dataclass(frozen=True)
class GridEngineSettings:
    root: str | None = None
    cell: str = "default"
    complexes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class GridEngineHost(JoiningHost):
    own: GridEngineSettings = field(default_factory=GridEngineSettings)


def settings_of(host: FamilyVariables) -> GridEngineSettings:
    own = GridEngineSettings(host["gridengine_root"], host["gridengine_cell"], host["gridengine_complexes"])
    if own.root:
        check_path(own.root, host.where("gridengine_root"))
    for name, given in own.complexes.items():
        complex_fields(name, given)
    if not re.fullmatch(r"[\w.-]+", own.cell):
        raise MusterError(f"{host.where('gridengine_cell')} is {own.cell!r}. Give a folder's name.")
    return own

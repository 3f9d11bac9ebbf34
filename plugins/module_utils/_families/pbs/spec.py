"""What the inventory says of one PBS host."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from ..._core.errors import MusterError
from ..._engine.inventory import FamilyVariables
from ..._engine.joining.hosts import JoiningHost
from ..._engine.mass_removal import ALLOW
from ..._engine.repository import checked_repository
from ..._host.names import check_path


@dataclass(frozen=True)
class PbsSettings:
    prefix: str | None = None
    server_packages: list[str] = field(default_factory=list)
    execution_packages: list[str] = field(default_factory=list)
    repository: dict[str, Any] = field(default_factory=dict)
    conf: dict[str, str] = field(default_factory=dict)
    mom_config: list[str] = field(default_factory=list)
    resources: dict[str, Any] = field(default_factory=dict)
    set_placement: bool = True
    allow_removals: bool = False


@dataclass(frozen=True)
class PbsHost(JoiningHost):
    own: PbsSettings = field(default_factory=PbsSettings)


def settings_of(host: FamilyVariables) -> PbsSettings:
    from .server import definition

    if host["pbs_prefix"]:
        check_path(host["pbs_prefix"], host.where("pbs_prefix"))
    for name, given in host["pbs_resources"].items():
        definition(name, given)
    for line in host["pbs_mom_config"]:
        if not line.isprintable():
            raise MusterError(f"{host.where('pbs_mom_config')} has {line!r}. Give one line in each entry.")
    return PbsSettings(
        prefix=host["pbs_prefix"],
        server_packages=host["pbs_server_packages"] or [],
        execution_packages=host["pbs_execution_packages"] or [],
        repository=checked_repository(host["pbs_repository"], host.where("pbs_repository")),
        conf={key: _conf_value(host, key, value) for key, value in host["pbs_conf"].items()},
        mom_config=host["pbs_mom_config"],
        resources=host["pbs_resources"],
        set_placement=host["pbs_set_placement"],
        allow_removals=FamilyVariables(host.variables, "cluster_base")[ALLOW],
    )


def _conf_value(host: FamilyVariables, key: str, value: object) -> str:
    text = str(int(value) if isinstance(value, bool) else value)
    if not re.fullmatch(r"PBS_[A-Z_]+=[\w./:,@+-]+", f"{key}={text}", re.ASCII):
        raise MusterError(
            f"{host.where('pbs_conf')} has {key}: {value!r}. A shell reads that file: give PBS_NAME and one plain word."
        )
    return text

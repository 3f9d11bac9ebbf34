"""What the inventory says of one PBS host."""

from __future__ import annotations

import re
from dataclasses import field
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.pbs.attributes import Attributes
from ..._engine.inventory import FamilyVariables
from ..._engine.joining.hosts import JoiningHost
from ..._engine.mass_removal import ALLOW
from ..._engine.repository import checked_repository
from ..._host.names import check_path
from .output import is_plain
from .server import check_placement_is_kept, definition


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
    client_packages: list[str] = field(default_factory=list)
    # In these three, None is a variable that is not set.
    shared_folders: list[str] | None = None
    queues: dict[str, dict[str, str | None]] | None = None
    server_settings: dict[str, str | None] | None = None


@dataclass(frozen=True)
class PbsHost(JoiningHost):
    own: PbsSettings = field(default_factory=PbsSettings)
    logins: list[str] = field(default_factory=list)  # only the head is told of them
    head_volumes: dict[str, str] | None = None  # None until the head has been probed


def settings_of(host: FamilyVariables, is_head: bool) -> PbsSettings:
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
        client_packages=host["pbs_client_packages"],
        shared_folders=_shared_folders(host),
        queues=_queues(host) if is_head else None,
        server_settings=_server_settings(host) if is_head else None,
    )


def _shared_folders(host: FamilyVariables) -> list[str] | None:
    folders: list[str] | None = host["pbs_shared_folders"]
    for folder in folders or []:
        if not is_plain(folder):
            raise MusterError(
                f"{host.where('pbs_shared_folders')} has {folder!r}. Give a full path, without a space, colon or #."
            )
    return folders


def _queues(host: FamilyVariables) -> dict[str, dict[str, str | None]] | None:
    if (queues := host["pbs_queues"]) is None:
        return None
    for name in queues:
        if not re.fullmatch(r"[A-Za-z][\w-]{0,14}", str(name), re.ASCII):
            raise MusterError(
                f"{host.where('pbs_queues')} has {name!r}, which cannot name a queue. Start with a letter, and go on "
                "with at most 14 letters, digits, _ and -."
            )
    return {
        name: Attributes("queue").checked(
            {} if given is None else given, f"The queue {name} in {host.where('pbs_queues')}"
        )
        for name, given in queues.items()
    }


def _server_settings(host: FamilyVariables) -> dict[str, str | None] | None:
    if (given := host["pbs_server_settings"]) is None:
        return None
    settings = Attributes("server").checked(given, host.where("pbs_server_settings"))
    if host["pbs_set_placement"]:
        check_placement_is_kept(settings, host.where("pbs_server_settings"))
    return settings


def _conf_value(host: FamilyVariables, key: str, value: object) -> str:
    text = str(int(value) if isinstance(value, bool) else value)
    if not re.fullmatch(r"PBS_[A-Z_]+=[\w./:,@+-]+", f"{key}={text}", re.ASCII):
        raise MusterError(
            f"{host.where('pbs_conf')} has {key}: {value!r}. A shell reads that file: give PBS_NAME and one plain word."
        )
    return text

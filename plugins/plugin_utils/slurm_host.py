"""What the inventory's variables say of one host of a Slurm cluster."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from ..module_utils._core.errors import MusterError
from ..module_utils._engine.repository import checked_repository
from ..module_utils._families.slurm import database, defaults, names, request
from ..module_utils._families.slurm.hardware import device_files
from ..module_utils._families.slurm.member import Member
from ..module_utils._families.slurm.settings import Settings
from ..module_utils._host.names import check_address, check_path
from ..module_utils._host.network import is_ip_address
from .hostname_inventory import reachable_name
from .variables import HostVariables, RoleVariables

GROUPS = ("slurm_controller", "slurm_compute", "slurm_login", "slurm_database", "slurm_rest")
NODE_CONF = "slurm_node_conf"
IDS = ("slurm_uid", "slurm_gid", "slurm_munge_uid", "slurm_munge_gid")


class SlurmHost(RoleVariables):
    def __init__(self, variables: HostVariables) -> None:
        super().__init__(variables, "slurm_install")

    @property
    def address(self) -> str:
        address: str = self["slurm_address"] or reachable_name(self.variables)
        check_address(address, self.where("slurm_address"))
        return address

    def accounts_and_delivery(self) -> dict[str, Any]:
        """The cluster-wide part of a Member that decides on users and packages."""
        user = request.cluster_conf(self["slurm_conf"], self.where("slurm_conf")).get("SlurmUser", defaults.SLURM_USER)
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", user):
            raise MusterError(f"{self.where('slurm_conf')} has SlurmUser {user!r}. Give a login name.")
        return {
            "slurm_user": user,
            "ids": {variable: number for variable in IDS if (number := self._id(variable))},
            "configless": self["slurm_configless"],
        }

    def describe(self, groups: Collection[str], shared: Mapping[str, Any]) -> dict[str, Any]:
        parts = [group.removeprefix("slurm_") for group in GROUPS if group in groups]
        if "controller" in parts:
            parts[0] = "primary" if self.name == shared.get("primary") else "backup"
        own: dict[str, Any] = {
            **location_of(self.variables),
            "package_source": self["slurm_package_source"] or ("none" if self["slurm_prefix"] else "distribution"),
            "packages": self["slurm_packages"],
            "hold_packages": self["slurm_hold_packages"],
            "repository": checked_repository(self["slurm_repository"], self.where("slurm_repository")),
        }
        described: dict[str, Any] = {}
        if "compute" in parts:
            described = {"node": self._node(), "detect": self["slurm_detect_hardware"]}
            own |= self._compute(described["node"], shared)
        else:
            own |= {"scripts": {}, "health": {}}
        if "rest" in parts:
            own["rest_listen"] = self._rest_listen()
        if "database" in parts:
            own |= self._database()
            described["dbd_conf"] = self["slurm_dbd_conf"]
        return {"member": asdict(Member(self.name, parts, **{**shared, **own})), **described}

    def _node(self) -> dict[str, Any]:
        conf = Settings()
        for variable in sorted(name for name in self.variables.raw if f"{name}_".startswith(f"{NODE_CONF}_")):
            given = self.read(variable, like=NODE_CONF)
            conf = Settings.from_yaml(given, self.where(variable), one_line=True).over(conf)
        return {
            "address": self.address,
            "conf": conf.as_dict(),
            "gres_conf": self["slurm_gres_conf"],
            "memory_margin": self["slurm_memory_margin"],
            "accept_hardware": self["slurm_accept_hardware"],
        }

    def _compute(self, node: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
        gres = [Settings(line) for line in request.node_definition(self.name, node, "slurm_").gres_conf]
        for path in self["slurm_required_mounts"]:
            check_path(path, f"An entry of {self.where('slurm_required_mounts')}")
        return {
            "required_mounts": [path.rstrip("/") for path in self["slurm_required_mounts"]],
            "node_name": node_name(self.variables),
            "autodetect": sorted({line.get("AutoDetect", "off").lower() for line in gres} - {"off"}),
            "required_files": shared.get("required_files", {}) | dict.fromkeys(device_files(gres), "slurm_gres_conf"),
            "health": {**shared["health"], **self._health()} if shared.get("health") else {},
            "pam_admins": self._pam_admins() if self["slurm_pam_adopt"] else None,
        }

    def _health(self) -> dict[str, Any]:
        mounts, free = self["slurm_health_mounts"], self["slurm_health_free_mb"]
        for variable, paths in (("slurm_health_mounts", mounts), ("slurm_health_free_mb", free)):
            for path in paths:
                if not (isinstance(path, str) and path.startswith("/") and path.isprintable()):
                    raise MusterError(f"{self.where(variable)} has {path!r}. Give an absolute path.")
        for path, least in free.items():
            if not isinstance(least, int) or isinstance(least, bool) or least < 0:
                raise MusterError(f"{self.where('slurm_health_free_mb')} gives {least!r} for {path}. Give megabytes.")
        return {"mounts": [path.rstrip("/") or "/" for path in mounts], "free_mb": free}

    def _pam_admins(self) -> list[str]:
        groups: list[str] = self["slurm_pam_admins"]
        for group in groups:
            if not re.fullmatch(r"[\w@.-][\w@. -]*", group):
                raise MusterError(f"{self.where('slurm_pam_admins')} has {group!r}. Give the name of a group.")
        return groups

    def _id(self, variable: str) -> int | None:
        number: int | None = self[variable]
        if number is not None and not 0 < number < 2**32 - 2:
            raise MusterError(f"{self.where(variable)} is {number}. Give an id above 0.")
        return number

    def _rest_listen(self) -> str:
        listen: str = self["slurm_rest_listen"]
        match = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):(\d+)", listen)
        if not match or not 1024 <= int(match[1]) < 65536:
            raise MusterError(
                f"{self.where('slurm_rest_listen')} is {listen!r}. Give address:port, with a port from 1024 up."
            )
        return listen

    def _database(self) -> dict[str, Any]:
        given, password = self["slurm_dbd_conf"], self["slurm_database_password"]
        if password is not None:
            database.check_password(password, self.where("slurm_database_password"))
        # An adopted cluster's password stays on its host.
        elif database.uses_site_server(given) and self["slurm_defaults"]:
            raise MusterError(
                f"{self.where('slurm_dbd_conf')} names your own StorageHost. Give its slurm_database_password too."
            )
        return {
            "own_database_server": not database.uses_site_server(given),
            "database_log": database.database_settings(given).get("LogFile"),
        }


def node_name(variables: HostVariables) -> str:
    host = SlurmHost(variables)
    name: str = host["slurm_node_name"] or (host.name if is_ip_address(host.name) else host.name.partition(".")[0])
    names.check_name(name, "node", f"Set slurm_node_name for {host.name}.")
    return name


def location_of(variables: HostVariables) -> dict[str, str | None]:
    host = SlurmHost(variables)
    location = {key: host[f"slurm_{key}"] for key in ("prefix", "conf_dir")}
    for key, path in location.items():
        if path:
            check_path(path, host.where(f"slurm_{key}"))
    return {key: path.rstrip("/") if path else None for key, path in location.items()}

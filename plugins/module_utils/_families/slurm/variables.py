"""What the inventory's variables say of one host of a Slurm cluster."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..._core import typed
from ..._core.errors import MusterError
from ..._drivers.slurm.conffile import SYNONYMS
from ..._engine.inventory import FamilyVariables, HostVariables, Inventory, checked
from ..._engine.repository import checked_repository
from ..._host.names import check_address, check_group_name, check_path, is_loopback
from ..._host.network import is_ip_address
from ..hostname.reaching import reachable_name
from . import database, defaults, names, request
from .hardware import device_files
from .host import GROUPS, Health, Own, Shared
from .settings import Settings
from .spec import HostSpec, SlurmLocation

NODE_CONF = "slurm_node_conf"
IDS = ("slurm_uid", "slurm_gid", "slurm_munge_uid", "slurm_munge_gid")


class SlurmVariables(FamilyVariables):
    def __init__(self, variables: HostVariables) -> None:
        super().__init__(variables, "slurm")

    @property
    def address(self) -> str:
        address: str = self["slurm_address"] or reachable_name(self.variables)
        check_address(address, self.where("slurm_address"))
        return address

    def shared_by_images(self) -> Shared:
        """The cluster-wide settings that decide on users and packages."""
        user = request.cluster_conf(self["slurm_conf"], self.where("slurm_conf")).get("SlurmUser", defaults.SLURM_USER)
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", user):
            raise MusterError(f"{self.where('slurm_conf')} has SlurmUser {user!r}. Give a login name.")
        ids = {variable: number for variable in IDS if (number := self._id(variable))}
        return Shared(slurm_user=user, ids=ids, configless=self["slurm_configless"])

    def describe(
        self, groups: Collection[str], primary: str = "", plugins: Collection[str] = (), checks_health: bool = False
    ) -> HostSpec:
        """`plugins` are the SPANK plugins that the cluster requires."""
        parts = [group.removeprefix("slurm_") for group in GROUPS if group in groups]
        if "controller" in parts:
            parts[0] = "primary" if self.name == primary else "backup"
        location = location_of(self.variables)
        own = Own(
            self.name,
            parts,
            prefix=location.prefix,
            conf_dir=location.conf_dir,
            package_source=self["slurm_package_source"] or ("none" if self["slurm_prefix"] else "distribution"),
            packages=self["slurm_packages"],
            hold_packages=self["slurm_hold_packages"],
            repository=checked_repository(self["slurm_repository"], self.where("slurm_repository")),
            repositories=self._repositories(),
            required_files=dict.fromkeys(plugins, "slurm_plugstack_conf"),
        )
        node = self._node() if "compute" in parts else None
        if node:
            own = self._as_compute(own, node, checks_health)
        if "rest" in parts:
            own = replace(
                own,
                rest_listen=self.rest_listen,
                rest_tls=not is_loopback(self.rest_listen.rpartition(":")[0].strip("[]")),
            )
        if "database" in parts:
            own = self._as_database(own)
        dbd_conf = self["slurm_dbd_conf"] if "database" in parts else {}
        return HostSpec(own, node, bool(node) and self["slurm_detect_hardware"], dbd_conf)

    def _repositories(self) -> list[dict[str, Any]]:
        where, option = f"An entry of {self.where('slurm_repositories')}", self._options["slurm_repository"]
        return [checked_repository(checked(each, option, where), where) for each in self["slurm_repositories"]]

    def _node(self) -> dict[str, Any]:
        conf = Settings()
        for variable in sorted(name for name in self.variables.raw if f"{name}_".startswith(f"{NODE_CONF}_")):
            given = self.read(variable, like=NODE_CONF)
            own = Settings.from_yaml(given, self.where(variable), one_line=True)
            other_names = [other for pair in SYNONYMS for name, other in (pair, pair[::-1]) if name in own]
            conf = own.over(conf.without(*other_names))
        return {
            "address": self.address,
            "conf": conf.as_dict(),
            "gres_conf": self["slurm_gres_conf"],
            "memory_margin": self["slurm_memory_margin"],
            "accept_hardware": self["slurm_accept_hardware"],
        }

    def _as_compute(self, own: Own, node: Mapping[str, Any], checks_health: bool) -> Own:
        gres = [Settings(line) for line in request.node_definition(self.name, node, "slurm_").gres_conf]
        for path in self["slurm_required_mounts"]:
            check_path(path, f"An entry of {self.where('slurm_required_mounts')}")
        return replace(
            own,
            required_mounts=[path.rstrip("/") for path in self["slurm_required_mounts"]],
            node_name=node_name(self.variables),
            autodetect=sorted({line.get("AutoDetect", "off").lower() for line in gres} - {"off"}),
            required_files=own.required_files | dict.fromkeys(device_files(gres), "slurm_gres_conf"),
            health=self._health() if checks_health else None,
            pam_admins=self._pam_admins() if self["slurm_pam_adopt"] else None,
        )

    def _health(self) -> Health:
        mounts = self["slurm_health_mounts"]
        free = {path: typed.as_amount(least, in_megabytes=True) for path, least in self["slurm_health_free_mb"].items()}
        for variable, paths in (("slurm_health_mounts", mounts), ("slurm_health_free_mb", free)):
            for path in paths:
                if not (isinstance(path, str) and path.startswith("/") and path.isprintable()):
                    raise MusterError(f"{self.where(variable)} has {path!r}. Give an absolute path.")
        for path, least in free.items():
            if not isinstance(least, int) or isinstance(least, bool) or least < 0:
                raise MusterError(f"{self.where('slurm_health_free_mb')} gives {least!r} for {path}. Give megabytes.")
        return Health([path.rstrip("/") or "/" for path in mounts], free)

    def _pam_admins(self) -> list[str]:
        groups: list[str] = self["slurm_pam_admins"]
        for group in groups:
            check_group_name(group, self.where("slurm_pam_admins"))
        return groups

    def _id(self, variable: str) -> int | None:
        number: int | None = self[variable]
        if number is not None and not 0 < number < 2**32 - 2:
            raise MusterError(f"{self.where(variable)} is {number}. Give an id above 0.")
        return number

    @property
    def rest_listen(self) -> str:
        listen: str = self["slurm_rest_listen"]
        match = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):(\d+)", listen)
        if not match or not 1024 <= int(match[1]) < 65536:
            raise MusterError(
                f"{self.where('slurm_rest_listen')} is {listen!r}. Give address:port, with a port from 1024 up."
            )
        return listen

    def _as_database(self, own: Own) -> Own:
        given, password = self["slurm_dbd_conf"], self["slurm_database_password"]
        if password is not None:
            database.check_password(password, self.where("slurm_database_password"))
        # An adopted cluster's password stays on its host.
        elif database.uses_site_server(given) and self["slurm_defaults"]:
            raise MusterError(
                f"{self.where('slurm_dbd_conf')} names your own StorageHost. Give its slurm_database_password too."
            )
        log_file = database.database_settings(given).get("LogFile")
        return replace(own, own_database_server=not database.uses_site_server(given), database_log=log_file)


def node_name(variables: HostVariables) -> str:
    host = SlurmVariables(variables)
    name: str = host["slurm_node_name"] or (host.name if is_ip_address(host.name) else host.name.partition(".")[0])
    names.check_name(name, "node", f"Set slurm_node_name for {host.name}.")
    return name


def location_of(variables: HostVariables) -> SlurmLocation:
    host = SlurmVariables(variables)
    location = {key: host[f"slurm_{key}"] for key in ("prefix", "conf_dir")}
    for key, path in location.items():
        if path:
            check_path(path, host.where(f"slurm_{key}"))
    return SlurmLocation(**{key: path.rstrip("/") if path else None for key, path in location.items()})


def rest_hosts(inventory: Inventory) -> list[str]:
    """Telemetry needs a slurmrestd, and has one put on the controller if there is none."""
    monitors = map(inventory.variables_of, inventory.group("telemetry")[:1])
    is_needed = any(not each.get("telemetry_rest_url") for each in monitors)
    return sorted(inventory.group("slurm_rest")) or (inventory.group("slurm_controller")[:1] if is_needed else [])


def rest_endpoint(inventory: Inventory, name: str) -> tuple[str, bool]:
    """Where that host's slurmrestd is reached, and whether by TLS. A loopback address of the admin's is for a proxy."""
    host = SlurmVariables(inventory.variables_of(name))
    address, _colon, port = host.rest_listen.rpartition(":")
    serves_only_itself = not inventory.group("slurm_rest") and inventory.group("telemetry") == [name]
    if serves_only_itself and not host.variables.get("slurm_rest_listen"):
        return f"127.0.0.1:{port}", True
    return host.rest_listen, not is_loopback(address.strip("[]"))


def ports(inventory: Inventory) -> Iterator[tuple[str, object]]:
    """By group. A cluster-wide port is read from the group's first host."""
    firsts = {group: inventory.variables("slurm", hosts[0]) for group in GROUPS if (hosts := inventory.group(group))}
    if head := firsts.get("slurm_controller"):
        conf = Settings.from_yaml(head["slurm_conf"], head.where("slurm_conf"))
        yield "slurm_controller", conf.get("SlurmctldPort", "6817")
        yield from ((group, conf.get("SlurmdPort", "6818")) for group in ("slurm_compute", "slurm_login"))
        # srun may be called on any of them.
        yield from ((group, conf.get("SrunPortRange", "60001-63000")) for group in GROUPS[:3])
    listening = (rest_endpoint(inventory, name)[0].rpartition(":") for name in rest_hosts(inventory))
    for port in sorted({port for address, _colon, port in listening if not is_loopback(address.strip("[]"))}):
        yield "slurm_rest" if "slurm_rest" in firsts else "slurm_controller", port
    if host := firsts.get("slurm_database"):
        settings = Settings.from_yaml(host["slurm_dbd_conf"], host.where("slurm_dbd_conf"))
        yield "slurm_database", settings.get("DbdPort", "6819")

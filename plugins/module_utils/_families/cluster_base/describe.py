"""From the inventory to each machine's ports, and for those in cluster_base its users, /home, time and names."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable
from dataclasses import field, replace

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.allegiance import TAKE_OVER
from ..._engine.family import Spec
from ..._engine.gate import Consent
from ..._engine.inventory import ORDER_IS_LOST, FamilyVariables, Inventory
from ..._engine.machine import Attachment
from ..._engine.mass_removal import ALLOW
from ..._engine.schedulers import heads_of, schedulers_of
from ..._host.names import check_address
from ..hostname.reaching import reachable_name, stated_address
from .declared_users import declared_users
from .exports import NFS_PORT
from .guards import LIMITS
from .spec import BaseHost, Ids, LoginLimits, Machines, Peer, Peers

LOGIN_GROUPS = ("slurm_login", "pbs_login")
# systemd takes a bare number as bytes.
_SLICE_VALUES = dict(zip(LIMITS, ("[1-9][0-9]*%", "[1-9][0-9]*[MGT%]|infinity", "[1-9][0-9]*%?|infinity")))


class MachinesInventory:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._families = [family for family in inventory.families if family.is_used(inventory)]
        self._groups_of: dict[str, list[str]] = {}
        for group in (group for family in self._families for group in family.machine_groups):
            for name in inventory.group(group):
                self._groups_of.setdefault(name, []).append(group)
        self._hosts = {host.name: host for host in inventory.checked("cluster_base", self._groups_of)}
        self._base = dict.fromkeys([*inventory.group("cluster_base"), *inventory.group("cluster_storage")])
        self._names = {
            name: host.variables.get("slurm_address") or reachable_name(host.variables)
            for name, host in self._hosts.items()
        }
        self._centre = self._find_centre()
        self._compute_groups = {family.compute_group for family in schedulers_of(inventory)}
        self._ids = Ids()

    def describe(self) -> Spec[Machines, BaseHost] | None:
        if not self._hosts:
            return None
        inventory, ports, described = self._inventory, self._ports_by_group(), {}
        for name in (name for name in self._hosts if name in inventory.in_run):
            host = self._hosts[name]
            own = self._base_host(host) if name in self._base else BaseHost(name)
            groups = self._groups_of[name] if host["cluster_firewall"] else []
            all_ports = {**own.ports, **{group: ports[group] for group in groups if group in ports}}
            node_groups = [group for group in groups if group in self._compute_groups]
            described[name] = replace(
                own,
                ports=all_ports if groups else {},
                node_groups=node_groups,
                guards_upgrades=host["cluster_guard_upgrades"],
                login_limits=self._login_limits(host) if inventory.is_in(name, *LOGIN_GROUPS) else None,
            )
        consent = Consent(
            may_take=frozenset(name for name in described if self._hosts[name][TAKE_OVER]),
            may_remove=bool(described) and all(self._hosts[name][ALLOW] for name in described),
        )
        if inventory.check_mode:
            inventory.unnamed.update(inventory.group("cluster_base"))
        cluster = Machines(inventory.attach(self._peers()), self._centre)
        if not all((*self._ids.users.values(), *self._ids.groups.values())):
            id_host = self._centre or self._first("gives the users' ids", "Give each user a uid and each group a gid")
            cluster = replace(cluster, id_host=id_host, declared_ids=inventory.attach(self._ids))
        return Spec(cluster, described, [consent])

    def _find_centre(self) -> str:
        """The host that serves /home and the time. Without one in cluster_base, each host keeps its own."""
        storage = self._inventory.group("cluster_storage")
        if len(storage) > 1:
            raise MusterError(f"The group cluster_storage has {', '.join(storage)}. Keep one host.")
        if candidates := [*storage, *heads_of(self._inventory).values()]:
            return next((name for name in candidates if name in self._base), "")
        return self._first("serves /home and the time", "Put one host in cluster_storage")

    def _first(self, duty: str, fix: str) -> str:
        if self._inventory.has_lost_order("cluster_base"):
            raise MusterError(f"The first host of cluster_base {duty}, and {ORDER_IS_LOST}. {fix}.")
        return next(iter(self._base), "")

    def _ports_by_group(self) -> dict[str, list[str]]:
        """Each is as in 6817/tcp. A value that is no port is left to its family's own check."""
        found: dict[str, list[str]] = {}
        for group, port in (each for family in self._families for each in family.ports(self._inventory)):
            if re.fullmatch(r"[0-9]+(-[0-9]+)?", str(port)):
                found.setdefault(group, []).append(f"{port}/tcp")
        return found

    def _peers(self) -> Peers:
        machines = {
            name: Peer(
                self._names[name],
                stated_address(host.variables),
                not self._compute_groups.isdisjoint(self._groups_of[name]),
            )
            for name, host in self._hosts.items()
        }
        outside = [name for family in self._families for name in family.outside_peers(self._inventory)]
        first_group = next(iter(self._groups_of.values()))[0]
        speaker = self._inventory.first_of(first_group, "cluster_base", ["cluster_networks"])
        return Peers(machines, outside, _networks(speaker))

    def _base_host(self, host: FamilyVariables) -> BaseHost:
        centre, centre_name = self._hosts.get(self._centre), self._names.get(self._centre, "")
        is_centre, shares = host is centre, bool(centre and host["cluster_home"] and centre["cluster_home"])
        for server in host["cluster_time_servers"]:
            check_address(server, f"An entry of {host.where('cluster_time_servers')}")
        ports = []
        if is_centre and shares:
            ports.append(f"{NFS_PORT}/tcp")
        if is_centre and host["cluster_time"]:
            ports.append("123/udp")
        return BaseHost(
            host.name,
            {"cluster_base": ports} if ports else {},
            people=self._inventory.derived(self._people, host, "cluster_users", "cluster_groups"),
            storage=centre_name if shares else "",
            is_storage=shares and is_centre,
            keeps_time=host["cluster_time"],
            time_host=centre_name if centre and not is_centre and centre["cluster_time"] else "",
            time_servers=host["cluster_time_servers"],
            keeps_names=host["cluster_names"],
            nvidia_packages=host["cluster_nvidia_packages"] if host["cluster_nvidia_driver"] else None,
        )

    def _login_limits(self, host: FamilyVariables) -> LoginLimits:
        settings = {key: str(value).strip() for key, value in host["cluster_login_slice"].items()}
        for key, value in settings.items():
            if not re.fullmatch(_SLICE_VALUES.get(key, "(?!)"), value):
                raise MusterError(
                    f"{host.where('cluster_login_slice')} has {key}: {value}. "
                    "Write as in {CPUQuota: 400%, MemoryMax: 16G, TasksMax: 4096}."
                )
        directory = self._inventory.variables("directory", host.name)["directory_admin_groups"]
        return LoginLimits(host["cluster_login_limits"], settings, [*host["cluster_admin_groups"], *directory])

    def _people(self, host: FamilyVariables) -> Attachment | None:
        people = declared_users(host)
        if host["cluster_users"] is None:
            return None
        for known, own in (
            (self._ids.users, {each.name: each.uid for each in people.users}),
            (self._ids.groups, people.groups),
        ):
            known.update({name: number or known.get(name, 0) for name, number in own.items()})
        return self._inventory.attach(people)


def mounts_home(inventory: Inventory, name: str) -> bool:
    """Whether that host has /home from the storage host."""
    centre = next(iter([*inventory.group("cluster_storage"), *heads_of(inventory).values()]), name)
    shares = (
        inventory.is_in(each, "cluster_base", "cluster_storage")
        and inventory.variables("cluster_base", each)["cluster_home"]
        for each in (name, centre)
    )
    return name != centre and all(shares)


def user_names(inventory: Inventory, name: str) -> Attachment | None:
    """Those of cluster_users, on a host that makes them."""
    if not inventory.is_in(name, "cluster_base", "cluster_storage"):
        return None
    host = inventory.variables("cluster_base", name)
    return inventory.derived(_AttachedNames(inventory.attach), host, "cluster_users")


@dataclass(frozen=True)
class _AttachedNames:
    """Equal for one inventory, so that a long list is attached once and not once a host."""

    attach: Callable[[object], Attachment] = field(compare=False)

    def __call__(self, host: FamilyVariables) -> Attachment | None:
        return self.attach(list(map(str, host["cluster_users"]))) if host["cluster_users"] else None


def _networks(host: FamilyVariables) -> list[str]:
    try:
        return [str(ipaddress.ip_network(each)) for each in host["cluster_networks"]]
    except ValueError as error:
        raise MusterError(f"{host.where('cluster_networks')}: {error}. Give networks such as 10.1.0.0/16.") from None

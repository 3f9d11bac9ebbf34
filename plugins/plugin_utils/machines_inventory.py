"""From the inventory to each machine's ports, and for those in cluster_base its users, /home, time and names."""

from __future__ import annotations

import ipaddress
from dataclasses import asdict
from typing import Any

from ..module_utils._core.errors import MusterError
from ..module_utils._core.hostlist import fold
from ..module_utils._engine.allegiance import TAKE_OVER
from ..module_utils._engine.mass_removal import ALLOW
from ..module_utils._families.cluster_base.home import NFS_PORT
from ..module_utils._host.names import check_address, is_loopback
from ..module_utils._host.network import is_ip_address
from .declared_users import declared_users
from .hostname_inventory import reachable_name
from .join_inventory import HEAD_GROUPS
from .ports import CLUSTER_GROUPS, ports_by_group
from .variables import Inventory, RoleVariables


def describe_machines(inventory: Inventory) -> dict[str, Any]:
    groups_of: dict[str, list[str]] = {}
    for group in CLUSTER_GROUPS:
        for name in inventory.group(group):
            groups_of.setdefault(name, []).append(group)
    hosts = {host.name: host for host in inventory.checked("cluster_base", groups_of)}
    base = dict.fromkeys([*inventory.group("cluster_base"), *inventory.group("cluster_storage")])
    if inventory.group("cluster_storage")[1:]:
        raise MusterError(
            f"The group cluster_storage has {', '.join(inventory.group('cluster_storage'))}. Keep one host."
        )
    heads = [name for group in ("cluster_storage", *HEAD_GROUPS.values()) for name in inventory.group(group)[:1]]
    centre = next((name for name in heads if name in base), None if heads else next(iter(base), None))
    names = {
        name: host.variables.get("slurm_address") or reachable_name(host.variables) for name, host in hosts.items()
    }
    addresses = {names[name]: _address(host) for name, host in hosts.items() if not is_ip_address(names[name])}
    ports, described = ports_by_group(inventory), {}
    for name, host in ((name, host) for name, host in hosts.items() if name in inventory.in_run):
        member = _base(host, centre and hosts[centre], names.get(centre or "", "")) if name in base else {"ports": []}
        member["ports"] += [port for group in groups_of[name] for port in ports.get(group, [])]
        member["ports"] = sorted(set(member["ports"])) if host["cluster_firewall"] else []
        described[name] = {"member": {"name": name, **member}}
    first = next(iter(hosts.values()), None)
    shared = {
        "peer_names": fold({*addresses, *_hpcpack_heads(inventory)}),
        "peer_addresses": fold({each for each in (*addresses.values(), *names.values()) if is_ip_address(each)}),
        "networks": _networks(first) if first else [],
    }
    return {
        "hosts": described,
        "shared": shared,
        "addresses": addresses,
        "storage": centre or "",
        "may_take": [name for name in described if hosts[name][TAKE_OVER]],
        "may_remove": bool(described) and all(hosts[name][ALLOW] for name in described),
    }


def _base(host: RoleVariables, centre: Any, centre_name: str) -> dict[str, Any]:
    """`centre` serves /home and the time. Without one in cluster_base, each host keeps its own."""
    is_centre, shares = host is centre, bool(centre and host["cluster_home"] and centre["cluster_home"])
    people, groups = declared_users(host)
    for server in host["cluster_time_servers"]:
        check_address(server, f"An entry of {host.where('cluster_time_servers')}")
    return {
        "ports": [f"{NFS_PORT}/tcp"] * (shares and is_centre) + ["123/udp"] * (host["cluster_time"] and is_centre),
        "people": None if host["cluster_users"] is None else list(map(asdict, people)),
        "groups": groups,
        "storage": centre_name * shares,
        "is_storage": shares and is_centre,
        "keeps_time": host["cluster_time"],
        "time_host": centre_name * bool(centre and not is_centre and centre["cluster_time"]),
        "time_servers": host["cluster_time_servers"],
        "keeps_names": host["cluster_names"],
        "nvidia_packages": host["cluster_nvidia_packages"] if host["cluster_nvidia_driver"] else None,
    }


def _address(host: RoleVariables) -> str:
    given = (str(host.variables.get(name) or "") for name in ("hostname_address", "ansible_host"))
    return next((each for each in given if is_ip_address(each) and not is_loopback(each)), "")


def _hpcpack_heads(inventory: Inventory) -> list[str]:
    nodes = inventory.group("hpcpack_compute")[:1]
    return [
        head
        for name in nodes
        for head in RoleVariables(inventory.variables_of(name), "hpcpack_join")["hpcpack_heads"] or []
    ]


def _networks(host: RoleVariables) -> list[str]:
    try:
        return [str(ipaddress.ip_network(each)) for each in host["cluster_networks"]]
    except ValueError as error:
        raise MusterError(f"{host.where('cluster_networks')}: {error}. Give networks such as 10.1.0.0/16.") from None

"""From the inventory to each host's name, and to the block of names for /etc/hosts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..module_utils._core.errors import MusterError
from ..module_utils._host.names import canonical_address, check_hostname, short
from ..module_utils._host.network import is_ip_address
from .variables import HostVariables, RoleVariables


def describe_names(hosts: Iterable[HostVariables], in_run: Collection[str]) -> dict[str, Any]:
    """`hosts` has only those of the run that have something to do. The block has those outside it too."""
    described, lines = {}, []
    named: dict[str, str] = {}
    checked_names: set[str] = set()
    for variables in hosts:
        host = RoleVariables(variables, "hostname")
        host.check_names(checked_names)
        name = wanted_name(variables)
        if name and named.setdefault(name.lower(), host.name) != host.name:
            raise MusterError(
                f"{named[name.lower()]} and {host.name} would both be named {name}. Give one another hostname_name."
            )
        keeps_file = host["hostname_hosts_file"]
        if keeps_file:
            lines.append(_hosts_line(host, name))
        work = _registration(host, name) if host.name in in_run else {}
        if work or (keeps_file and host.name in in_run):
            described[host.name] = {**work, "hosts_file": keeps_file}
    return {"hosts": described, "hosts_block": "\n".join(lines)}


def still_unnamed(action: Any, task_vars: Mapping[str, Any]) -> Collection[str]:
    """In check mode, the hosts whose names may not resolve only because nothing was registered."""
    hosts: Collection[str] = task_vars.get("muster_names", {}).get("hosts", ()) if action._task.check_mode else ()
    return [*hosts, *(task_vars["groups"].get("cluster_base", ()) if action._task.check_mode else ())]


def wanted_name(variables: HostVariables) -> str:
    """Empty for a host that is not to be renamed."""
    host = RoleVariables(variables, "hostname")
    if name := host["hostname_name"]:
        check_hostname(name, host.where("hostname_name"))
    elif name := variables.get("cyclecloud_wanted_hostname", ""):
        check_hostname(name, f"The hostname that CycleCloud's configuration gives {host.name}")
    return str(name)


def reachable_name(variables: HostVariables) -> str:
    """The name by which other hosts find this one, once the role has run."""
    return wanted_name(variables) or str(variables.get("cyclecloud_reachable_name") or variables.name)


def _registration(host: RoleVariables, name: str) -> dict[str, Any]:
    cloud = host.variables.get
    source, known_as = cloud("cyclecloud_source"), cloud("cyclecloud_hostname", "")
    awaited = name or (cloud("cyclecloud_reachable_name") if source else "")
    if source and not name and not cloud("cyclecloud_standalone_dns"):
        if not known_as:
            # There is no name to verify yet, and the other hosts use its address.
            return {}
        # It keeps its name, and DNS must still know that before the node joins.
        name = known_as
    work: dict[str, Any] = {}
    if source and short(awaited) != short(known_as):
        work["awaited"] = {"source": source, "hostname": awaited, "timeout": host["hostname_wait_timeout"]}
    if name:
        work["register"] = {
            "name": name,
            "address": _given_address(host) or cloud("cyclecloud_private_ip", ""),
            "report": "always" if "awaited" in work else "changed",
            **{key: host[f"hostname_{key}"] for key in ("manage_agent", "wait", "wait_timeout", "republish_after")},
        }
    return work


def _given_address(host: RoleVariables) -> str:
    address = host["hostname_address"]
    return canonical_address(address, host.where("hostname_address")) if address else ""


def _hosts_line(host: RoleVariables, name: str) -> str:
    address = _given_address(host) or str(host.variables.get("ansible_host", host.name))
    if not is_ip_address(address):
        raise MusterError(
            f"hostname_hosts_file needs the IP address of {host.name}, and the inventory has only {address!r}. "
            "Set its hostname_address."
        )
    if not name:
        check_hostname(host.name, "For hostname_hosts_file, the inventory name of a host without hostname_name")
    names = [each for each in (name, host.name) if each and not is_ip_address(each)]
    return " ".join([address, *dict.fromkeys(form for each in names for form in (each, each.partition(".")[0]))])

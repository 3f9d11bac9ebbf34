"""From the inventory to each host's name, and to the block of names for /etc/hosts."""

from __future__ import annotations

from dataclasses import replace

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.family import Spec
from ..._engine.inventory import FamilyVariables, Inventory
from ..._engine.machine import Attachment
from ..._host.names import canonical_address, check_hostname, short
from ..._host.network import is_ip_address
from .reaching import wanted_name
from .registration import Wanted


@dataclass(frozen=True)
class Names:
    hosts_block: Attachment  # its lines, also those of hosts outside the run


@dataclass(frozen=True)
class Awaited:
    """A name that CycleCloud has yet to learn."""

    source: str  # of the inventory
    hostname: str
    timeout: int


@dataclass(frozen=True)
class NamedHost:
    keeps_hosts_file: bool
    register: Wanted | None = None
    awaited: Awaited | None = None
    hides_login: bool = False  # it is a CycleCloud node


def describe_names(inventory: Inventory) -> Spec[Names, NamedHost] | None:
    """Only the hosts that have something to do are in it."""
    described, lines = {}, []
    named: dict[str, str] = {}
    hosts = list(inventory.checked("hostname", inventory.group("all")))
    for host in hosts:
        name = wanted_name(host.variables)
        if name and named.setdefault(name.lower(), host.name) != host.name:
            raise MusterError(
                f"{named[name.lower()]} and {host.name} would both be named {name}. Give one another hostname_name."
            )
        if host["hostname_hosts_file"]:
            lines.append(f"{_hosts_line(host, name)}\n")
        if host.name in inventory.in_run and (own := _named_host(host, name)) != NamedHost(False):
            described[host.name] = own
    if inventory.check_mode:
        inventory.unnamed.update(described)
    for host in hosts:
        if host.name in inventory.in_run and host.variables.get("cyclecloud_source"):
            described[host.name] = replace(described.get(host.name, NamedHost(False)), hides_login=True)
    return Spec(Names(inventory.attach("".join(sorted(lines)))), described) if described else None


def _named_host(host: FamilyVariables, name: str) -> NamedHost:
    cloud, keeps_file = host.variables.get, host["hostname_hosts_file"]
    source, known_as = cloud("cyclecloud_source"), cloud("cyclecloud_hostname", "")
    expected = name or (cloud("cyclecloud_reachable_name") if source else "")
    if source and not name and not cloud("cyclecloud_standalone_dns"):
        if not known_as:
            # There is no name to verify yet, and the other hosts use its address.
            return NamedHost(keeps_file)
        # It keeps its name, and DNS must still know that before the node joins.
        name = known_as
    is_unknown = source and short(expected) != short(known_as)
    awaited = Awaited(source, expected, host["hostname_wait_timeout"]) if is_unknown else None
    if not name:
        return NamedHost(keeps_file, awaited=awaited)
    wanted = Wanted(
        name,
        _given_address(host) or cloud("cyclecloud_private_ip", ""),
        report="always" if awaited else "changed",
        **{key: host[f"hostname_{key}"] for key in ("manage_agent", "wait", "wait_timeout", "republish_after")},
    )
    return NamedHost(keeps_file, wanted, awaited)


def _given_address(host: FamilyVariables) -> str:
    address = host["hostname_address"]
    return canonical_address(address, host.where("hostname_address")) if address else ""


def _hosts_line(host: FamilyVariables, name: str) -> str:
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

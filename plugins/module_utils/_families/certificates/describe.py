"""From the inventory to the hosts that need a certificate, and their names. No host is contacted."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Iterator

from ..._core.errors import MusterError
from ..._engine.family import Spec
from ..._engine.inventory import FamilyVariables, Inventory
from ..._engine.schedulers import heads_of
from ..._host import x509
from ..._host.names import check_address
from ..._host.network import is_ip_address
from ..._host.tls_files import HEAD_NAME
from ..hostname.reaching import reachable_name
from .spec import AuthorityPlace, Certificates, CertifiedHost

_OF_EVERY_HOST = ("localhost", "127.0.0.1", "::1")
_ANY_ADDRESS = ("0.0.0.0", "::")


def servers(inventory: Inventory) -> Iterator[tuple[str, str]]:
    return (each for family in inventory.families for each in family.serves_tls(inventory))


def describe_certificates(inventory: Inventory) -> Spec[Certificates, CertifiedHost]:
    head = inventory.variables("certificates", next(iter(heads_of(inventory).values())))
    further: dict[str, list[str]] = {head.name: [HEAD_NAME]}
    for name, address in servers(inventory):
        further.setdefault(name, []).append(address)
    # Any host of a scheduler may be a client, and so may the copies of an image.
    groups = [group for family in heads_of(inventory) for group in family.groups]
    clients = [name for group in (*groups, "autoscale_image") for name in inventory.group(group)]
    everyone = dict.fromkeys([*further, *clients])
    hosts = {name: CertifiedHost(name) for name in everyone if name in inventory.in_run}
    for host in inventory.checked("certificates", (name for name in further if name in hosts)):
        hosts[host.name] = CertifiedHost(host.name, _names(host, further[host.name]))
    place = AuthorityPlace(_address(head), head.within("certificates_port", 1024, 65535))
    return Spec(Certificates(head.name, place, len(hosts) == len(everyone), _supplied(head)), hosts)


def _address(host: FamilyVariables) -> str:
    return str(host.variables.get("slurm_address") or reachable_name(host.variables))


def _names(host: FamilyVariables, further: Iterable[str]) -> list[str]:
    for name in host["certificates_names"]:
        check_address(name, f"An entry of {host.where('certificates_names')}")
    known = [str(host.variables.get(each) or "") for each in ("ansible_host", "hostname_address")]
    listed = [_address(host), host.name, reachable_name(host.variables), *known, *further, *host["certificates_names"]]
    names = (str(ipaddress.ip_address(each)) if is_ip_address(each) else each.lower() for each in listed)
    usable = (each for each in names if is_ip_address(each) or re.fullmatch(r"\w[\w.-]*", each, re.ASCII))
    return [each for each in dict.fromkeys([*usable, *_OF_EVERY_HOST]) if each not in _ANY_ADDRESS]


def _supplied(head: FamilyVariables) -> str:
    text, key, where = (
        head["certificates_authority"],
        head["certificates_authority_key"],
        head.where("certificates_authority"),
    )
    if not (text or key):
        return ""
    chain = x509.chain_in(text or "", where)
    if not all(each.is_authority for each in chain):
        raise MusterError(f"{where} has a certificate that may not issue others. Give an authority's, with CA:TRUE.")
    if not all(lower.is_from(upper) for lower, upper in zip(chain, [*chain[1:], chain[-1]])):
        raise MusterError(
            f"{where} does not lead up to a root. Put each certificate before its issuer's, the root last."
        )
    if x509.public_key_of(x509.key_in(key or "")) != chain[0].public_key:
        raise MusterError(
            f"{head.where('certificates_authority_key')} is missing, has a password, or is not the key of the first "
            "certificate in certificates_authority. Give that key in PEM."
        )
    return "".join(each.text for each in chain)

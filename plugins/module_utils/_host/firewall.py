"""firewalld and ufw. Nothing is reloaded, which would drop rules that were never saved."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Union
from xml.etree import ElementTree

from .._core.batches import batched
from .._core.files import read_text
from .._core.records import dataclass
from .._core.runner import Runner
from .systemd import Systemd

Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]
_RULES_PER_COMMAND = 200


@dataclass(frozen=True)
class Opening:
    port: str  # as in 6817/tcp or 60001-63000/tcp
    source: Network


Stale = Callable[[Opening], bool]


@dataclass(frozen=True)
class Edit:
    command: list[str]
    openings: list[Opening]
    opens: bool


def active_firewall(systemd: Systemd) -> str:
    """firewalld, ufw, or empty text if neither is on."""
    if Path("/etc/firewalld").is_dir() and systemd.unit("firewalld").active:
        return "firewalld"
    return "ufw" if re.search(r"(?mi)^ENABLED=[\"']?yes", read_text(Path("/etc/ufw/ufw.conf")) or "") else ""


def merged_networks(addresses: Iterable[str]) -> list[Network]:
    """The fewest networks that cover exactly these addresses."""
    networks = [ipaddress.ip_network(each, strict=False) for each in addresses]
    by_version = ([each for each in networks if each.version == version] for version in (4, 6))
    return [each for same in by_version for each in ipaddress.collapse_addresses(same)]  # type: ignore[type-var]


def covers(networks: Iterable[Network], inner: Network) -> bool:
    return any(inner[0] in network and inner[-1] in network for network in networks)


def without(networks: Iterable[Network], addresses: Iterable[str]) -> list[Network]:
    left = list(networks)
    for address in map(ipaddress.ip_network, addresses):
        left = [
            part
            for each in left
            for part in (each.address_exclude(address) if address[0] in each else [each])  # type: ignore[arg-type]
        ]
    return left


def closed(wanted: Iterable[Opening], present: Collection[Opening]) -> list[Opening]:
    """The wanted openings that no present rule covers."""
    covered = {
        port: merged_networks(str(each.source) for each in present if each.port == port)
        for port in {each.port for each in present}
    }
    return [each for each in wanted if not covers(covered.get(each.port, ()), each.source)]


def edits(firewall: str, wanted: Collection[Opening], is_stale: Stale, runner: Runner) -> Iterator[Edit]:
    """What is wanted is opened before a stale rule goes, since that may have covered some of it."""
    return _ufw_edits(wanted, is_stale) if firewall == "ufw" else _firewalld_edits(wanted, is_stale, runner)


def _to_open_and_close(
    wanted: Collection[Opening], present: Collection[Opening], is_stale: Stale
) -> list[tuple[bool, list[Opening]]]:
    staying = [each for each in present if not is_stale(each)]
    return [(True, closed(wanted, staying)), (False, list(filter(is_stale, present)))]


def _ufw_edits(wanted: Collection[Opening], is_stale: Stale) -> Iterator[Edit]:
    rules = "".join(read_text(Path("/etc/ufw", name)) or "" for name in ("user.rules", "user6.rules"))
    for opens, openings in _to_open_and_close(wanted, parse_ufw_rules(rules), is_stale):
        for each in openings:
            port, protocol = each.port.replace("-", ":").split("/")
            rule = ["allow", "proto", protocol, "from", str(each.source), "to", "any", "port", port]
            yield Edit(["ufw", *rule, "comment", "muster"] if opens else ["ufw", "delete", *rule], [each], opens)


def _firewalld_edits(wanted: Collection[Opening], is_stale: Stale, runner: Runner) -> Iterator[Edit]:
    for zone, running in parse_zones(runner.output(["firewall-cmd", "--list-all-zones"])).items():
        for flags, present in (([], running), (["--permanent"], _saved_rules(zone))):
            for opens, openings in _to_open_and_close(wanted, present, is_stale):
                for batch in batched(openings, _RULES_PER_COMMAND):
                    rules = [f"--{'add' if opens else 'remove'}-rich-rule={_rich_rule(each)}" for each in batch]
                    yield Edit(["firewall-cmd", *flags, f"--zone={zone}", *rules], batch, opens)


def parse_zones(printed: str) -> dict[str, list[Opening]]:
    """The openings of each zone in use.

    An interface that no zone names is the default zone's, which only firewalld 2 marks.
    """
    blocks = re.findall(r"(?m)^(\S+)(?: \((.*)\))?\n((?:[ \t].*\n?)*)", printed)
    used = [block for block in blocks if block[1]]
    if "default" not in "".join(block[1] for block in used):
        named = re.findall(r"(?m)^DefaultZone=(\S+)", read_text(Path("/etc/firewalld/firewalld.conf")) or "")
        default = named[-1] if named else "public"
        used += [block for block in blocks if block[0] == default]
    rule = (
        r'(?m)^\s*rule family="ipv[46]" source address="([0-9a-f.:/]+)" port port="([0-9-]+)" protocol="(\w+)" accept$'
    )
    return {
        name: [
            Opening(f"{port}/{protocol}", ipaddress.ip_network(source, strict=False))
            for source, port, protocol in re.findall(rule, body)
        ]
        for name, flags, body in used
    }


def parse_ufw_rules(text: str) -> list[Opening]:
    rules = re.findall(
        r"(?m)^### tuple ### allow (tcp|udp) ([0-9:]+) (?:0\.0\.0\.0|::)/0 any ([0-9a-f.:/]+) in\b(?!_)", text
    )
    return [
        Opening(f"{port.replace(':', '-')}/{protocol}", ipaddress.ip_network(source, strict=False))
        for protocol, port, source in rules
    ]


def _saved_rules(zone: str) -> list[Opening]:
    found = []
    text = read_text(Path(f"/etc/firewalld/zones/{zone}.xml")) or "<zone/>"
    for rule in ElementTree.fromstring(text.encode()).iter("rule"):
        parts = {each.tag: each.attrib for each in rule}
        if parts.keys() == {"source", "port", "accept"} and parts["source"].keys() == {"address"}:
            source = ipaddress.ip_network(parts["source"]["address"], strict=False)
            found.append(Opening(f"{parts['port']['port']}/{parts['port']['protocol']}", source))
    return found


def _rich_rule(opening: Opening) -> str:
    port, protocol = opening.port.split("/")
    source = f'family="ipv{opening.source.version}" source address="{opening.source}"'
    return f'rule {source} port port="{port}" protocol="{protocol}" accept'

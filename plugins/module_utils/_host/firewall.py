"""firewalld and ufw. Rules are only added. Nothing is reloaded, which would drop rules that were never saved."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Union
from xml.etree import ElementTree

from .._core.files import read_text
from .._core.runner import Runner
from .systemd import Systemd

Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]
_RULES_PER_COMMAND = 200


@dataclass(frozen=True)
class Opening:
    port: str  # as in 6817/tcp or 60001-63000/tcp
    source: Network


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


def closed(wanted: Iterable[Opening], present: Collection[Opening]) -> list[Opening]:
    """The wanted openings that no present rule covers."""
    covered = {
        port: merged_networks(str(each.source) for each in present if each.port == port)
        for port in {each.port for each in present}
    }
    return [
        each
        for each in wanted
        if not any(each.source[0] in network and each.source[-1] in network for network in covered.get(each.port, ()))
    ]


def commands_to_open(
    firewall: str, wanted: Collection[Opening], runner: Runner
) -> Iterator[tuple[list[str], list[Opening]]]:
    """The commands that open whatever is still closed, each with what it opens."""
    return _ufw_commands(wanted) if firewall == "ufw" else _firewalld_commands(wanted, runner)


def _ufw_commands(wanted: Collection[Opening]) -> Iterator[tuple[list[str], list[Opening]]]:
    rules = "".join(read_text(Path("/etc/ufw", name)) or "" for name in ("user.rules", "user6.rules"))
    for each in closed(wanted, parse_ufw_rules(rules)):
        port, protocol = each.port.replace("-", ":").split("/")
        rule = ["proto", protocol, "from", str(each.source), "to", "any", "port", port]
        yield ["ufw", "allow", *rule, "comment", "muster"], [each]


def _firewalld_commands(wanted: Collection[Opening], runner: Runner) -> Iterator[tuple[list[str], list[Opening]]]:
    for zone, running in parse_zones(runner.output(["firewall-cmd", "--list-all-zones"])).items():
        for flags, present in (([], running), (["--permanent"], _saved_rules(zone))):
            missing = closed(wanted, present)
            for at in range(0, len(missing), _RULES_PER_COMMAND):
                batch = missing[at : at + _RULES_PER_COMMAND]
                rules = [f"--add-rich-rule={_rich_rule(each)}" for each in batch]
                yield ["firewall-cmd", *flags, f"--zone={zone}", *rules], batch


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

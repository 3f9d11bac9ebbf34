"""Makes a host's own name lead to its real address, where an installer has led it to 127.0.1.1.

Both schedulers compare a peer's name with what its address resolves to, which a loopback address never passes. A
line above the installer's is not enough, since getaddrinfo collects both, and may put the loopback first.
"""

from __future__ import annotations

import re
import socket
from collections.abc import Collection
from pathlib import Path

from ..._core.files import read_text
from ..._core.records import dataclass
from ..._host import network
from ..._host.names import is_loopback, short
from ..._host.paths import PathState, path_state
from ..._host.resolver import HostsLine, Resolver, parse_hosts
from ..machine import Machine
from ..outcome import Change, Diff
from ..resources.base import Comparison, Difference, Resource, Turn
from ..resources.files import write
from .hosts import JoiningHost

HOSTS_FILE = "/etc/hosts"
_BEGIN, _END = (f"# {mark} muster.hpc: this host's address\n" for mark in ("BEGIN", "END"))
_BLOCK = re.compile(f"(?s){_BEGIN}(.*?){_END}")


@dataclass(frozen=True)
class OwnAddress(Resource):
    address: str
    names: tuple[str, ...]  # the first is the one that the other hosts know
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        text = (seen.path(HOSTS_FILE) or PathState()).text
        wanted = with_address(text, self.address, self.names)
        if wanted == text:
            return None
        seen.rewritten.add(HOSTS_FILE)
        wrong = next(iter(loopback_lines(text, self.names)), HOSTS_FILE)
        finding = f"Its scheduler needs {self.names[0]} to be {self.address}, and {wrong} says otherwise"
        change = Change("edit", f"{HOSTS_FILE} ({self.names[0]} is {self.address})")
        return Difference(self, change, finding, [Diff(HOSTS_FILE, text, wanted)])

    def apply(self, seen: Comparison) -> None:
        found = path_state(Path(HOSTS_FILE)) or PathState()
        # The site's lines may be in any encoding, and keep their bytes.
        text = with_address(found.content.decode(errors="surrogateescape"), self.address, self.names)
        write(HOSTS_FILE, text.encode(errors="surrogateescape"), found.owner, found.mode)
        seen.machine.label(HOSTS_FILE)


def loopback_lines(text: str, names: Collection[str]) -> list[HostsLine]:
    return [line for line in parse_hosts(text) if is_loopback(line.address) and _among(line, names)]


def with_address(text: str, address: str, names: Collection[str]) -> str:
    """Moves the names from the loopback lines, which stay as comments, to a block at the end.

    There it does not come before a line that all hosts share, which must decide the host's full name.
    """
    lines = text.split("\n")
    for line in loopback_lines(text, names):
        others = [name for name in line.names if name not in _among(line, names)]
        rest = f"\n{line.address} {' '.join(others)}" if others else ""
        lines[line.number - 1] = f"# Replaced by muster.hpc: {lines[line.number - 1]}{rest}"
    text, block = "\n".join(lines), f"{_BEGIN}{address} {' '.join(names)}\n{_END}"
    if _BLOCK.search(text):
        return _BLOCK.sub(lambda found: block, text)
    return text + ("\n" if text and not text.endswith("\n") else "") + block


def leads_to_loopback(host: JoiningHost) -> bool:
    return bool(loopback_lines(read_text(Path(HOSTS_FILE)) or "", _names_of(host)))


def own_address(host: JoiningHost, machine: Machine) -> list[Resource]:
    """Nothing for a host whose name is on no loopback line, and that still has the address that it was given here."""
    text, names = read_text(Path(HOSTS_FILE)) or "", _names_of(host)
    wrong = loopback_lines(text, names)
    given = [line for line in parse_hosts("".join(_BLOCK.findall(text))) if _among(line, names)]
    if not (wrong or given):
        return []
    resolver = Resolver(machine.runner)
    own = [address for address in resolver.own_addresses() if ":" not in address]
    if not wrong and given[0].address in own:
        return []
    if not own:
        machine.warnings.append(
            f"{host.name} has no IPv4 address for its name, so {(wrong or given)[0]} stays, and its scheduler may "
            "turn it away. Give it an address."
        )
        return []
    if wrong and "manage_etc_hosts" in text:
        machine.warnings.append(
            f"cloud-init will write {wrong[0]} again when {host.name} boots, and its scheduler may then turn it away. "
            "Set manage_etc_hosts: false in cloud-init's configuration."
        )
    in_dns = [address for address in resolver.addresses_in_dns(names[0], ipv6=False) if address in own]
    in_file = [line.address for line in parse_hosts(text) if _among(line, names)]
    toward_head = network.own_address_toward([] if host.is_head else [host.head_name])
    address = next(each for each in (*in_file, *in_dns, host.address, toward_head, *own) if each in own)
    # Grid Engine also compares the full names, and the other hosts get that from DNS if they can.
    full = [name for name in resolver.names_in_dns(address) if short(name) == short(names[0])] if in_dns else []
    moved = [name for line in (*given, *wrong) for name in _among(line, names)]
    return [OwnAddress(address, tuple(dict.fromkeys([*full[:1], *names, *moved])))]


def _names_of(host: JoiningHost) -> list[str]:
    """The name that its scheduler knows, and then its host name. A copy of an image has only the second."""
    known = [host.head_name] if host.is_head else []
    if host.node:
        known.append(host.node.name)
    return [name for name in (*known, socket.gethostname()) if short(name) != "localhost"]


def _among(line: HostsLine, names: Collection[str]) -> list[str]:
    return [name for name in line.names if short(name) in map(short, names)]

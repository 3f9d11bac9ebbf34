"""What DNS and /etc/hosts each say of a name and an address.

The ordinary lookup would not do: it answers for the host's own name whether or not DNS knows it.
"""

from __future__ import annotations

import json
import re
from pathlib import Path

from .._core.files import read_text
from .._core.records import dataclass
from .._core.runner import Runner


@dataclass(frozen=True)
class HostsLine:
    number: int
    address: str
    names: tuple[str, ...]

    def __str__(self) -> str:
        return f"line {self.number} of /etc/hosts ({self.address} {' '.join(self.names)})"


def parse_hosts(text: str) -> list[HostsLine]:
    split = (line.partition("#")[0].split() for line in text.split("\n"))
    return [HostsLine(number, words[0], tuple(words[1:])) for number, words in enumerate(split, 1) if len(words) > 1]


@dataclass(frozen=True)
class Resolver:
    runner: Runner
    root: Path = Path("/")

    def hosts_lines(self) -> list[HostsLine]:
        return parse_hosts(read_text(self.root / "etc/hosts") or "")

    def addresses_in_dns(self, name: str, ipv6: bool) -> list[str]:
        if self._behind_systemd_resolved():
            return self._ask_resolved(name, "-6" if ipv6 else "-4")
        found = self.runner.run(["getent", "--service=dns", "ahostsv6" if ipv6 else "ahostsv4", name]).stdout
        return list(dict.fromkeys(line.split()[0] for line in found.splitlines() if line.strip()))

    def names_in_dns(self, address: str) -> list[str]:
        if self._behind_systemd_resolved():
            return self._ask_resolved(address)
        return self.runner.run(["getent", "--service=dns", "hosts", address]).stdout.split()[1:]

    def own_addresses(self) -> list[str]:
        """This host's addresses. That of the default route is first, which on Azure is the one that gets the name."""
        routes = json.loads(self.runner.output(["ip", "-json", "route", "show", "default"]) or "[]")
        links = json.loads(self.runner.output(["ip", "-json", "address", "show", "up"]))
        first = [route.get("dev") for route in routes[:1]]
        found = [
            (link.get("ifname") not in first, each["family"] != "inet", each["local"])
            for link in links
            for each in link.get("addr_info", [])
            if each.get("scope") == "global"
        ]
        return [each[2] for each in sorted(found, key=lambda each: each[:2])]

    def _behind_systemd_resolved(self) -> bool:
        """Whether DNS goes through systemd-resolved's stub, which makes up answers too, and caches a failed lookup."""
        return bool(re.search(r"^nameserver\s+127\.0\.0\.53\b", read_text(self.root / "etc/resolv.conf") or "", re.M))

    def _ask_resolved(self, query: str, *options: str) -> list[str]:
        command = [
            "resolvectl",
            "query",
            "--legend=no",
            "--synthesize=no",
            "--cache=no",
            "--protocol=dns",
            *options,
            query,
        ]
        answers = self.runner.run(command).stdout.removeprefix(f"{query}:")
        return [line.split()[0] for line in answers.splitlines() if line.strip() and not line.strip().startswith("(")]

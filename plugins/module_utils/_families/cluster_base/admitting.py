"""Whom a machine lets in: the cluster's addresses, and the firewall's rules for them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from ..._core.errors import some_of
from ..._core.hostlist import fold
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.system import Command
from ..._host import firewall
from ..._host.network import is_ip_address
from . import names
from .spec import BaseHost, Machines, Peers

# MPI, NCCL and PMIx listen wherever the kernel lets them.
BETWEEN_NODES = ("1-65535/tcp", "1-65535/udp")


class Admission:
    def __init__(self, cluster: Machines, host: BaseHost, machine: Machine) -> None:
        self._cluster, self._host, self._machine = cluster, host, machine

    @cached_property
    def peers(self) -> Peers:
        return self._machine.read(self._cluster.peers, Peers)

    @cached_property
    def lookups(self) -> dict[str, list[str]]:
        return names.resolved({*self.peers.address_of, *self.peers.outside_names, *self._machine.gone.names})

    @cached_property
    def members(self) -> list[str]:
        """Addresses and networks."""
        staying = self.peers.machines.keys() - set(self._machine.gone.hosts)
        return [*self._addresses(staying, self.peers.outside_names), *self.peers.networks]

    @cached_property
    def former_members(self) -> list[str]:
        gone = self._machine.gone
        return sorted(set(self._addresses(gone.hosts, gone.names)) - set(self.members))

    def firewall_commands(self) -> list[Command]:
        has_rules = self._host.ports or self._host.node_groups
        active = firewall.active_firewall(self._machine.systemd) if has_rules else ""
        return list(self._commands(active)) if active else []

    def _addresses(self, hosts: Iterable[str], other_names: Iterable[str] = ()) -> list[str]:
        peers = [self.peers.machines[host] for host in hosts if host in self.peers.machines]
        listed = [*other_names, *(each.name for each in peers)]
        found = [each.partition("%")[0] for name in listed for each in self.lookups.get(name, [])]
        found += filter(is_ip_address, [*listed, *(each.address for each in peers)])
        return [each for each in found if not each.startswith(("127.", "::1"))]

    def _commands(self, active: str) -> Iterator[Command]:
        host, address_of = self._host, self.peers.address_of
        asked = (*address_of, *self.peers.outside_names)
        if unknown := [name for name in asked if not self.lookups[name] and not address_of.get(name)]:
            self._machine.warnings.append(
                f"{host.name} cannot resolve {fold(unknown)}, so {active} may shut that out. Set hostname_address."
            )
        allowed = self._allowed()
        wanted = [firewall.Opening(port, source) for port, sources in allowed.items() for source in sources]
        for edit in firewall.edits(active, wanted, self._staleness(allowed), self._machine.runner):
            ports = some_of(dict.fromkeys(each.port for each in edit.openings))
            sources = some_of(dict.fromkeys(str(each.source) for each in edit.openings))
            if edit.opens:
                blocks = "will block" if "--permanent" in edit.command else "blocks"
                finding = f"{active} {blocks} port {ports} from {sources}"
            else:
                finding = f"{active} opens port {ports} to {sources} for the sake of a node that was removed"
            yield Command(edit.command, finding, Change(f"{'open' if edit.opens else 'close'} in {active}", ports))

    def _allowed(self) -> dict[str, list[firewall.Network]]:
        """By each port that Muster opens on this host, or did before it was removed."""
        host, departed, gone = self._host, self._machine.departed, self._machine.gone
        left = {*host.ports, *host.node_groups} if departed.wholly else set(departed.groups.values())
        members = firewall.merged_networks(self.members)
        allowed: dict[str, list[firewall.Network]] = {port: [] for ports in host.ports.values() for port in ports}
        allowed |= {port: members for group, ports in host.ports.items() if group not in left for port in ports}
        if host.node_groups:
            nodes = {name for name, peer in self.peers.machines.items() if peer.is_node} - set(gone.former_nodes)
            is_node = bool(set(host.node_groups) - left)
            allowed |= dict.fromkeys(BETWEEN_NODES, firewall.merged_networks(self._addresses(nodes) if is_node else []))
        return allowed

    def _staleness(self, allowed: dict[str, list[firewall.Network]]) -> firewall.Stale:
        """A rule that lets in anyone whom the cluster does not know is the site's, and stays."""
        gone = self._machine.gone
        removed = firewall.merged_networks(self._addresses([*gone.hosts, *gone.former_nodes], gone.names))
        known = firewall.merged_networks([*self.members, *map(str, removed)])

        def is_stale(rule: firewall.Opening) -> bool:
            if rule.port not in allowed or firewall.covers(allowed[rule.port], rule.source):
                return False
            is_for_a_removed_node = not allowed[rule.port] or _overlaps(rule.source, removed)
            return bool(removed) and is_for_a_removed_node and firewall.covers(known, rule.source)

        return is_stale


def _overlaps(source: firewall.Network, networks: Collection[firewall.Network]) -> bool:
    return any(each[0] in source or source[0] in each for each in networks)

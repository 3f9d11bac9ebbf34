"""Gives a host its name, and sees that the rest of the world learns it."""

from __future__ import annotations

import socket
from collections.abc import Callable, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import locked
from ..._core.records import dataclass
from ..._core.reporting import file_diff
from ..._core.runner import Runner
from ..._drivers.cyclecloud.jetpack import Jetpack
from ..._host.names import canonical_address, check_hostname, short
from ..._host.resolver import HostsLine, Resolver
from ..._host.systemd import Systemd
from ..._host.waagent import AzureAgent, find_agent, with_monitoring

_RECORD_SECONDS = 30


def hosts_file_view(lines: Sequence[HostsLine], name: str, address: str) -> tuple[bool, bool]:
    """Whether /etc/hosts answers for the name, and for the address. Raises where it answers wrongly."""
    same_family = [line for line in lines if (":" in line.address) == (":" in address)]
    by_name = next((line for line in same_family if name.lower() in map(str.lower, line.names)), None)
    by_address = next((line for line in same_family if line.address == address), None)
    wrong = by_name if by_name and by_name.address != address else None
    wrong = wrong or (by_address if by_address and short(by_address.names[0]) != short(name) else None)
    if wrong:
        raise MusterError(
            f"{name} is to be {address}, and {wrong} hides that. Remove the line, or make it `{address} {name}`."
        )
    return bool(by_name), bool(by_address)


@dataclass(frozen=True)
class Wanted:
    name: str
    address: str | None = None
    manage_agent: bool = True
    report: str = "changed"
    wait: bool = True
    wait_timeout: float = 120
    republish_after: float = 45


@dataclass
class Registration:
    """`agent` is None off Azure."""

    wanted: Wanted
    runner: Runner
    clock: Clock
    resolver: Resolver
    jetpack: Jetpack
    agent: AzureAgent | None
    current_name: Callable[[], str]
    done: list[str] = field(default_factory=list)
    # How DNS disagreed when it was first asked.
    dns_fault: str = ""

    @classmethod
    def on_this_host(cls, wanted: Wanted, runner: Runner, clock: Clock) -> Registration:
        agent = find_agent(Systemd(runner, clock))
        return cls(wanted, runner, clock, Resolver(runner), Jetpack(runner), agent, socket.gethostname)

    def converge_in_turn(self, dry_run: bool) -> dict[str, Any]:
        """The run whose connection was lost may still be at work."""
        with locked(Path("/run/muster-hostname.lock"), self.clock, self.wanted.wait_timeout + 300):
            return self.converge(dry_run)

    def converge(self, dry_run: bool) -> dict[str, Any]:
        wanted, before = self.wanted, self.current_name()
        check_hostname(wanted.name, "name")
        address = self._address()
        fault = self._disagreement(address) if wanted.wait else ""
        agent = self.agent if wanted.manage_agent else None
        conf = agent.conf_path.read_bytes() if agent else b""
        edited = with_monitoring(conf) if agent else b""
        diff = [file_diff("hostname", f"{before}\n", f"{wanted.name}\n")] if before != wanted.name else []
        if agent and edited != conf:
            diff.append(file_diff(agent.conf_path, conf.decode(errors="replace"), edited.decode(errors="replace")))
        self.dns_fault = fault
        if dry_run:
            changed = bool(diff or (agent and (fault or agent.needs_restart())))
            return {"changed": changed, "name": wanted.name, "address": address, "diff": diff}
        if agent:
            self._prepare_agent(agent, edited if edited != conf else None, before)
        if before != wanted.name:
            self._rename()
        reports = {"always": True, "never": False}.get(wanted.report, bool(before != wanted.name or fault))
        if reports and self.jetpack.present:
            self.jetpack.report_hostname()
            self.done.append("reported")
        if fault:
            self._await_dns(address, agent)
        return {"changed": bool(self.done), "name": wanted.name, "address": address, "steps": self.done, "diff": diff}

    def _rename(self) -> None:
        wanted = self.wanted
        self.runner.output(["hostnamectl", "set-hostname", wanted.name], changing=True)
        self.done.append("renamed")
        if self.current_name() != wanted.name:
            raise MusterError(
                f"hostnamectl took {wanted.name}, but the host is still {self.current_name()}. See what else sets it."
            )

    def _address(self) -> str:
        own = self.resolver.own_addresses()
        if self.wanted.address:
            address = canonical_address(self.wanted.address, "address")
            if address not in own:
                raise MusterError(
                    f"The address is to be {address}, and this host has {', '.join(own) or 'none'}. Give one of those."
                )
            return address
        if not own:
            raise MusterError("This host has no address but loopback. Bring its network up.")
        # With several networks, the name may rightly stand for any of them.
        name = self.wanted.name
        listed = [line.address for line in self.resolver.hosts_lines() if name.lower() in map(str.lower, line.names)]
        named = [*listed, *self.resolver.addresses_in_dns(name, ":" in own[0])] if len(own) > 1 else []
        return next((address for address in named if address in own), own[0])

    def _disagreement(self, address: str) -> str:
        """On Azure the other nodes know only DNS, so a right line in /etc/hosts is not enough there."""
        name = self.wanted.name
        has_name, has_address = hosts_file_view(self.resolver.hosts_lines(), name, address)
        if self.agent or not has_name:
            addresses = self.resolver.addresses_in_dns(name, ":" in address)
            if addresses != [address]:
                return f"DNS gives {', '.join(addresses) or 'no address'} for {name}"
        if self.agent or not has_address:
            names = self.resolver.names_in_dns(address)
            if not names or short(names[0]) != short(name):
                return f"reverse DNS gives {names[0] if names else 'no name'} for {address}"
        return ""

    def _prepare_agent(self, agent: AzureAgent, conf: bytes | None, current: str) -> None:
        """The agent must be watching, and know the old name, before the rename."""
        if conf is not None:
            agent.write_conf(conf)
            self.done.append("agent_configured")
        if conf is not None or agent.needs_restart():
            agent.restart()
            self.done.append("agent_restarted")
        if current == self.wanted.name:
            return
        recorded = next(filter(None, (agent.recorded_name() for poll in self.clock.polls(_RECORD_SECONDS))), None)
        if recorded in (None, self.wanted.name):
            agent.restart(believing=current)
            self.done.append("agent_restarted")

    def _await_dns(self, address: str, agent: AzureAgent | None) -> None:
        wanted = self.wanted
        nudged = self.clock.now() if {"renamed", "agent_restarted"} & set(self.done) else 0
        for _poll in self.clock.polls(wanted.wait_timeout):
            if not (fault := self._disagreement(address)):
                return
            if not agent:
                continue
            # The agent rewrites its record at each publish, so this holds across a lost connection too.
            published = agent.record_path.stat().st_mtime if agent.recorded_name() is not None else 0
            if self.clock.now() - max(nudged, published) >= wanted.republish_after:
                agent.publish_again()
                self.done.append("republished")
                nudged = self.clock.now()
        fix = "Check /var/log/waagent.log, and that the network uses Azure's DNS."
        raise MusterError(
            f"{wanted.name} is to be {address}, but after {wanted.wait_timeout:g} s {fault}. "
            + (fix if self.agent else "Add both records to DNS, or set hostname_hosts_file: true.")
        )

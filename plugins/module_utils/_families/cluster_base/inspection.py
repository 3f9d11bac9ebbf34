"""What a machine should have before any scheduler: open ports, names, time, /home and users."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError, some_of
from ..._core.files import read_text
from ..._core.hostlist import expand, fold
from ..._core.runner import SYSTEM_PATH, Runner
from ..._engine.joining.hosts import HEADER
from ..._engine.manifest import Command, File, Manifest, Service
from ..._engine.probe import compare
from ..._host import firewall, network
from ..._host.mounts import mount_of
from ..._host.packages import Distribution
from ..._host.systemd import Systemd
from . import home, names, people
from .member import Member, Person

_STAGES = ("install", "daemons", "mounts", "people")
_CHRONY_CONF = Path("/etc/chrony/conf.d/muster.conf")
_CAP_SYS_TIME = 25
_OTHER_CLOCKS = ("ntp", "ntpd", "ntpsec", "openntpd", "ptp4l")
_NFS = {"apt": ("nfs-common", "nfs-kernel-server"), "dnf": ("nfs-utils", "nfs-utils")}
_NVIDIA = {
    "debian": ["linux-headers-amd64", "nvidia-kernel-dkms", "nvidia-smi", "libcuda1"],
    "ubuntu": ["nvidia-headless-580-server", "nvidia-utils-580-server"],
}


def inspect_machine(described: Mapping[str, Any], runner: Runner, clock: Clock) -> dict[str, Any]:
    """A fault is returned and not raised: with one on any host, no host is changed."""
    machine = _Machine(Member(**described), runner, Systemd(runner, clock))
    found: dict[str, Any] = {
        "ready": True,
        "steps": {name: {} for name in _STAGES},
        "diffs": {name: [] for name in _STAGES},
    }
    try:
        machine.plan()
    except MusterError as fault:
        return {
            **found,
            "due": True,
            "refusal": str(fault),
            "findings": [str(fault)],
            "steps": {**found["steps"], "refused": True},
        }
    if due := {name: stage for name, stage in machine.stages.items() if stage != Manifest()}:
        steps, diffs = compare(due, runner, clock)
        found = {
            "ready": True,
            "steps": found["steps"] | steps,
            "diffs": found["diffs"] | diffs,
            "manager": Distribution.of_this_host().manager,
        }
    return {
        **found,
        "due": any(found["steps"].values()),
        "warnings": machine.warnings,
        "storage_fault": machine.storage_fault,
    }


class _Machine:
    def __init__(self, member: Member, runner: Runner, systemd: Systemd) -> None:
        self._member, self._runner, self._systemd = member, runner, systemd
        self.stages = {name: Manifest() for name in _STAGES}
        self.warnings: list[str] = []
        self.storage_fault = ""
        self._resolved: dict[str, list[str]] = {}

    def plan(self) -> None:
        member = self._member
        if member.ports and (active := firewall.active_firewall(self._systemd)):
            self.stages["install"].commands.extend(self._openings(active))
        if member.keeps_names:
            self._keep_names()
        if member.keeps_time and _may_set_the_clock():
            self._keep_time()
        mounts_home = bool(member.storage) and not member.is_storage and not home.is_the_sites()
        if mounts_home:
            self._mount_home()
        elif member.is_storage and not home.is_the_sites():
            self._install(_NFS[Distribution.of_this_host().manager][1])
            home.add_export(self.stages["daemons"], self._peers())
        if member.people is not None:
            listed = [Person(**each) for each in member.people]
            stage = self.stages["people"]
            stage.commands.extend(people.account_commands(member.name, listed, member.groups, own_user(member)))
            stage.commands.extend([] if mounts_home else people.home_commands(member.name, listed, own_user(member)))
            self.warnings += people.undeclared_groups(listed, member.groups)
        if member.nvidia_packages is not None and not shutil.which("nvidia-smi", path=SYSTEM_PATH):
            self._install_driver(member.nvidia_packages)

    def _install(self, *packages: str) -> None:
        self.stages["install"].packages.update({name: name for name in packages})

    def _lookups(self) -> dict[str, list[str]]:
        self._resolved = self._resolved or names.resolved(expand(self._member.peer_names))
        return self._resolved

    def _peers(self) -> list[str]:
        found = [each.partition("%")[0] for addresses in self._lookups().values() for each in addresses]
        return [
            each
            for each in (*found, *expand(self._member.peer_addresses), *self._member.networks)
            if not each.startswith(("127.", "::1"))
        ]

    def _openings(self, active: str) -> Iterator[Command]:
        member = self._member
        if unknown := [name for name, found in self._lookups().items() if not found and not member.addresses.get(name)]:
            self.warnings.append(
                f"{member.name} cannot resolve {fold(unknown)}, so {active} may shut that out. Set hostname_address."
            )
        wanted = [
            firewall.Opening(port, source)
            for source in firewall.merged_networks(self._peers())
            for port in member.ports
        ]
        for command, opened in firewall.commands_to_open(active, wanted, self._runner):
            ports, sources = (
                some_of(dict.fromkeys(str(getattr(each, part)) for each in opened)) for part in ("port", "source")
            )
            yield Command(
                command,
                f"{active} {'will block' if '--permanent' in command else 'blocks'} port {ports} from {sources}",
            )

    def _keep_names(self) -> None:
        text = read_text(Path("/etc/hosts")) or ""
        wanted = names.with_names(text, self._member.addresses, self._lookups().get, self._member.name)
        self.stages["install"].files.extend([File("/etc/hosts", wanted)] * (wanted != text))

    def _keep_time(self) -> None:
        """systemd-timesyncd counts as the site's only once someone has given it a server."""
        member, manager = self._member, Distribution.of_this_host().manager
        timesyncd = [Path("/etc/systemd/timesyncd.conf"), *Path("/etc/systemd/timesyncd.conf.d").glob("*.conf")]
        if not _CHRONY_CONF.exists() and (
            shutil.which("chronyd", path=SYSTEM_PATH)
            or any(each.active for each in self._systemd.units(_OTHER_CLOCKS).values())
            or any(re.search(r"(?m)^\s*NTP\s*=\s*\S", read_text(path) or "") for path in timesyncd)
        ):
            return
        lines = [
            f"server {name} iburst prefer" for name in ([member.time_host] if member.time_host else member.time_servers)
        ]
        if not member.time_host:
            # With no server in reach, the cluster still agrees with itself.
            lines += ["local stratum 10", *(f"allow {each}" for each in firewall.merged_networks(self._peers()))]
        self._install("chrony")
        # Before the package, since this file is what tells our chrony from the site's.
        self.stages["install"].files.append(File(str(_CHRONY_CONF), HEADER + "".join(f"{line}\n" for line in lines)))
        changes = read_text(_CHRONY_CONF) != self.stages["install"].files[-1].content
        self.stages["daemons"].services.append(
            Service("chrony" if manager == "apt" else "chronyd", (str(_CHRONY_CONF),), changes)
        )

    def _mount_home(self) -> None:
        member, manager = self._member, Distribution.of_this_host().manager
        selinux = (read_text(Path("/sys/fs/selinux/enforce")) or "").strip() == "1"
        self._install(_NFS[manager][0], *["policycoreutils-python-utils"] * selinux)
        self.stages["daemons"].commands.extend(home.make_way(replace(member, ansible_user=own_user(member)), selinux))
        if selinux and "1" not in (read_text(Path("/sys/fs/selinux/booleans/use_nfs_home_dirs")) or "1"):
            allow = ["setsebool", "-P", "use_nfs_home_dirs", "on"]
            self.stages["daemons"].commands.append(Command(allow, "SELinux keeps sshd from homes on NFS"))
        self.stages["mounts"] = home.mount_stage(member)
        if not mount_of(home.HOME).is_remote:
            self.storage_fault = network.connection_fault(
                member.addresses.get(member.storage) or member.storage, home.NFS_PORT
            )

    def _install_driver(self, packages: Sequence[str]) -> None:
        distribution = Distribution.of_this_host()
        if not (packages := packages or _NVIDIA.get(distribution.name, [])):
            raise MusterError(
                f"The distribution of {self._member.name} has no NVIDIA driver. Name yours in cluster_nvidia_packages."
            )
        self._install(*packages)
        self.warnings.append(f"{self._member.name} gets NVIDIA's driver. Reboot it, and run again to find its GPUs.")


def own_user(member: Member) -> str:
    return os.environ.get("SUDO_USER") or member.ansible_user


def _may_set_the_clock() -> bool:
    """A container may not, and has its host's time."""
    (held,) = re.findall(r"CapBnd:\s*(\w+)", Path("/proc/self/status").read_text(encoding="utf-8"))
    return bool(int(held, 16) >> _CAP_SYS_TIME & 1)

"""What a machine should have before any scheduler: open ports, names, time, /home and users."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.runner import SYSTEM_PATH
from ..._engine.family import Contents, Stage
from ..._engine.machine import Machine
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import Block, File
from ..._engine.resources.selinux import is_enforcing, switched_on
from ..._engine.resources.services import Service
from ..._engine.resources.system import Package
from ..._host import firewall, network
from ..._host.mounts import mount_of
from . import exports, guards, home, names, people
from .admitting import Admission
from .ids import numbered
from .spec import BaseFacts, BaseHost, Ids, Machines, People

# One stage after the other on all hosts, so that /home is served before it is mounted.
INSTALL = Stage("install", "Open ports, and install what the machines need", "the package manager")
DAEMONS = Stage("daemons", "Serve the time and /home, and set the guard rails")
MOUNTS = Stage("mounts", "Mount /home", "the mount")
PEOPLE = Stage("people", "Make the users", "the users to be made")
_CHRONY_CONF = Path("/etc/chrony/conf.d/muster.conf")
_EL_CHRONY_CONF = "/etc/chrony.conf"
_CAP_SYS_TIME = 25
_OTHER_CLOCKS = ("ntp", "ntpd", "ntpsec", "openntpd", "ptp4l")
_NVIDIA = {
    "debian": ["linux-headers-amd64", "nvidia-kernel-dkms", "nvidia-smi", "libcuda1"],
    "ubuntu": ["nvidia-headless-580-server", "nvidia-utils-580-server"],
}


class MachinePlan:
    """All stages are worked out before any is given, so that a fault in the last keeps the first from changing."""

    def __init__(self, cluster: Machines, host: BaseHost, machine: Machine) -> None:
        self._cluster, self._host, self._machine = cluster, host, machine
        self._stages: dict[Stage, list[Resource]] = {stage: [] for stage in (INSTALL, DAEMONS, MOUNTS, PEOPLE)}
        self._storage_fault = ""
        self._admission = Admission(cluster, host, machine)

    def contents(self) -> list[Contents]:
        host = self._host
        self._stages[INSTALL] += self._admission.firewall_commands()
        if host.keeps_names:
            self._keep_names()
        if host.keeps_time and _may_set_the_clock():
            self._keep_time()
        shares_home = bool(host.storage) and not home.is_the_sites()
        if shares_home and host.is_storage:
            self._install(exports.SERVER[self._machine.distribution.manager])
            self._stages[DAEMONS] += home.export(self._admission.members, self._admission.former_members)
        elif shares_home:
            self._mount_home()
        if host.people:
            self._make_people(self._machine.read(host.people, People), with_homes=host.is_storage or not shares_home)
        self._stages[DAEMONS] += guards.resources(host, self._machine, own_user(self._machine))
        gets_driver = host.nvidia_packages is not None and not shutil.which("nvidia-smi", path=SYSTEM_PATH)
        if gets_driver:
            self._install_driver(host.nvidia_packages or [])
        facts = BaseFacts(self._storage_fault, gets_driver)
        return [Contents(stage, resources, facts) for stage, resources in self._stages.items()]

    def _install(self, *packages: str) -> None:
        self._stages[INSTALL] += map(Package, packages)

    def _keep_names(self) -> None:
        text = read_text(Path("/etc/hosts")) or ""
        wanted = names.with_names(text, self._admission.peers.address_of, self._admission.lookups.get, self._host.name)
        if wanted != text:
            self._stages[INSTALL].append(File("/etc/hosts", wanted))

    def _keep_time(self) -> None:
        """Sets chrony up, unless the site keeps the time. systemd-timesyncd counts once it has been given a server."""
        host = self._host
        timesyncd = [Path("/etc/systemd/timesyncd.conf"), *Path("/etc/systemd/timesyncd.conf.d").glob("*.conf")]
        if not _CHRONY_CONF.exists() and (
            shutil.which("chronyd", path=SYSTEM_PATH)
            or any(each.active for each in self._machine.systemd.units(_OTHER_CLOCKS).values())
            or any(re.search(r"(?m)^\s*NTP\s*=\s*\S", read_text(path) or "") for path in timesyncd)
        ):
            return
        lines = [f"server {name} iburst prefer" for name in ([host.time_host] if host.time_host else host.time_servers)]
        if not host.time_host:
            # With no server in reach, the cluster still agrees with itself.
            allowed = firewall.merged_networks(self._admission.members)
            lines += ["local stratum 10", *(f"allow {each}" for each in allowed)]
        # It is written before the package is installed, and is what tells our chrony from the site's.
        conf = File(str(_CHRONY_CONF), HEADER + "".join(f"{line}\n" for line in lines))
        self._stages[INSTALL] += [conf, Package("chrony", replaces=("systemd-timesyncd",))]
        service, reads = "chrony", [conf.path]
        if self._machine.distribution.manager == "dnf":
            # Its chrony reads no folder. The package brings this file, so the line goes in a stage later.
            self._stages[DAEMONS].append(Block(_EL_CHRONY_CONF, "time servers", f"include {conf.path}\n"))
            service, reads = "chronyd", [conf.path, _EL_CHRONY_CONF]
        self._stages[DAEMONS].append(Service(service, tuple(reads), outdated=read_text(_CHRONY_CONF) != conf.content))

    def _mount_home(self) -> None:
        host = self._host
        selinux = is_enforcing()
        self._install(exports.CLIENT[self._machine.distribution.manager])
        self._stages[DAEMONS] += home.make_way(host, own_user(self._machine), selinux)
        if selinux:
            self._install("policycoreutils-python-utils")
        self._stages[DAEMONS] += switched_on("use_nfs_home_dirs", "SELinux keeps sshd from homes on NFS")
        self._stages[MOUNTS] += home.mount(host)
        if not mount_of(home.HOME).is_remote:
            address = self._admission.peers.address_of.get(host.storage) or host.storage
            self._storage_fault = network.connection_fault(address, exports.NFS_PORT)

    def _make_people(self, declared: People, with_homes: bool) -> None:
        name, ansible_user, cluster = self._host.name, own_user(self._machine), self._cluster
        found = self._machine.read(cluster.found_ids, Ids) if cluster.found_ids else Ids()
        declared = numbered(declared, found, name, cluster.id_host)
        self._stages[PEOPLE] += people.account_commands(name, declared.users, declared.groups, ansible_user)
        if with_homes:
            self._stages[PEOPLE] += people.home_commands(name, declared.users, ansible_user)
        self._machine.warnings += people.undeclared_groups(declared.users, declared.groups)

    def _install_driver(self, packages: Sequence[str]) -> None:
        if not (packages := packages or _NVIDIA.get(self._machine.distribution.name, [])):
            raise MusterError(
                f"The distribution of {self._host.name} has no NVIDIA driver. Name yours in cluster_nvidia_packages."
            )
        self._install(*packages)


def own_user(machine: Machine) -> str:
    """The user that Ansible has logged in as."""
    return os.environ.get("SUDO_USER") or machine.login


def _may_set_the_clock() -> bool:
    """A container may not, and has its host's time."""
    (held,) = re.findall(r"CapBnd:\s*(\w+)", Path("/proc/self/status").read_text(encoding="utf-8"))
    return bool(int(held, 16) >> _CAP_SYS_TIME & 1)

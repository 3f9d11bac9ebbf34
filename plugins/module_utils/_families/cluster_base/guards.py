"""Guard rails: limits for each user of a login node, and automatic upgrades that leave the jobs alone."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import File, Unwanted
from ..._engine.resources.services import UNIT_FOLDER
from ..._engine.resources.system import Command, Package
from ..._host.cgroups import find_cgroups
from .spec import BaseHost, LoginLimits

ROOT = Path("/")
LIMITS = ("CPUQuota", "MemoryMax", "TasksMax")
_SCRIPT = "/etc/muster/login-limits"
# Only grows, since each admin may run Ansible under another name.
_EXEMPT_USERS = "/etc/muster/login-limits-exempt"
# This unit starts with a user's first session, before anything of theirs runs. So no limit is below what is in use.
_HOOK = f"{UNIT_FOLDER}/user-runtime-dir@.service.d/muster-limits.conf"
_SET_LIMITS = "run/systemd/system.control/user-*.slice.d"
_SIGNS_OF_A_BUILT_HOST = ("etc/munge/munge.key", "etc/pbs.conf")
_DAEMONS = "slurm|sackd|munge|mariadb|mysql|pbs|gridengine|hpcagent|muster-|nvidia-"
_PACKAGES = (
    *("(lib)?nvidia-", "(lib)?cuda", "linux-(modules|objects|signatures)-nvidia-", "amdgpu", "rocm-"),
    *(".*slurm", "sackd", "(lib)?munge", "mariadb-", "gridengine-", "openpbs-"),
)
_NEEDRESTART = f"{HEADER}$nrconf{{override_rc}}{{qr(^({_DAEMONS}))}} = 0;\n"
_UNATTENDED = (
    f"{HEADER}Unattended-Upgrade::Package-Blacklist {{\n"
    + "".join(f'    "{pattern}";\n' for pattern in _PACKAGES)
    + '};\nUnattended-Upgrade::Automatic-Reboot "false";\n'
)
# By the program that each is for.
_FOR_UPGRADES = {
    "usr/sbin/needrestart": File("/etc/needrestart/conf.d/muster.conf", _NEEDRESTART),
    "usr/bin/unattended-upgrade": File("/etc/apt/apt.conf.d/90muster", _UNATTENDED),
}


def resources(host: BaseHost, machine: Machine, ansible_user: str) -> Iterator[Resource]:
    if host.guards_upgrades is not None:
        for program, file in _FOR_UPGRADES.items():
            if (ROOT / program).exists():
                yield file if host.guards_upgrades else Unwanted(file.path)
    if host.login_limits and _has_limits(host.name, host.login_limits):
        yield from _limit_logins(host.login_limits, machine, ansible_user)
    elif host.login_limits:
        yield from _lift_limits()


def scaled_limits(cpus: int, memory_mb: int) -> dict[str, str]:
    """A quarter of the host, and more of a small one."""
    memory = max(memory_mb // 4, min(4096, memory_mb // 2))
    return dict(zip(LIMITS, (f"{max(cpus * 25, 100)}%", f"{memory}M", "4096")))


def _has_limits(name: str, limits: LoginLimits) -> bool:
    cgroups = find_cgroups(ROOT)
    is_possible = cgroups.version == 2 and "memory" not in cgroups.missing
    if limits.is_wanted and not is_possible:
        raise MusterError(
            f"{name} cannot limit its users, since it has no writable cgroup v2 with the memory controller. "
            "Boot it with that, or drop cluster_login_limits."
        )
    if limits.is_wanted is not None:
        return limits.is_wanted
    is_new = not any((ROOT / sign).exists() for sign in _SIGNS_OF_A_BUILT_HOST)
    return is_possible and (is_new or (ROOT / _HOOK[1:]).exists())


def _limit_logins(limits: LoginLimits, machine: Machine, ansible_user: str) -> Iterator[Resource]:
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    values = {**scaled_limits(os.cpu_count() or 1, memory_mb), **limits.settings}
    groups = " ".join(f"-e {shlex.quote(name)}" for name in ("root", *limits.exempt_groups))
    script = f"""#!/bin/sh
{HEADER}limits={shlex.quote(" ".join(f"{key}={value}" for key, value in values.items()))}
if id -un "$1" | grep -qxFf {_EXEMPT_USERS} || id -Gnz "$1" | grep -qzixF {groups}; then
    limits='CPUQuota= MemoryMax=infinity TasksMax=infinity'
fi
exec systemctl set-property --runtime "user-$1.slice" $limits
"""
    exempt = {"root", ansible_user, *(read_text(ROOT / _EXEMPT_USERS[1:]) or "").splitlines()} - {""}
    yield File(_EXEMPT_USERS, "".join(f"{name}\n" for name in sorted(exempt)))
    yield File(_SCRIPT, script, mode="0755")
    yield File(_HOOK, f"{HEADER}[Service]\nExecStartPost=-{_SCRIPT} %i\n")
    yield Package("libpam-systemd" if machine.distribution.manager == "apt" else "systemd-pam")


def _lift_limits() -> Iterator[Resource]:
    if not (ROOT / _SCRIPT[1:]).exists():
        return
    yield Unwanted(_HOOK)
    files = [str(path) for key in LIMITS for path in ROOT.glob(f"{_SET_LIMITS}/50-{key}.conf")]
    # The script goes last, so that a run which is cut short is finished by the next.
    lift = ["sh", "-c", f'rm -f "$@" && systemctl daemon-reload && rm {_SCRIPT}', "sh", *files]
    yield Command(lift, "Its users still have their limits", Change("lift", "the users' limits"))

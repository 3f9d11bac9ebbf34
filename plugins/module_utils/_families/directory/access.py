"""Who gets in on a host: PAM's rules, and sshd's way to the directory's keys. Local users need no directory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._core.files import read_text
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import Block, File, Unwanted
from ..._engine.resources.system import Command
from ..._host.paths import groups_of_user, ids_of
from .groups import KnownGroups

PAM_FOLDER, SSHD_CONFIG = Path("/etc/pam.d"), Path("/etc/ssh/sshd_config")
_GROUPS, _CHECK = "/etc/muster/login-groups", "/usr/local/sbin/muster-may-log-in"
# One look at the user's own groups. PAM's own modules would fetch each allowed group with all its members.
_CHECK_TEXT = f"""#!/bin/sh
{HEADER}/usr/bin/id -Gnz -- "$PAM_USER" | /usr/bin/tr '\\0' '\\n' | /bin/grep -qixFf {_GROUPS} && exit
echo "You are in no group that may log in on this host."
exit 1
"""
_KEYS = "AuthorizedKeysCommand /usr/bin/sss_ssh_authorizedkeys\nAuthorizedKeysCommandUser nobody\n"


def pam_rules(groups: Sequence[str] | None) -> Iterator[Resource]:
    """First in the stack, where no `sufficient` line ends it early. pam_sss also renews what is known of the user."""
    rules = ["account [success=ok user_unknown=ignore default=die] pam_sss.so"]
    if groups is not None:
        rules.append(f"account requisite pam_exec.so quiet stdout {_CHECK}")
        admitted = set((read_text(Path(_GROUPS)) or "").splitlines())
        yield KnownGroups(tuple(name for name in groups if name not in admitted))
        yield File(_GROUPS, "".join(f"{name}\n" for name in groups))
        yield File(_CHECK, _CHECK_TEXT, mode="0755")
    lines = [f"account [success={len(rules)} default=ignore] pam_localuser.so", *rules]
    for path in filter(Path.exists, (PAM_FOLDER / "sshd", PAM_FOLDER / "login")):
        yield Block(str(path), "who may log in", "".join(f"{line}\n" for line in lines))


def would_shut_out(user: str, groups: Sequence[str] | None) -> bool:
    if groups is None or not user or not ids_of(user):
        return False
    is_local = f"\n{user}:" in f"\n{read_text(Path('/etc/passwd'))}"
    return not is_local and {name.lower() for name in groups_of_user(user)}.isdisjoint(groups)


def ssh_keys(name: str, is_wanted: bool, machine: Machine) -> Iterator[Resource]:
    ours = SSHD_CONFIG.with_name("sshd_config.d") / "muster-directory.conf"
    others = [SSHD_CONFIG, *(path for path in ours.parent.glob("*.conf") if path != ours)]
    taken = [path for path in others if re.search(r"(?im)^\s*AuthorizedKeysCommand\s+(?!none)", read_text(path) or "")]
    if is_wanted and taken:
        machine.warnings.append(
            f"{taken[0]} on {name} has an AuthorizedKeysCommand, which stays. Have it call sss_ssh_authorizedkeys too, "
            "or set directory_ssh_keys: false."
        )
    text = HEADER + _KEYS if is_wanted and not taken else None
    yield File(str(ours), text) if text else Unwanted(str(ours))
    service = "ssh" if machine.distribution.manager == "apt" else "sshd"
    unit = machine.systemd.unit(service)
    is_unread = unit.active and ours.exists() and unit.started < ours.stat().st_mtime <= machine.clock.now()
    if read_text(ours) != text or is_unread:
        # Open sessions outlive this. The test comes first, since a file of the site's may be broken.
        restart = ["sh", "-c", f"mkdir -p /run/sshd && sshd -t && systemctl try-restart {service}"]
        yield Command(restart, "sshd runs on outdated files", Change("restart", "sshd"))

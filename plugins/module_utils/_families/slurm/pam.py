"""pam_slurm_adopt in sshd's PAM stack: users get in only where they have a job, and admins always do."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._engine.resources.files import File
from ..._host.paths import user_with
from .host import SlurmHost
from .render import HEADER

FOLDER = Path("/etc/pam.d")
# Only grows, since each admin may run Ansible under another name.
USERS_FILE = "/etc/muster/pam-ansible-users"
_BEGIN, _END = "# BEGIN muster.hpc\n", "# END muster.hpc\n"
_COPY = "muster-"
_INCLUDE = re.compile(r"^([ \t]*(?:@include|-?session[ \t]+(?:include|substack))[ \t]+)([\w.-]+)", re.MULTILINE | re.I)
_SYSTEMD = re.compile(r"^[ \t]*-?session[ \t][^#\n]*pam_systemd\.so.*$", re.MULTILINE | re.IGNORECASE)
# A line takes its place, since other lines jump over a number of them.
_IN_ITS_PLACE = "session optional pam_permit.so # muster.hpc took out: "
_MODULE_FOLDERS = ("lib*/security", "lib/*/security", "usr/lib*/security", "usr/lib/*/security")


def read_stack(folder: Path = FOLDER) -> dict[str, str]:
    stack = {"sshd": original(read_text(folder / "sshd") or "")}
    unread = ["sshd"]
    while unread:
        for match in _INCLUDE.finditer(stack[unread.pop()]):
            if match[2] not in stack:
                stack[match[2]] = read_text(folder / match[2]) or ""
                unread.append(match[2])
    return stack if stack["sshd"] else {}


def ansible_users(login: str) -> tuple[str, ...]:
    """sudo tells who logged in, where the inventory leaves that to SSH's own settings."""
    names = [*(read_text(Path(USERS_FILE)) or "").splitlines(), login, os.environ.get("SUDO_USER")]
    with suppress(OSError):
        names.append(user_with(int(Path("/proc/self/loginuid").read_text(encoding="ascii"))))
    return tuple(filter(None, names))


def check_possible(member: SlurmHost, stack: Mapping[str, str], root: Path = Path("/")) -> None:
    if not stack:
        raise MusterError(f"{member.name} has no {FOLDER}/sshd. Install OpenSSH's server, or drop slurm_pam_adopt.")
    if not any(any(root.glob(f"{folder}/pam_slurm_adopt.so")) for folder in _MODULE_FOLDERS):
        raise MusterError(
            f"{member.name} has no pam_slurm_adopt.so among its PAM modules, so no user could log in. "
            "Install it, or name its package under pam in slurm_packages."
        )
    enforces = (read_text(root / "sys/fs/selinux/enforce") or "").strip() == "1"
    # A node that has it already may have a module of another name.
    is_new = not is_ours(root / FOLDER.relative_to("/"))
    if enforces and is_new and not any(root.glob("var/lib/selinux/*/active/modules/*/pam_slurm_adopt")):
        raise MusterError(
            f"SELinux on {member.name} would keep sshd from asking Slurm about jobs, so no user could log in. Install "
            "a policy module named pam_slurm_adopt, as Slurm's guide to that shows, or drop slurm_pam_adopt."
        )


def original(text: str) -> str:
    text = re.sub(f"(?s){_BEGIN}.*?{_END}", "", text).replace(_IN_ITS_PLACE, "")
    return _INCLUDE.sub(lambda match: match[1] + match[2].removeprefix(_COPY), text)


def files(member: SlurmHost, stack: Mapping[str, str], ansible_users: Sequence[str]) -> list[File]:
    """sshd's own file comes last, so that all it names is there. `stack` is empty where it is none of our business."""
    if not stack or not member.guards_ssh:
        return [File(f"{FOLDER}/sshd", text) for name, text in stack.items() if name == "sshd"]
    # pam_systemd would move the session out of the job's cgroup. Other services keep it, so sshd gets copies.
    with_systemd = {name for name in stack if _reaches_systemd(name, stack, set())}
    copied = sorted(with_systemd - {"sshd"})

    def without_systemd(text: str) -> str:
        text = _SYSTEMD.sub(lambda match: _IN_ITS_PLACE + match[0], text)
        return _INCLUDE.sub(lambda match: match[1] + (_COPY if match[2] in with_systemd else "") + match[2], text)

    return [
        File(USERS_FILE, "".join(f"{user}\n" for user in sorted(set(ansible_users)))),
        *(File(f"{FOLDER}/{_COPY}{name}", HEADER + without_systemd(stack[name])) for name in copied),
        File(f"{FOLDER}/sshd", _block(member) + without_systemd(stack["sshd"])),
    ]


def _reaches_systemd(name: str, stack: Mapping[str, str], seen: set[str]) -> bool:
    included = {match[2] for match in _INCLUDE.finditer(stack[name])} - seen
    return bool(_SYSTEMD.search(stack[name])) or any(_reaches_systemd(n, stack, {*seen, name}) for n in included)


def _block(member: SlurmHost) -> str:
    """First in the stack, where no `sufficient` line of a directory service can end it early."""
    exempt = [
        "pam_succeed_if.so quiet uid eq 0",
        f"pam_listfile.so quiet item=user sense=allow onerr=fail file={USERS_FILE}",
        *(f"pam_succeed_if.so quiet user ingroup [{group}]" for group in member.pam_admins or []),
    ]
    lines = [f"account [success={len(exempt) - at} default=ignore] {test}" for at, test in enumerate(exempt)]
    lines.append(f"account required pam_slurm_adopt.so nodename={member.node_name}")
    return _BEGIN + "".join(f"{line}\n" for line in lines) + _END


def is_ours(folder: Path = FOLDER) -> bool:
    return _BEGIN in (read_text(folder / "sshd") or "")

"""A shared /home over NFS 4."""

from __future__ import annotations

import pwd
import re
from collections.abc import Iterable
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.files import read_text
from ..._engine.joining.hosts import HEADER, unit
from ..._engine.manifest import UNIT_FOLDER, Command, File, Manifest, Service
from ..._host.firewall import merged_networks
from ..._host.mounts import mount_of
from .member import Member

NFS_PORT = 2049
HOME, LOCAL_HOMES = Path("/home"), Path("/var/local/home")
_EXPORTS, _SERVICE = Path("/etc/exports.d/muster.exports"), "muster-home"
_IS_MOUNTED = f"/usr/bin/findmnt --noheadings --types=nfs,nfs4 --mountpoint {HOME}"


def is_the_sites() -> bool:
    """Whether something other than our service brings /home from another host."""
    if Path(UNIT_FOLDER, f"{_SERVICE}.service").exists():
        return False
    listed = re.search(r"(?m)^\s*[^#\s]*[:@]\S*\s+/home/?\s", read_text(Path("/etc/fstab")) or "")
    return bool(listed) or mount_of(HOME).is_remote


def add_export(stage: Manifest, peers: Iterable[str]) -> None:
    """A host that has left the inventory may have jobs, so it stays in the list."""
    others = [Path("/etc/exports"), *(path for path in _EXPORTS.parent.glob("*.exports") if path != _EXPORTS)]
    if any(re.search(r'(?m)^\s*"?/home/?"?\s', read_text(path) or "") for path in others):
        return
    present = read_text(_EXPORTS) or ""
    networks = merged_networks([*peers, *re.findall(r"(?m)^/home (\S+)\(", present)])
    text = HEADER + "".join(f"{HOME} {each}(rw,sync,root_squash,no_subtree_check)\n" for each in networks)
    stage.files.append(File(str(_EXPORTS), text))
    stage.services.append(Service("nfs-server", port=NFS_PORT))
    table = read_text(Path("/var/lib/nfs/etab")) or ""
    if text != present or not all(f"{HOME}\t{each}(" in table for each in networks):
        stage.commands.append(Command(["exportfs", "-ra"], f"{HOME} is not exported to every host"))


def make_way(member: Member, selinux: bool) -> list[Command]:
    """Ansible's own user keeps a local home, so it gets in while the server is down. Nothing else may be hidden."""
    if mount_of(HOME).is_remote:
        return []
    user, commands = member.ansible_user, []
    own = Path(pwd.getpwnam(user).pw_dir) if user else HOME / ".."
    old, new = own if own.parent == HOME else HOME / user, LOCAL_HOMES / user
    if hidden := sorted(path.name for path in HOME.iterdir() if path.name != "lost+found" and path != old):
        raise MusterError(
            f"{HOME} on {member.name} holds {some_of(hidden)}, which the mount would hide. "
            f"Move that to {HOME} on {member.storage} or elsewhere, or set cluster_home: false."
        )
    why = f"The home of {user} is in the way of the mount"
    if own.parent == HOME:
        relabel = [
            "sh",
            "-c",
            " || ".join(f"semanage fcontext {verb} --equal {HOME} {LOCAL_HOMES}" for verb in ("--add", "--modify")),
        ]
        # In this order the user can always log in. Only with a prefix does usermod change one who is logged in.
        steps = [
            ["install", "-d", "-m", "755", str(LOCAL_HOMES)],
            *[relabel] * selinux,
            ["cp", "-aT", str(own), str(new)],
        ]
        commands += [Command(each, why) for each in (*steps, ["usermod", "--prefix=/.", f"--home={new}", user])]
        commands += [Command(["restorecon", "/etc/passwd", "/etc/shadow"], why)] * selinux
    if user and old.exists():
        commands.append(Command(["mv", "--backup=numbered", "-T", str(old), f"{new}.before-muster"], why))
    return commands


def mount_stage(member: Member) -> Manifest:
    """A service and no line of fstab, since it must try again until the server has booted too. It never unmounts."""
    mount = f"ExecStart=/bin/sh -c '{_IS_MOUNTED} || mount -t nfs4 -o hard,retry=0 {member.storage}:{HOME} {HOME}'"
    service = [
        "Type=oneshot",
        "RemainAfterExit=yes",
        mount,
        "TimeoutStartSec=120",
        "Restart=on-failure",
        "RestartSec=5",
    ]
    files = [
        unit(_SERVICE, f"Mounts {HOME}", "network-online.target", service),
        File(f"{UNIT_FOLDER}/slurmd.service.d/{_SERVICE}.conf", f"{HEADER}[Service]\nExecStartPre={_IS_MOUNTED}\n"),
    ]
    return Manifest(files=files, services=[Service(_SERVICE, outdated=not mount_of(HOME).is_remote)])

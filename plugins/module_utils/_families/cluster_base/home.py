"""A shared /home over NFS 4."""

from __future__ import annotations

import pwd
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.files import read_text
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import File
from ..._engine.resources.services import UNIT_FOLDER, Mount, Service
from ..._engine.resources.system import Command
from ..._host.mounts import mount_of
from . import exports
from .spec import BaseHost

HOME, LOCAL_HOMES = Path("/home"), Path("/var/local/home")
_EXPORTS, _SERVICE = Path("/etc/exports.d/muster.exports"), "muster-home"


def is_the_sites() -> bool:
    """Whether something other than our service brings /home from another host."""
    if has_our_mount():
        return False
    listed = re.search(r"(?m)^\s*[^#\s]*[:@]\S*\s+/home/?\s", read_text(Path("/etc/fstab")) or "")
    return bool(listed) or mount_of(HOME).is_remote


def is_exported() -> bool:
    return _EXPORTS.exists()


def has_our_mount() -> bool:
    return Path(UNIT_FOLDER, f"{_SERVICE}.service").exists()


def export(peers: Iterable[str], removed: Iterable[str]) -> Iterator[Resource]:
    return exports.export(_EXPORTS, [str(HOME)], peers, removed)


def make_way(host: BaseHost, user: str, selinux: bool) -> list[Command]:
    """Empties /home for the mount. Ansible's own user keeps a local home, so it gets in while the server is down."""
    if mount_of(HOME).is_remote:
        return []
    own = Path(pwd.getpwnam(user).pw_dir) if user else HOME / ".."
    old, new = own if own.parent == HOME else HOME / user, LOCAL_HOMES / user
    if hidden := sorted(path.name for path in HOME.iterdir() if path.name != "lost+found" and path != old):
        raise MusterError(
            f"{HOME} on {host.name} holds {some_of(hidden)}, which the mount would hide. "
            f"Move that to {HOME} on {host.storage} or elsewhere, or set cluster_home: false."
        )
    commands = list(_home_move(user, own, new, selinux)) if own.parent == HOME else []
    if user and old.exists():
        commands.append(["mv", "--backup=numbered", "-T", str(old), f"{new}.before-muster"])
    why, change = f"The home of {user} is in the way of the mount", Change("move", f"the home of {user} to {new}")
    return [Command(each, why, change) for each in commands]


def _home_move(user: str, old: Path, new: Path, selinux: bool) -> Iterator[list[str]]:
    """In this order the user can always log in."""
    yield ["install", "-d", "-m", "755", str(LOCAL_HOMES)]
    if selinux:
        tries = (f"semanage fcontext {verb} --equal {HOME} {LOCAL_HOMES}" for verb in ("--add", "--modify"))
        yield ["sh", "-c", " || ".join(tries)]
    yield ["cp", "-aT", str(old), str(new)]
    # Only with a prefix does usermod change a user who is logged in.
    yield ["usermod", "--prefix=/.", f"--home={new}", user]
    if selinux:
        yield ["restorecon", "/etc/passwd", "/etc/shadow"]


def mount(host: BaseHost) -> list[Resource]:
    shared = Mount(_SERVICE, f"{host.storage}:{HOME}", str(HOME))
    slurmd_waits = f"{HEADER}[Service]\nExecStartPre={shared.test}\n"
    return [shared, File(f"{UNIT_FOLDER}/slurmd.service.d/{_SERVICE}.conf", slurmd_waits)]


def unmount() -> Iterator[Resource]:
    yield Service(_SERVICE, running=False)
    if mount_of(HOME).is_remote:
        # Lazily, since a shell that someone left open there would keep it busy for good.
        yield Command(["umount", "--lazy", str(HOME)], f"{HOME} is still mounted", Change("unmount", str(HOME)))

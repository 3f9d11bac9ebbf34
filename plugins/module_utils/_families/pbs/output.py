"""The folders that a MoM can copy a job's output into. For any other it tries scp, which needs the user's keys."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ..._core.files import read_text
from ..._host import mounts
from ..._host.mounts import Mount
from ..cluster_base import home

FSTAB, EXPORTED = Path("/etc/fstab"), Path("/var/lib/nfs/etab")
# A host without a disk mounts these over the network too, and each host has its own.
_OWN_TREES = ("/proc", "/sys", "/run", "/dev", "/boot", "/efi", "/etc", "/tmp", "/var/tmp", "/var/spool", "/var/log")
_OWN_FOLDERS = ("/", "/var", "/var/lib")
# Most of FUSE is local, or one user's.
_SHARED_FUSE = (
    "fuse.glusterfs",
    "fuse.ceph",
    "fuse.ceph-fuse",
    "fuse.juicefs",
    "fuse.mfs",
    "fuse.quobyte",
    "fuse.daos",
)


def is_plain(folder: str) -> bool:
    """Whether $usecp can name it. That has no quoting."""
    return bool(re.fullmatch(r"/[^\s:#\\]*", folder)) and folder.isprintable()


def usecp_line(folder: str) -> str:
    """The slash keeps /home from matching /homework."""
    prefix = folder.rstrip("/") + "/"
    return f"$usecp *:{prefix} {prefix}"


def volumes() -> dict[str, str]:
    """By folder, what its local mount is. Containers that share a volume find the same."""
    boot = (read_text(Path("/proc/sys/kernel/random/boot_id")) or "").strip()
    local = (each for each in _visible() if not each.is_remote and each.kind != "tmpfs")
    return {each.target: f"{boot} {each.device} {each.root}" for each in local if _may_be_shared(each.target)}


def shared_folders(head_volumes: Mapping[str, str] | None, config: str) -> list[str]:
    """The topmost folders that this host shares with others.

    While the head's volumes are not known, those stay that the MoM's `config` has.
    """
    found = [each.target for each in _visible() if _is_network(each.kind, each.source) and not each.read_only]
    found += _in_fstab()
    found += re.findall(r"(?m)^/\S*", read_text(EXPORTED) or "")
    # At a VM's boot the mount may be still to come.
    found += [str(home.HOME)] if home.has_our_mount() else []
    for folder, volume in volumes().items():
        if usecp_line(folder) in config.splitlines() if head_volumes is None else head_volumes.get(folder) == volume:
            found.append(folder)
    found = [each for each in found if _may_be_shared(each)]
    # Looking at a mount could hang, so only a /home that is none is asked whether it is a link.
    with suppress(OSError):
        if not _holds(found, str(home.HOME)) and _holds(found, str(home.HOME.parent / home.HOME.readlink())):
            found.append(str(home.HOME))
    return sorted({each for each in found if not _holds(set(found) - {each}, each)})


def delivers_home(config: str) -> bool:
    """Whether some line of the MoM's configuration covers /home, or a part of it."""
    prefixes = re.findall(r"(?m)^\s*\$usecp\s+[^\s:]+:(/\S*)", config)
    return any(f"{home.HOME}/".startswith(each) or each.startswith(f"{home.HOME}/") for each in prefixes)


def _visible() -> Iterable[Mount]:
    return {each.target: each for each in mounts.all_mounts()}.values()


def _in_fstab() -> list[str]:
    """A folder that is mounted on demand, or whose server is down, is shared all the same."""
    rows = (line.split() for line in (read_text(FSTAB) or "").splitlines() if not line.lstrip().startswith("#"))
    return [
        str(PurePosixPath(target))
        for source, target, kind, options in (row[:4] for row in rows if len(row) >= 4)
        if _is_network(kind, source) and not _is_off(options.split(","))
    ]


def _is_off(options: list[str]) -> bool:
    return "ro" in options or ("noauto" in options and "x-systemd.automount" not in options)


def _is_network(kind: str, source: str) -> bool:
    if kind.startswith("fuse"):
        return kind in _SHARED_FUSE
    # systemd also mounts local disks on demand.
    return (mounts.is_remote_kind(kind) or kind == "glusterfs") and not source.startswith("systemd-")


def _may_be_shared(folder: str) -> bool:
    return is_plain(folder) and folder not in _OWN_FOLDERS and not _holds(_OWN_TREES, folder)


def _holds(folders: Iterable[str], path: str) -> bool:
    return any(map(PurePosixPath(path).is_relative_to, folders))

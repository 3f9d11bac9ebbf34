"""Folders that this host serves to the cluster over NFS 4."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..._core.files import read_text
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import File
from ..._engine.resources.services import Service
from ..._engine.resources.system import Command
from ..._host.firewall import merged_networks, without

NFS_PORT = 2049
# By package manager.
CLIENT = {"apt": "nfs-common", "dnf": "nfs-utils"}
SERVER = {"apt": "nfs-kernel-server", "dnf": "nfs-utils"}
_LINE = re.compile(r"(?m)^(/\S+) (\S+)\(")


def exported_by(file: Path) -> list[str]:
    return sorted({folder for folder, network in _LINE.findall(read_text(file) or "")})


def export(file: Path, folders: Iterable[str], peers: Iterable[str], removed: Iterable[str]) -> Iterator[Resource]:
    """A host that has only left the inventory may have jobs, so it stays in the list. The site's own exports stay."""
    others = [Path("/etc/exports"), *(path for path in file.parent.glob("*.exports") if path != file)]
    sites = "\n".join(read_text(path) or "" for path in others)
    ours = [folder for folder in folders if not re.search(rf'(?m)^\s*"?{re.escape(folder)}/?"?\s', sites)]
    present = read_text(file) or ""
    if not (ours or exported_by(file)):
        return
    staying = without(merged_networks(network for folder, network in _LINE.findall(present)), removed)
    networks = merged_networks([*peers, *map(str, staying)])
    pairs = [(folder, network) for folder in ours for network in networks]
    text = HEADER + "".join(f"{folder} {network}(rw,sync,root_squash,no_subtree_check)\n" for folder, network in pairs)
    yield File(str(file), text)
    yield Service("nfs-server", port=NFS_PORT)
    table = read_text(Path("/var/lib/nfs/etab")) or ""
    if text != present or not all(f"{folder}\t{network}(" in table for folder, network in pairs):
        listed = ", ".join(ours) or "nothing more"
        yield Command(["exportfs", "-ra"], f"{listed} is not exported to every host", Change("export", listed))

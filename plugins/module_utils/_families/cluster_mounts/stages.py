"""One host's mounts, and what the storage host serves, in the order in which they are applied."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.runner import SYSTEM_PATH
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.resources.base import Resource
from ..._engine.resources.system import Package
from ..._host.mounts import KERNEL_TYPES, is_mounted
from ..cluster_base import exports
from . import serving
from .mounting import Mounting
from .spec import DeclaredMount, MountFacts, MountsHost, Project, Served

INSTALL = install_stage("Install what the site's storage needs")
SERVE = Stage("serve", "Serve the storage host's folders, and set their quotas")
MOUNT = Stage("mount", "Mount the site's storage", "the mounts")
UNEXPORT = Stage("unexport", "Stop serving what nobody mounts any more")


def mount_stages(host: MountsHost, machine: Machine) -> Iterator[Contents]:
    mounting, served = Mounting(host, machine), host.served or Served()
    projects = machine.read(served.projects, list[Project]) if served.projects else []
    manager, packages = machine.distribution.manager, []
    for mount in mounting.wanted:
        if mount.kind.startswith("nfs"):
            packages.append(exports.CLIENT[manager])
        elif not (is_mounted(mount.target) or machine.dry_run):
            _check_client(host.name, mount, machine)
    packages += [exports.SERVER[manager]] if served.exports else []
    packages += ["quota"] if served.home_quota_kb is not None else []
    # Its chattr puts a folder into a project, on XFS too.
    packages += ["quota", "e2fsprogs"] if any(each.quota_kb for each in projects) else []
    facts = MountFacts([*mounting.dropped, *mounting.changed])
    yield Contents(INSTALL, list(map(Package, dict.fromkeys(packages))), facts)
    serve: list[Resource] = [*serving.project_folders(host.name, projects, machine), *roster(host, machine)]
    serve += serving.project_quotas(projects, machine)
    serve += serving.home_quotas(served.home_quota_kb, machine) if served.home_quota_kb is not None else []
    yield Contents(SERVE, serve)
    yield Contents(MOUNT, mounting.resources())
    has_surplus = served.exports is not None and set(exports.exported_by(serving.EXPORTS)) - set(served.exports)
    yield Contents(UNEXPORT, serving.exporting(host.name, served, served.exports or [], machine) if has_surplus else [])


def roster(host: MountsHost, machine: Machine) -> list[Resource]:
    """The exports, with those that are no longer declared: a node may still have one mounted for its jobs."""
    if not host.served:
        return []
    folders = sorted({*(host.served.exports or ()), *exports.exported_by(serving.EXPORTS)})
    return serving.exporting(host.name, host.served, folders, machine)


def _check_client(name: str, mount: DeclaredMount, machine: Machine) -> None:
    is_known = mount.kind in ("none", *(read_text(KERNEL_TYPES) or "").split())
    if is_known or shutil.which(f"mount.{mount.kind.partition('.')[0]}", path=SYSTEM_PATH):
        return
    if not shutil.which("modinfo", path=SYSTEM_PATH) or machine.runner.run(["modinfo", f"fs-{mount.kind}"]).status:
        raise MusterError(
            f"{name} has no client for {mount.kind}, the type of {mount.target}. "
            "Install it, as with cluster_packages, or correct cluster_mounts."
        )

"""From the inventory to each host's mounts, and to the storage host's exports, projects and quotas."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Any

from ..._core import typed
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.family import Spec
from ..._engine.inventory import FamilyVariables, Inventory, checked
from ..._engine.schedulers import heads_of, schedulers_of
from ..._host.names import check_group_name, check_path
from ..cluster_base.describe import mounts_home
from ..hostname.reaching import reachable_name
from .spec import DeclaredMount, MountsHost, Project, Served, Storage

_FAMILY = _MOUNTS = "cluster_mounts"
_TEXT, _TEXTS = {"type": "str"}, {"type": "list", "elements": "str"}
_MOUNT = {"source": _TEXT, "type": _TEXT, "options": _TEXTS, "groups": _TEXTS, "export": {"type": "bool"}}
_PROJECT = {"group": _TEXT, "quota": _TEXT}
# These go into a unit file and a shell's command as they are.
_WORD = re.compile(r"[\w/\[][\w@:/.,=+\[\]-]*", re.ASCII)
_SECRET_OPTION = re.compile(r"(?i)(?:\A|,)(secret|pass\w*)=")
_SYSTEM_FOLDERS = ("/", "/etc", "/usr", "/var", "/run", "/dev", "/proc", "/sys", "/boot", "/root")
_NOT_IN_THE_CLUSTER = "autoscale_image"


@dataclass(frozen=True)
class _Entry:
    mount: DeclaredMount
    groups: list[str]
    is_exported: bool


def storage_host(inventory: Inventory) -> str:
    heads = (name for name in heads_of(inventory).values() if inventory.is_in(name, "cluster_base"))
    return next(iter([*inventory.group("cluster_storage"), *heads]), "")


def exports_of(inventory: Inventory) -> list[str]:
    if not (storage := storage_host(inventory)):
        return []
    entries = inventory.derived(_entries, inventory.variables(_FAMILY, storage), _MOUNTS)
    return [each.mount.target for each in entries or () if each.is_exported]


def describe_mounts(inventory: Inventory) -> Spec[Storage, MountsHost]:
    storage, hosts = storage_host(inventory), {}
    schedulers = [each for each in schedulers_of(inventory) if inventory.group(each.compute_group)]
    for host in inventory.checked(_FAMILY, (name for name in inventory.members if name in inventory.in_run)):
        for variable in ("cluster_projects", "cluster_home_quota"):
            if host[variable] and not storage:
                raise _lacks_storage(host.where(variable))
        services = [
            each.node_service or "hpcagent" for each in schedulers if inventory.is_in(host.name, each.compute_group)
        ]
        mounts, served = mounts_of(inventory, host.name), _served(inventory, host) if host.name == storage else None
        if mounts is not None or served:
            is_image = inventory.is_in(host.name, _NOT_IN_THE_CLUSTER)
            hosts[host.name] = MountsHost(host.name, mounts, services, is_image, served)
    is_whole = all(name in inventory.in_run for name in inventory.members)
    return Spec(Storage(is_whole and not inventory.group(_NOT_IN_THE_CLUSTER)), hosts)


def mounts_of(inventory: Inventory, name: str) -> list[DeclaredMount] | None:
    host = inventory.variables(_FAMILY, name)
    entries = inventory.derived(_entries, host, _MOUNTS)
    if entries is None:
        return None
    mounts = []
    for entry in entries:
        mount, where = entry.mount, f"{host.where(_MOUNTS)}: {entry.mount.target}"
        inventory.check_groups(entry.groups, where)
        if entry.groups and not inventory.is_in(name, *entry.groups):
            continue
        if mount.target == "/home" and mount.source and mounts_home(inventory, name):
            raise MusterError(f"{where} is also shared by the group cluster_base. Set cluster_home: false.")
        if entry.is_exported:
            mounts += _from_storage(inventory, name, mount, where)
        else:
            mounts.append(mount)
    return mounts


def _from_storage(inventory: Inventory, name: str, mount: DeclaredMount, where: str) -> list[DeclaredMount]:
    if not (storage := storage_host(inventory)):
        raise _lacks_storage(where)
    if mount.target not in exports_of(inventory):
        raise MusterError(f"{where} has export, and that of {storage} does not. Set it once, in group_vars/all.")
    server = inventory.variables_of(storage)
    source = f"{server.get('slurm_address') or reachable_name(server)}:{mount.target}"
    return [] if name == storage else [DeclaredMount(mount.target, source, "nfs4", mount.options)]


def _lacks_storage(where: str) -> MusterError:
    return MusterError(f"{where} needs a storage host. Put one in cluster_storage, or the head in cluster_base.")


def _entries(host: FamilyVariables) -> list[_Entry] | None:
    if host[_MOUNTS] is None:
        return None
    entries: dict[str, _Entry] = {}
    for path, given in host[_MOUNTS].items():
        target = _folder(str(path), f"A mount point in {host.where(_MOUNTS)}")
        where = f"{host.where(_MOUNTS)}: {path}"
        if target in entries:
            raise MusterError(f"{where} is there twice. Keep one.")
        given = {"source": given} if isinstance(given, str) else given
        entries[target] = _entry(target, checked(given or {}, {"type": "dict", "options": _MOUNT}, where), where)
    return [entries[target] for target in sorted(entries)]


def _entry(target: str, given: dict[str, Any], where: str) -> _Entry:
    source, kind, options = (
        given.get("source", ""),
        given.get("type", "nfs").lower(),
        ",".join(given.get("options", [])),
    )
    if secret := _SECRET_OPTION.search(options):
        raise MusterError(
            f"{where} has the option {secret[1]}, which every user could read. Name a file, as with secretfile."
        )
    for key, word in (("source", source), ("type", kind), ("options", options)):
        if word and not _WORD.fullmatch(word):
            raise MusterError(f"{where} has the {key} {word!r}. Use letters, digits and @ : / . , = + - [ ] only.")
    if given.get("export") and (source or "type" in given):
        raise MusterError(f"{where} has export, so it comes from the storage host by NFS. Drop its source and type.")
    if source and kind.startswith("nfs") and ":/" not in source:
        raise MusterError(f"{where} has the source {source}. Write server:/folder, or give its type.")
    if not (source or given.get("export")) and options:
        raise MusterError(f"{where} has options and no source. Give the source, or drop them to mount it yourself.")
    return _Entry(DeclaredMount(target, source, kind, options), given.get("groups", []), bool(given.get("export")))


def _folder(path: str, where: str) -> str:
    check_path(path, where)
    folder = PurePosixPath(path)
    if ".." in folder.parts or "%" in path or str(folder) in _SYSTEM_FOLDERS:
        raise MusterError(f"{where} is {path}. Give a folder that is not the system's, with no .. or %.")
    return str(folder)


def _served(inventory: Inventory, host: FamilyVariables) -> Served:
    top, projects = _folder(host["cluster_projects_folder"], host.where("cluster_projects_folder")), []
    for name, given in (host["cluster_projects"] or {}).items():
        where = f"{host.where('cluster_projects')}: {name}"
        if not re.fullmatch(r"\w[\w.-]*", str(name), re.ASCII):
            raise MusterError(f"{where} is no name for a folder. Use letters, digits and _ . -")
        own = checked(given or {}, {"type": "dict", "options": _PROJECT}, where)
        check_group_name(own.get("group", name), f"{where}: group")
        quota = _kilobytes(own.get("quota", "0"), f"{where}: quota")
        projects.append(Project(f"{top}/{name}", own.get("group", name), quota))
    exports, quota_text = exports_of(inventory), host["cluster_home_quota"]
    if projects and not any(PurePosixPath(top).is_relative_to(each) for each in ("/home", *exports)):
        raise MusterError(
            f"{host.where('cluster_projects_folder')} is {top}, which no other host would see. "
            f"Add {top}: {{export: true}} to cluster_mounts."
        )
    return Served(
        None if host[_MOUNTS] is None else exports,
        inventory.attach(sorted(projects, key=lambda each: each.folder)) if projects else None,
        None if typed.is_blank(quota_text) else _kilobytes(quota_text, host.where("cluster_home_quota")),
    )


def _kilobytes(size: str, where: str) -> int:
    amount = typed.as_amount(size)
    # A bare number may be meant in any unit.
    if not isinstance(amount, int) or (amount and amount == typed.as_number(size)):
        raise MusterError(f"{where} is {size!r}. Give a size with its unit, such as 500G.")
    return amount >> 10

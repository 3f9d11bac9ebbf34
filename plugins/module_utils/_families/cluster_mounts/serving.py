"""The storage host's part: exports, project folders and quotas."""

from __future__ import annotations

import os
import re
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.files import make_folder
from ..._core.records import dataclass
from ..._core.runner import SYSTEM_PATH
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import Comparison, Difference, Resource, Turn
from ..._engine.resources.files import File, Folder
from ..._engine.resources.system import Command
from ..._host import paths, quotas
from ..._host.quotas import PROJECT, USER, Quota
from ..cluster_base import exports
from ..cluster_base.admitting import Admission
from ..cluster_base.spec import BaseHost
from .spec import Project, Served

EXPORTS, HOMES = Path("/etc/exports.d/muster-folders.exports"), Path("/home")
_FIRST_UID, _PROJECT_MODE = 1000, 0o2770
_JOIN_PROJECT = 'find "$1" -xdev -type d -exec chattr +P -p "$2" {} + -o -type f -exec chattr -p "$2" {} +'


@dataclass(frozen=True)
class ProjectFolder(Resource):
    """What is made in it belongs to the group. Its mode is set once, and then is the site's."""

    path: str
    group: str
    gid: int
    turn = Turn.FOLDERS

    def compare(self, seen: Comparison) -> Difference | None:
        if Path(self.path).is_symlink():
            raise MusterError(f"{self.path} is a link. Remove it, or give the project another name.")
        if Path(self.path).is_dir() and Path(self.path).stat().st_gid == self.gid:
            return None
        return Difference(self, Change("make the project folder", self.path), f"{self.path} is not {self.group}'s")

    def apply(self, seen: Comparison) -> None:
        folder = Path(self.path)
        make_folder(folder, 0o700)
        folder.chmod(_PROJECT_MODE)
        os.chown(folder, -1, self.gid)


def exporting(name: str, served: Served, folders: Sequence[str], machine: Machine) -> list[Resource]:
    if not (served.machines and (folders or EXPORTS.exists())):
        return []
    admission = Admission(served.machines, BaseHost(name), machine)
    return [
        *(Folder(each, only_if_missing=True) for each in folders),
        *exports.export(EXPORTS, folders, admission.members, admission.former_members),
    ]


def project_folders(name: str, projects: Sequence[Project], machine: Machine) -> Iterator[Resource]:
    for project in projects:
        gid = paths.gid_of(project.group)
        lack = f"{name} knows no group {project.group}, whose folder {project.folder} is to be"
        if gid is not None:
            yield ProjectFolder(project.folder, project.group, gid)
        elif machine.dry_run or Path(project.folder).is_dir():
            machine.warnings.append(f"{lack}. Is the directory still to be set up, or down?")
        else:
            raise MusterError(f"{lack}. Add it to the directory or to cluster_groups, or correct cluster_projects.")


def project_quotas(projects: Sequence[Project], machine: Machine) -> Iterator[Resource]:
    has_any = any(each.quota_kb for each in projects)
    if not projects or not (has_any or shutil.which("repquota", path=SYSTEM_PATH)):
        return
    top = Path(projects[0].folder).parent
    try:
        found = quotas.read_quotas(machine.runner, PROJECT, top)
    except MusterError:
        if has_any:
            raise
        return
    limited = [each.folder for each in projects if each.quota_kb]
    shown = machine.runner.run(["lsattr", "-pd", *limited]).stdout if limited else ""
    ids = {folder: int(number) for number, folder in re.findall(r"(?m)^ *([0-9]+) \S+ (/.*)$", shown)}
    for folder in (each for each in limited if ids.get(each) != _project_id(each)):
        joining = ["sh", "-c", _JOIN_PROJECT, "sh", folder, str(_project_id(folder))]
        yield Command(joining, f"{folder} is not counted for its quota", Change("count the files of", folder))
    wanted = {_project_id(each.folder): (each.folder, each.quota_kb) for each in projects}
    yield from _setting(PROJECT, top, wanted, found, machine)


def home_quotas(limit_kb: int, machine: Machine) -> Iterator[Resource]:
    earlier, found = quotas.home_quota(), quotas.read_quotas(machine.runner, USER, HOMES)
    owners = {path.lstat().st_uid: path.name for path in HOMES.iterdir()}
    wanted = {
        uid: (name, limit_kb)
        for uid, name in owners.items()
        if uid >= _FIRST_UID and found.get(uid, Quota()).limit in (0, earlier)
    }
    yield from _setting(USER, HOMES, wanted, found, machine)
    yield _Last(File(str(quotas.HOME_QUOTA), f"{limit_kb}\n"))


@dataclass(frozen=True)
class _Last(Resource):
    """A file that is written once the commands have run, since it says what they have set."""

    file: File

    def compare(self, seen: Comparison) -> Difference | None:
        return self.file.compare(seen)


def _project_id(folder: str) -> int:
    return zlib.crc32(folder.encode()) % 2**30 + 2**30


def _setting(
    kind: str, folder: Path, wanted: Mapping[int, tuple[str, int]], found: Mapping[int, Quota], machine: Machine
) -> Iterator[Command]:
    """`wanted` has the name and the limit of each id. A limit below what is in use would fail running jobs."""
    due = {number: own for number, own in wanted.items() if found.get(number, Quota()).limit != own[1]}
    full = [number for number, (name, limit) in due.items() if 0 < limit <= found.get(number, Quota()).used]
    if full:
        machine.warnings.append(
            f"{some_of(due[number][0] for number in full)} holds more than its quota, and keeps the limit that it had. "
            "Free space there, or raise the quota."
        )
    if limits := {number: limit for number, (name, limit) in due.items() if number not in full}:
        names = some_of(due[number][0] for number in limits)
        command, lines = quotas.setting(kind, folder, limits)
        yield Command(command, f"The quota of {names} is not as declared", Change("set the quota of", names), lines)

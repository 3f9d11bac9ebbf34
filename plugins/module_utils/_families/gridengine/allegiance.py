"""Which Grid Engine cell a host is in now. This only looks."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.runner import Runner
from ..._drivers.gridengine.client import DEBIAN_ROOT, GridEngine
from ..._engine.allegiance import Allegiance
from ..._engine.joining.hosts import is_same_host, is_this_host
from ..._engine.resources.services import UNIT_FOLDER
from ..._host import processes
from ..._host.names import short
from ..._host.network import short_hostname
from .spec import GridEngineHost

_DEBIAN_EXECD_SPOOL = Path("/var/spool/gridengine/execd")


def gridengine_allegiance(member: GridEngineHost, runner: Runner) -> Allegiance:
    cell = Path(member.own.root or DEBIAN_ROOT, member.own.cell)
    jobs = running_jobs()
    master = (read_text(cell / "common/act_qmaster") or "").strip()
    is_master = bool(master) and is_this_host(master)
    lacks = _lacks(member, cell, is_master, runner) if member.is_head or is_master else ""
    admitted = bool(jobs) or _was_admitted(cell)
    masters = [master, *(read_text(cell / "common/shadow_masters") or "").split()]
    ours = any(is_same_host(name, member.head_name) for name in masters if name)
    if ours or master.lower() in ("", "none"):
        other = ""
    elif is_master:
        other = "" if member.is_head or lacks else f"the Grid Engine master {master}"
    else:
        # A master that never got a queue names the host that it first ran on, which in an image is another one.
        unused = not admitted and _qmaster_spool(cell).is_dir() and not member.own.root
        other = "" if unused else f"the Grid Engine master {master}"
    if former := _former_cell(cell):
        other = f"the Grid Engine cell {former}"
    return Allegiance(other, ours and admitted and not other, jobs, lacks if member.is_head else "")


def running_jobs() -> list[str]:
    return processes.found_in("cmdline", r"\Asge_shepherd-([0-9]+)\0")


def spools(cell: Path) -> list[Path]:
    """The folders here in which its master keeps its state."""
    return [each for each in (_database(cell), _qmaster_spool(cell)) if each.is_absolute() and each.is_dir()]


def _database(cell: Path) -> Path:
    return Path(_bootstrap(cell).get("spooling_params", "").partition(";")[0])


def _bootstrap(cell: Path) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+)[ \t]+(\S+)", read_text(cell / "common/bootstrap") or ""))


def _qmaster_spool(cell: Path) -> Path:
    return Path(_bootstrap(cell).get("qmaster_spool_dir", cell / "spool/qmaster"))


def _former_cell(cell: Path) -> str:
    """The one that Muster's units run, if the inventory now names another."""
    for part in ("master", "exec"):
        unit = read_text(Path(UNIT_FOLDER, f"gridengine-{part}.service")) or ""
        named = re.search(r"SGE_ROOT=(\S+) SGE_CELL=(\S+)", unit)
        if named and Path(*named.groups()).resolve() != cell.resolve():
            return str(Path(*named.groups()))
    return ""


def _lacks(member: GridEngineHost, cell: Path, is_master: bool, runner: Runner) -> str:
    settings = _bootstrap(cell)
    if not settings:
        return f"has no Grid Engine cell in {cell}"
    database = _database(cell)
    if settings.get("spooling_method") == "berkeleydb" and database.is_absolute() and not (database / "sge").exists():
        return f"has no Grid Engine spool in {database}"
    # A master writes this file from its first start on.
    if not (_qmaster_spool(cell) / "heartbeat").exists():
        return f"has no Grid Engine spool in {_qmaster_spool(cell)}"
    # The package makes an empty spool, and starts a master on it. No host joins before there is a queue.
    with suppress(MusterError):
        engine = GridEngine(runner, member.own.root, member.own.cell)
        if is_master and processes.folders_of("sge_qmaster") and not engine.names("-sql"):
            return "has a Grid Engine master that knows no queue"
    return ""


def _was_admitted(cell: Path) -> bool:
    """sge_execd learns from its master where to spool, so it has such a folder only once it was let in."""
    usual = [each for parent in (_DEBIAN_EXECD_SPOOL, cell / "spool") for each in parent.glob("*")]
    spools = [each for each in usual if short(each.name) == short(short_hostname())]
    spools += [folder / "cwd" for folder in processes.folders_of("sge_execd")]
    return any((spool / "active_jobs").is_dir() for spool in spools)

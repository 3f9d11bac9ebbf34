"""What a Grid Engine host should have. Jobs outlive a restart of either daemon."""

from __future__ import annotations

import shutil
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.runner import Runner
from ..._drivers.gridengine.client import DEBIAN_ROOT, GridEngine, search_path
from ..._engine.joining.hosts import check_room
from ..._engine.joining.own_address import HOSTS_FILE, leads_to_loopback
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import File
from ..._engine.resources.services import Service, unit
from ..._engine.resources.system import Package
from ..._host import processes
from ..._host.names import short
from ..._host.network import connection_fault
from ..._host.packages import Distribution
from ..cluster_base import home
from .allegiance import running_jobs, spools
from .spec import GridEngineHost

_DAEMONS = {"master": ("sge_qmaster", 6444), "exec": ("sge_execd", 6445)}
# A daemon that starts before /home is there takes jobs, and they fail. RequiresMountsFor would stop one that has jobs.
_WAIT_FOR_HOME = f"""{HEADER}[Unit]
After=muster-home.service

[Service]
ExecStartPre=/bin/sh -c '! systemctl --quiet is-enabled muster-home || findmnt --mountpoint {home.HOME}'
"""


def install_stage(member: GridEngineHost, distribution: Distribution) -> list[Package]:
    if member.own.root:
        return []
    if distribution.manager != "apt":
        raise MusterError(
            f"The distribution of {member.name} has no Grid Engine. Install one, and give it as gridengine_root."
        )
    return [Package(f"gridengine-{part}") for part in ("client", *_parts(member))]


def _parts(member: GridEngineHost) -> list[str]:
    parts = ["master"] if member.is_head else []
    return [*parts, "exec"] if member.is_node else parts


def daemons_stage(member: GridEngineHost, runner: Runner) -> list[Resource]:
    root, cell = member.own.root or DEBIAN_ROOT, member.own.cell
    if not Path(root, cell, "common").is_dir():
        raise MusterError(
            f"{member.name} has no cell {root}/{cell}. Correct gridengine_root or gridengine_cell, or mount it."
        )
    stage: list[Resource] = []
    pointer = f"{root}/{cell}/common/act_qmaster"
    # The master writes its own name here, as it resolves it, and a site's cell may be shared and have shadow masters.
    moved = not member.own.root and short((read_text(Path(pointer)) or "").strip()) != short(member.head_name)
    if moved:
        stage.append(File(pointer, f"{member.head_name}\n", "sgeadmin"))
    # Each daemon keeps the name that it found for itself at its start.
    has_master = member.is_head and bool(processes.folders_of("sge_qmaster"))
    is_misnamed = has_master and GridEngine(runner, member.own.root, cell).disputes_names()
    for part in _parts(member):
        daemon, port = _DAEMONS[part]
        program = shutil.which(daemon, path=search_path(member.own.root))
        if not program:
            raise MusterError(
                f"{member.name} has no {daemon} in {search_path(member.own.root)}. Correct gridengine_root."
            )
        service = [
            f"Environment=SGE_ND=1 SGE_ROOT={root} SGE_CELL={cell}",
            f"ExecStart={program}",
            "StandardOutput=null",
        ]
        service += ["KillMode=process", "Restart=always", "RestartSec=5", "LimitMEMLOCK=infinity", "LimitNOFILE=65536"]
        file = unit(f"gridengine-{part}", f"Grid Engine {daemon}", "network-online.target remote-fs.target", service)
        # A daemon that the site started in its own way is left to it.
        if Path(file.path).exists() or connection_fault("localhost", port):
            # An execution daemon that has jobs found the right name.
            may_be_misnamed = part == "master" or not running_jobs()
            outdated = moved or (is_misnamed and may_be_misnamed)
            follows_names = not member.is_head and may_be_misnamed and leads_to_loopback(member)
            if part == "master" and has_master and (outdated or read_text(Path(file.path)) != file.content):
                for spool in spools(Path(root, cell)):
                    check_room(spool, member.name)
            reads = (file.path, HOSTS_FILE) if follows_names else (file.path,)
            stage += [file, Service(f"gridengine-{part}", reads, outdated, awaits_admission=part == "exec", port=port)]
            if part == "exec" and home.has_our_mount():
                stage.append(File(f"{file.path}.d/muster-home.conf", _WAIT_FOR_HOME))
    return stage

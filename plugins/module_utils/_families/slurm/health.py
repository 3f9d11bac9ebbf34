"""A node's check of itself. It drains the node with the reason, and lifts no drain but its own."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.runner import SYSTEM_PATH, Runner
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import gres_entries
from ..._drivers.slurm.installation import Installation
from ..._drivers.slurm.replies import NodeStatus
from ..._engine.resources.base import Resource
from ..._engine.resources.files import PROGRAM_PATH, File, Program, Unwanted
from ..._host.gpus import find_gpus
from .host import HEALTH_PROGRAM, SCRIPTS, SlurmHost
from .render import HEADER

CHECKS_PATH = Path("/etc/muster/health.json")
REASON = "muster health: "
# slurmd ends a health check after 60 s.
_FILE_SYSTEM_SECONDS = 5


@dataclass(frozen=True)
class Checks:
    node: str
    mounts: list[str] = field(default_factory=list)
    free_mb: dict[str, int] = field(default_factory=dict)
    prefix: str | None = None
    conf_dir: str | None = None

    @classmethod
    def load(cls, path: Path = CHECKS_PATH) -> Checks:
        return stored.require(path, CHECKS_FORMAT, "Set slurm_health: true, and run site.yml on this host.")

    def slurm(self, runner: Runner) -> Slurm:
        return Slurm(Installation(runner, self.prefix, self.conf_dir))


CHECKS_FORMAT = Format(Checks)


def resources(member: SlurmHost) -> list[Resource]:
    if not member.health:
        return [Unwanted(HEALTH_PROGRAM), Unwanted(str(CHECKS_PATH))]
    checks = Checks(member.node_name, member.health.mounts, member.health.free_mb, member.prefix, member.conf_dir)
    sites = f"{SCRIPTS['health_check'][2]}\n" if "health_check" in member.scripts else ""
    return [
        Program(),
        File(str(CHECKS_PATH), stored.text(CHECKS_FORMAT, checks)),
        File(HEALTH_PROGRAM, f"#!/bin/sh\n{HEADER}{PROGRAM_PATH} health\n{sites}", mode="0755"),
    ]


def find_faults(checks: Checks, node: NodeStatus, runner: Runner) -> list[str]:
    faults = [fault for path in checks.mounts if (fault := _mount_fault(path, runner))]
    faults += [fault for path, least in checks.free_mb.items() if (fault := _space_fault(path, least, runner))]
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    if memory_mb < node.memory_mb:
        faults.append(f"{memory_mb} MB of its {node.memory_mb} MB of memory")
    if wanted := sum(count for name, kind, count in gres_entries(node.gres) if name == "gpu"):
        gpus, warnings = find_gpus(runner, shutil.which("nvidia-smi", path=SYSTEM_PATH))
        # Slices cannot be counted without NVIDIA's library.
        if len(gpus) < wanted and not any("MIG" in warning for warning in warnings):
            faults.append(f"{len(gpus)} of its {wanted} GPUs")
    return faults


def act_on(faults: list[str], node: NodeStatus, slurm: Slurm) -> None:
    ours = node.reason.startswith(REASON)
    reason = REASON + "; ".join(faults)
    if faults and (ours or node.takes_jobs) and node.reason != reason:
        slurm.drain([node.name], reason)
    elif ours and not faults:
        slurm.resume([node.name])


def _mount_fault(path: str, runner: Runner) -> str:
    # Looking into it has an automounter mount it, and shows a server that is gone.
    free = _free_mb(f"{path}/.", runner)
    kinds = runner.run(["findmnt", "--noheadings", "--nocanonicalize", "--output=FSTYPE", "--mountpoint", path])
    if not set(kinds.stdout.split()) - {"autofs"}:
        return f"{path} is not mounted"
    return f"{path} gives no answer" if free is None else ""


def _space_fault(path: str, least: int, runner: Runner) -> str:
    free = _free_mb(path, runner)
    if free is None:
        return f"{path} gives no answer"
    return f"under {least} MB free in {path}" if free < least else ""


def _free_mb(path: str, runner: Runner) -> int | None:
    """Asked by another process, which can be ended if a dead server leaves it waiting."""
    try:
        shown = runner.output(["stat", "--file-system", "--format=%a %S", "--", path], timeout=_FILE_SYSTEM_SECONDS)
    except MusterError:
        return None
    blocks, size = map(int, shown.split())
    return blocks * size >> 20

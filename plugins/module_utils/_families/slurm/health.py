"""A node's check of itself. It drains the node with the reason, and lifts no drain but its own."""

from __future__ import annotations

import os
from dataclasses import field
from functools import partial
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.installation import Installation
from ..._drivers.slurm.replies import NodeStatus
from ..._engine.resources.base import Resource
from ..._engine.resources.files import PROGRAM_PATH, File, Program, Unwanted
from ..._host.gpus import count_gpus, find_gpus, find_nvidia_smi
from ..._host.mounts import free_megabytes, mount_fault
from .hardware import gpus_in
from .host import HEALTH_PROGRAM, SCRIPTS, SlurmHost
from .render import HEADER

CHECKS_PATH = Path("/etc/muster/health.json")
REASON = "muster health: "
# slurmd ends a health check after 60 s.
_FILE_SYSTEM_SECONDS = 5
_GPU_SECONDS = 30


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


def find_faults(checks: Checks, node: NodeStatus, runner: Runner, root: Path = Path("/")) -> list[str]:
    from concurrent.futures import ThreadPoolExecutor

    looks = [
        *(partial(mount_fault, path, runner, _FILE_SYSTEM_SECONDS) for path in checks.mounts),
        *(partial(_space_fault, path, least, runner) for path, least in checks.free_mb.items()),
        partial(_memory_fault, node),
        partial(_gpu_fault, node, runner, root),
    ]
    # All at once, so that several that hang still leave the time to drain the node.
    with ThreadPoolExecutor(len(looks)) as pool:
        return list(filter(None, pool.map(lambda look: look(), looks)))


def act_on(faults: list[str], node: NodeStatus, slurm: Slurm) -> None:
    ours = node.reason.startswith(REASON)
    reason = REASON + "; ".join(faults)
    if faults and (ours or node.takes_jobs) and node.reason != reason:
        slurm.drain([node.name], reason)
    elif ours and not faults:
        slurm.resume([node.name])


def _memory_fault(node: NodeStatus) -> str:
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    return f"{memory_mb} MB of its {node.memory_mb} MB of memory" if memory_mb < node.memory_mb else ""


def _gpu_fault(node: NodeStatus, runner: Runner, root: Path) -> str:
    if not (wanted := gpus_in(node.gres)):
        return ""
    gpus, warnings = find_gpus(runner, find_nvidia_smi(), root, _GPU_SECONDS)
    if (shown := count_gpus(gpus)) >= wanted:
        return ""
    hangs = any("gave no answer" in warning for warning in warnings)
    return "nvidia-smi gives no answer" if hangs else f"{shown} of its {wanted} GPUs"


def _space_fault(path: str, least: int, runner: Runner) -> str:
    free = free_megabytes(path, runner, _FILE_SYSTEM_SECONDS)
    if free is None:
        return f"{path} gives no answer"
    return f"under {least} MB free in {path}" if free < least else ""

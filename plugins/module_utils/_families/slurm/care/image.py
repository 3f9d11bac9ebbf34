"""A host that is to become a machine image: every package, no daemon and no key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...._core.errors import MusterError
from ...._drivers.slurm.installation import running_job_ids
from ...._engine.manifest import Manifest, Service, Unwanted
from ...._engine.probe import compare
from ...._host.packages import Distribution
from ..head import Head
from ..keys import MUNGE_KEY_PATH
from ..live import Live
from ..manifests import install_stage
from ..member import DAEMONS, Member
from ..packages import held_packages, slurm_packages


def look(head: Head, member: Mapping[str, Any]) -> dict[str, Any]:
    install, finish = stages(head, Member(**member), Live())
    steps, diffs = compare({"install": install, "finish": finish}, head.installation.runner, head.clock)
    return {"manager": Distribution.of_this_host().manager, "steps": steps, "diffs": diffs}


def stages(head: Head, described: Member, live: Live) -> tuple[Manifest, Manifest]:
    runner = head.installation.runner
    daemons = sorted({*DAEMONS.values(), "sackd"})
    if any(unit.active for unit in head.systemd.units(daemons).values()) or running_job_ids() or head.link.is_symlink():
        raise MusterError(f"{described.name} runs Slurm, and would lose its munge key. Use a host of no cluster.")
    distribution = Distribution.of_this_host()
    installed = distribution.installed(runner, slurm_packages(described, distribution))
    # munge's package makes a key, which every copy of the image would share.
    finish = Manifest(
        holds=held_packages(described, distribution),
        unwanted=[Unwanted(MUNGE_KEY_PATH)],
        services=[Service(name, running=False) for name in ("munge", *daemons)],
    )
    return install_stage(described, live, distribution, installed), finish

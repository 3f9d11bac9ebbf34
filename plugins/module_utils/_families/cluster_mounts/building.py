"""The order of the storage's steps. An export goes only once no host has it mounted."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..._engine.family import Family
from ..._engine.running.converging import facts_of, stage_step
from ..._engine.running.run import Run
from ..._engine.running.steps import Step
from .spec import MountFacts, MountsHost, Storage
from .stages import INSTALL, MOUNT, SERVE, UNEXPORT

MountsFamily = Family[Storage, MountsHost]


def mount_steps(family: MountsFamily) -> list[Step]:
    last = replace(stage_step(family, UNEXPORT), take=partial(_unexport, family))
    return [*(stage_step(family, stage) for stage in (INSTALL, SERVE, MOUNT)), last]


def _unexport(family: MountsFamily, run: Run, host: str) -> None:
    if not run.host(family, host).served:
        return
    clients = [name for name in run.began if run.has(family, name)]
    facts = (facts_of(run, family, name, MountFacts) if run.is_alive(name) else None for name in clients)
    if run.cluster(family).sees_every_client and all(each and (run.dry_run or not each.outdated) for each in facts):
        stage_step(family, UNEXPORT).take(run, host)
    else:
        run.warn(
            f"{host} goes on serving a folder that is no longer declared, until a run has seen every host without it. "
            "With cloud nodes, take its lines out of /etc/exports.d/muster-folders.exports, and run exportfs -ra."
        )

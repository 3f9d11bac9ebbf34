"""What the playbook image does on a host. Both steps refuse one that runs Slurm."""

from __future__ import annotations

from ...._engine.family import Contents, Stage
from ...._engine.machine import Machine
from ...._engine.outcome import Outcome
from ...._engine.visit import apply_resources
from ..host import SlurmHost
from ..imaging import image_resources
from ..inspection import INSTALL
from ..live import Live

FINISH = Stage("finish", "Switch the daemons off, and remove the packages' key")


def install(machine: Machine, member: SlurmHost) -> Outcome:
    return apply_resources(machine, Contents(INSTALL, image_resources(member, Live(), machine).install))


def finish(machine: Machine, member: SlurmHost) -> Outcome:
    return apply_resources(machine, Contents(FINISH, image_resources(member, Live(), machine).finish))

"""A host that is to become a machine image, with every package and no daemon or key, and the boot of its copies."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

from ..._core.codec import decode
from ..._core.errors import MusterError
from ..._drivers.slurm.installation import running_job_ids
from ..._engine.machine import Machine
from ..._engine.resources.files import Unwanted
from ..._engine.resources.services import Service
from ..._engine.resources.system import Hold
from ..._engine.schedulers import ImageResources
from ..._engine.visit import apply_installed
from .host import DAEMONS, SlurmHost
from .inspection import slurm_stages
from .keys import MUNGE_KEY_PATH
from .live import Live
from .packages import held_packages, installed_slurm
from .spec import SlurmLocation
from .stages import install_stage

# A VM tells the head which fields it knows, since those of the first release die on any other.
READS = {"member": [each.name for each in fields(SlurmHost)], "live": [each.name for each in fields(Live)]}


def image_resources(member: SlurmHost, live: Live, machine: Machine) -> ImageResources:
    head, distribution = SlurmLocation(member.prefix, member.conf_dir).open(machine), machine.distribution
    daemons = sorted({*DAEMONS.values(), "sackd"})
    if any(unit.active for unit in head.systemd.units(daemons).values()) or running_job_ids() or head.link.is_symlink():
        raise MusterError(f"{member.name} runs Slurm, and would lose its munge key. Use a host of no cluster.")
    installed = installed_slurm(member, distribution, machine.runner)
    finish = [
        Hold(held_packages(member, distribution, installed)),
        # munge's package makes a key, which every copy of the image would share.
        Unwanted(MUNGE_KEY_PATH),
        *(Service(name, running=False) for name in ("munge", *daemons)),
    ]
    return ImageResources(install_stage(member, live, distribution, installed), finish)


def boot(image: Mapping[str, Any], name: str, machine: Machine, ask_head: Callable[[Mapping[str, Any]], Any]) -> None:
    answer = ask_head({"reads": READS})
    member, live = read_answer(answer, image, name)
    machine = replace(machine, secrets={"munge": answer["munge"]})
    apply_installed(slurm_stages(member, live, machine), machine)


def read_answer(answer: Mapping[str, Any], in_image: Mapping[str, Any], name: str) -> tuple[SlurmHost, Live]:
    """The head's settings go over the image's, so that a change to them needs no new image."""
    member = {**in_image, **answer["member"], "name": name, "node_name": name}
    return decode(SlurmHost, member), decode(Live, answer["live"])

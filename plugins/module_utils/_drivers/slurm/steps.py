"""The sruns that have asked slurmctld for a step, and have been told to wait."""

from __future__ import annotations

import re

from ..._core.records import dataclass
from .client import Slurm

# A step's name is a user's text, and comes after State and before SrunHost.
_STEP = re.compile(r"(?m)^StepId=([0-9_+]+)\..*? State=(\S+) .* SrunHost:Pid=(\S+)")


@dataclass(frozen=True)
class Srun:
    job: str  # its label
    process: str  # host:pid


def waiting_sruns(slurm: Slurm) -> set[Srun]:
    return parse_waiting(slurm.printed("scontrol", "--all", "--oneliner", "show", "step"))


def parse_waiting(printed: str) -> set[Srun]:
    """slurmctld keeps the record of an srun's wait until a step of that job ends, also once the srun has its step."""
    steps = [(Srun(job, process), state == "PENDING") for job, state, process in _STEP.findall(printed)]
    return {srun for srun, waits in steps if waits} - {srun for srun, waits in steps if not waits}

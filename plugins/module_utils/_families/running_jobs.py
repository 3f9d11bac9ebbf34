"""The jobs that run on this host, under whichever scheduler."""

from __future__ import annotations

from .._drivers.pbs.installation import Installation
from .._drivers.slurm.installation import running_job_ids
from .gridengine.allegiance import running_jobs
from .hpcpack.allegiance import tasks_here
from .pbs.allegiance import jobs_here


def jobs_on_this_host() -> list[str]:
    slurm = map(str, sorted(running_job_ids()))
    return [*slurm, *running_jobs(), *jobs_here(Installation.find(None)), *tasks_here()]

"""Every job, by the name of its playbook."""

from __future__ import annotations

from .._engine.jobs.doctor import Doctor
from .._engine.jobs.nodes import Drain, Remove, Resume
from .._engine.jobs.site import Site
from .._engine.running.job import Job
from .registry import families


def all_jobs() -> dict[str, type[Job]]:
    own = {name: job for family in families() for name, job in family.jobs().items()}
    return {"site": Site, "doctor": Doctor, "drain": Drain, "resume": Resume, "remove": Remove, **own}

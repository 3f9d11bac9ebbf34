"""Every job, by the name of its playbook."""

from __future__ import annotations

from .._engine.jobs.doctor import Doctor
from .._engine.jobs.nodes import Drain, Remove, Resume
from .._engine.jobs.rolling import Rolling
from .._engine.jobs.site import Site
from .._engine.running.job import Job
from .care.playbook_backup import Backup
from .care.playbook_restore import Restore
from .maintenance.playbook import Maintenance
from .registry import families
from .verify.playbook import Verify


def all_jobs() -> dict[str, type[Job]]:
    own = {name: job for family in families() for name, job in family.jobs().items()}
    nodes = {"drain": Drain, "resume": Resume, "remove": Remove, "rolling": Rolling, "maintenance": Maintenance}
    # These two take in a scheduler's own jobs of their names.
    return {"site": Site, "doctor": Doctor, "verify": Verify, **nodes, **own, "backup": Backup, "restore": Restore}

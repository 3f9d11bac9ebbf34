"""Notes on each job that a change leaves waiting which change that was. Its owner cannot read the timeline."""

from __future__ import annotations

import re
from collections.abc import Collection

from ..._core.batches import batched
from ..._drivers.slurm.client import Slurm

# The change's number, its time, and the reason that it gave the job.
MARK = re.compile(r"muster change ([0-9]+) at ([0-9]+): (.*)")
_JOBS_PER_COMMAND = 500


def mark(slurm: Slurm, labels: Collection[str], reason: str, number: int, began: int) -> None:
    """As the job's AdminComment, unless the site has put something there."""
    wanted = set(labels)
    ids = [
        job["JobID"]
        for job in slurm.job_fields(("JobID", "JobArrayID", "admin_comment"), "--states=PENDING")
        if job["JobArrayID"] in wanted and (job["admin_comment"] in ("", "(null)") or MARK.match(job["admin_comment"]))
    ]
    for batch in batched(ids, _JOBS_PER_COMMAND):
        jobs = ",".join(batch)
        slurm.printed(
            "scontrol", "update", f"JobId={jobs}", f"AdminComment=muster change {number} at {began}: {reason}"
        )

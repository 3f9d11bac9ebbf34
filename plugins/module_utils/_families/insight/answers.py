"""Why one job, or each of a user's, waits or has ended as it did."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.errors import MusterError
from .view import Answer, Queued, View
from .waiting import explain_waiting

OPEN = ("RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "STOPPED")
MOST_ANSWERS = 50
# A job's label, its state, Slurm's reason, and the answer.
Answered = tuple[str, str, str, Answer]


def answers_for(label: str, view: View) -> tuple[list[Answered], int]:
    """With no label, for the waiting jobs of the user who asks. The number is that of all such jobs in the queue."""
    jobs = view.jobs(f"--jobs={label}") if label else view.jobs("--me", "--states=PENDING")
    jobs = [job for job in jobs if job["State"] in ("PENDING", "SPECIAL_EXIT", *OPEN)]
    answers = [_queued(job, view) for job in jobs[:MOST_ANSWERS]]
    return answers if answers or not label else list(_ended(label, view)), len(jobs)


def _queued(job: Queued, view: View) -> Answered:
    is_open = job["State"] in OPEN
    answer = Answer(f"It is {job['State'].lower()} on {job['NodeList']}.") if is_open else explain_waiting(job, view)
    return job["JobArrayID"], job["State"], job["Reason"], answer


def _ended(label: str, view: View) -> Iterator[Answered]:
    from ..._drivers.slurm.spent import read_spent
    from .endings import explain_ending

    if not view.config.get("AccountingStorageType", "").endswith("slurmdbd"):
        raise MusterError(f"Job {label} is not in the queue, and this cluster keeps no accounting of ended jobs.")
    if not (jobs := read_spent(view.slurm, f"--jobs={label}")):
        raise MusterError(f"Slurm shows you no job {label}. Check the id with sacct.")
    yield from ((job.label, job.state.partition(" ")[0], "", explain_ending(job)) for job in jobs)

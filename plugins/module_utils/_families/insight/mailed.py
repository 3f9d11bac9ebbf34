"""What the mail at a job's end says of its use."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.spent import add_gpu_uses, read_spent
from .efficiency import advice_lines, described, use_of
from .endings import explain_ending

# The mail is sent while the job's end is still on its way to slurmdbd.
_SECONDS = 10
_OPEN = ("PENDING", "RUNNING", "SUSPENDED")


def use_for_mail(subject: str, environment: Mapping[str, str], slurm: Slurm, clock: Clock) -> str:
    """Empty for any other mail, and where accounting does not answer: the mail goes all the same."""
    if environment.get("SLURM_JOB_MAIL_TYPE") not in ("Ended", "Failed"):
        return ""
    label, task = environment.get("SLURM_ARRAY_JOB_ID"), environment.get("SLURM_ARRAY_TASK_ID")
    is_one_task = label and not subject.startswith("Slurm Array Summary")
    label = f"{label}_{task}" if is_one_task else label or environment.get("SLURM_JOB_ID", "")
    with suppress(MusterError):
        for _poll in clock.polls(_SECONDS):
            jobs = read_spent(slurm, f"--jobs={label}")
            states = {job.state for job in jobs} | {step.state for job in jobs for step in job.steps}
            if jobs and states.isdisjoint(_OPEN):
                add_gpu_uses(slurm, jobs, label)
                ending = explain_ending(jobs[0])
                one = [f"{ending.cause} {ending.advice}".strip(), *described(use_of(jobs[0]))]
                lines = one if len(jobs) == 1 else [f"`muster job {label}` shows what each of its tasks used."]
                return "".join(f"{line}\n" for line in ("", *lines, *advice_lines(jobs)))
    return ""

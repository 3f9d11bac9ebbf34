"""The drain with which a node keeps new jobs off itself, for the time of its own install."""

from __future__ import annotations

from ...._core.errors import MusterError, some_of
from ...._engine.lifecycle import NOT_READY_REASON, UPGRADE_REASON
from ...._engine.schedulers import JOIN_SECONDS
from ..head import Head

# For slurmctld to send a job that it has just given to the node.
_LAUNCH_SECONDS = 2
_PROLOG_SECONDS = 300


def hold(head: Head, name: str) -> str:
    """A job that is sent to a node with no slurmd is requeued. Names the jobs that are still on their way, if any."""
    node = head.slurm.node(name)
    if node.takes_jobs or node.reason.startswith(NOT_READY_REASON):
        head.slurm.drain([name], UPGRADE_REASON)
    if not head.slurm.node(name).allocated_cpus:
        return ""
    head.clock.sleep(_LAUNCH_SECONDS)
    for _poll in head.clock.polls(_PROLOG_SECONDS, longest_pause=10):
        jobs = [job for job in head.slurm.jobs() if name in job.nodes]
        if not (starting := some_of(job.label for job in jobs if job.state == "CONFIGURING" or job.reason == "Prolog")):
            return ""
    return f"job {starting} is still being started there"


def await_registration(head: Head, name: str, version: str) -> None:
    for _poll in head.clock.polls(JOIN_SECONDS):
        node = head.slurm.node(name)
        if node.responding and node.version.partition("-")[0] == version:
            return
    raise MusterError(
        f"slurmctld has not heard from slurmd {version} on {name} within {JOIN_SECONDS} s, so it stays drained. "
        "See slurmd's log there, and run upgrade again."
    )


def lift(head: Head, name: str) -> None:
    """Any other drain stays, also one that was asked for meanwhile. An empty name stands for no node."""
    if name and head.slurm.node(name).reason == UPGRADE_REASON:
        head.slurm.resume([name])

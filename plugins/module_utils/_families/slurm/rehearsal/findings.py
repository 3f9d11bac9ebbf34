"""What a change would do to people's work, as far as a rehearsal can tell."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from ...._core.records import dataclass

# "ends": a running job would be ended or requeued. "vanishes": a queued one would be gone, cancelled or failed.
# "waits": a queued one could never start. "exposed": a running one could be preempted, which it cannot be today.
Fate = Literal["ends", "vanishes", "waits", "exposed"]


@dataclass(frozen=True)
class AffectedJob:
    label: str  # as squeue shows it
    user: str
    name: str
    fate: Fate
    reason: str = ""  # Slurm's word, such as PartitionTimeLimit


@dataclass(frozen=True)
class RejectedShape:
    """A request that people have made lately, and that Slurm would now reject."""

    options: str  # sbatch's
    reason: str
    jobs: int
    users: int


@dataclass(frozen=True)
class Findings:
    """Only what the change causes. What is so with today's files too is left out."""

    not_started: str = ""  # the daemon's own words
    jobs: list[AffectedJob] = field(default_factory=list)
    unusable_nodes: dict[str, str] = field(default_factory=dict)  # why, by folded names
    broken_commands: dict[str, str] = field(default_factory=dict)  # Slurm's words, by "sbatch" or "srun"
    script_error: str = ""  # Lua's, from a new job_submit.lua. Slurm takes the job all the same
    shapes: list[RejectedShape] = field(default_factory=list)
    not_rehearsed: list[str] = field(default_factory=list)  # a sentence for each part that had to be left out
    judged_alone: bool = False  # today's files were needed, and slurmctld did not start on them
    no_shadow: str = ""  # why nothing at all could be rehearsed

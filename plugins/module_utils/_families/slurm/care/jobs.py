"""Slurm's day-two jobs, by the names of their playbooks."""

from __future__ import annotations

from ...._engine.running.job import Job

JOBS: dict[str, type[Job]] = {}

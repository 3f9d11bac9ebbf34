"""Asks Slurm itself what a change would do, on a copy of the live queue."""

from __future__ import annotations

from pathlib import Path

from ...._drivers.slurm.client import Slurm
from ..changes import Configuration
from ..head import Head
from .findings import Findings


def rehearse(
    head: Head, before: Configuration | None, after: Configuration, state_folder: Path, live: Slurm | None
) -> Findings:
    """Changes nothing. `before` is None on a first build, and `live` while slurmctld does not answer."""
    return Findings(no_shadow="The rehearsal is being written.")

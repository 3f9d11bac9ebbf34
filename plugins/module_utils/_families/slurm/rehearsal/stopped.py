"""Our own checks of a change, for a controller that no longer starts on its last good files."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ...._core.errors import MusterError
from ..changes import Configuration
from ..harm import Hazard, Queue, check_harmless
from ..head import Head
from ..shadow.daemons import shadow
from ..shadow.files import Files
from ..shadow.state import State


class _SavedQueue(Queue):
    @cached_property
    def silent_nodes(self) -> set[str]:
        """No node answers a shadow, which says nothing of the real ones."""
        return set()


def check_saved_queue(
    head: Head, found: Sequence[Hazard], after: Configuration, state_folder: Path, allow_stranding: bool
) -> None:
    """A shadow on the new files reads the queue. The jobs that these would end at once are the rehearsal's to name."""
    with shadow(head, Files(head.installation.conf_dir, dict(after.files))) as copy:
        copy.keep_nodes_silent()
        if fault := copy.start_slurmctld(State.read(state_folder)).fault:
            raise MusterError(f"Nor does a shadow start on the new files, to say which jobs there are: {fault}")
        check_harmless(found, _SavedQueue(copy.slurm), allow_stranding=allow_stranding)

"""The contract of a job: what one playbook does, in the order describe, probe, plan, apply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._core.records import dataclass
from .run import Run
from .steps import Once, Step


@dataclass(frozen=True)
class Asked:
    """What the playbook and the command line say."""

    job: str
    families: Sequence[str] = ()  # a role that is used alone names its own
    tags: Sequence[str] = ()  # none for all
    skipped_tags: Sequence[str] = ()
    diff: bool = False


class Job:
    """Each task makes its own, so what must last is kept with Run.note.

    Every task asks for a list of steps again and takes one by its place. So once it has been asked for, a list must
    stay the same, and its cost must not grow with the cluster.
    """

    def __init__(self, run: Run, asked: Asked) -> None:
        self.run, self.asked = run, asked

    def describe(self) -> None:
        """Checks the inventory and the job's own variables. It contacts no host."""

    def before_probe(self) -> Sequence[Once]:
        """Read-only steps, asked for after `describe`."""
        return []

    def probe(self, host: str) -> None:
        """Looks at one host, and changes nothing."""

    def plan(self) -> Sequence[Once]:
        """The steps that refuse the run or let it go on, asked for after `describe`."""
        return []

    def steps(self) -> Sequence[Step]:
        """The work, asked for once the plan has passed."""
        return []

    def report(self) -> list[str] | None:
        """Lines in place of the usual summary."""
        return None

    def results(self) -> dict[str, Any]:
        """For whoever started the run, such as AWX. It is also asked for after a run that stopped."""
        return {}

"""Before anything stops, each host's new packages are unpacked beside the old, and judge the configuration."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from ...._core.errors import MusterError, some_of
from ...._core.hostlist import fold
from ...._core.records import dataclass
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, Once, Step
from ..package_moves import Move
from . import upgrade_trial_host
from .playbook import ClusterJob, given
from .upgrade_trial_host import Findings


@dataclass(frozen=True)
class Trial:
    job: ClusterJob
    # None for a host whose packages stay.
    move_of: Callable[[Run, str], Move | None]

    def steps(self) -> list[Step]:
        """They change nothing, so they are the same in check mode."""
        return [
            EachHost("Try the new Slurm beside the old", self._try, self._new_to, "the trial of the new Slurm"),
            Once("Go on only if the new Slurm passed", self._conclude),
        ]

    def _new_to(self, run: Run, host: str) -> Move | None:
        """A reinstall brings nothing that has not run there already."""
        move = self.move_of(run, host)
        return move if move and (move.new != move.old or move.along) else None

    def _try(self, run: Run, host: str) -> None:
        if move := self._new_to(run, host):
            run.note(self.job.on(host).call(upgrade_trial_host.try_new, self.job.member(host), move), host)
            # The task is then shown as ok, and not as skipped.
            run.warn()

    def _conclude(self, run: Run) -> None:
        found = {host: findings for host in self.job.hosts if (findings := run.find(Findings, host))}
        if found:
            run.warn(*conclude(found, given(run)["allow_untried"]))


def conclude(found: Mapping[str, Findings], allow_untried: bool) -> list[str]:
    """Gives the warnings, or refuses the whole run: the heads must not move ahead of nodes that cannot follow."""
    refusals = _by_sentence({host: each.refusals for host, each in found.items()})
    untried = _by_sentence({host: each.untried for host, each in found.items()})
    if untried and not allow_untried:
        refusals.append(f"{some_of(untried, 3, ' ')} Correct that, or go without this trial: -e allow_untried=true.")
    if refusals:
        raise MusterError(
            f"Refused by the trial of the new Slurm, which has stopped nothing. {some_of(refusals, 10, ' ')} "
            "Then run upgrade again."
        )
    return [*untried, *_by_sentence({host: each.warnings for host, each in found.items()})]


def _by_sentence(said: Mapping[str, Iterable[str]]) -> list[str]:
    """A thousand nodes with one fault make one sentence."""
    hosts: dict[str, set[str]] = {}
    for host, sentences in said.items():
        for sentence in sentences:
            hosts.setdefault(sentence, set()).add(host)
    return [f"On {fold(names)}: {sentence}" for sentence, names in hosts.items()]

"""What a run keeps of the primary controller's answers, beside what the hosts are sent."""

from __future__ import annotations

from dataclasses import field

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.mass_removal import Removal
from ..._engine.running.run import Run
from .plan import Plan
from .spec import SlurmCluster, Survey


@dataclass(frozen=True)
class PrimaryClock:
    # The least and the most by which it is ahead of the control node's.
    offset: tuple[float, float]


@dataclass(frozen=True)
class Objections:
    removals: list[Removal]
    refusal: str
    may_change: bool = False
    accounts: Plan = field(default_factory=Plan)


def check_has_cluster(run: Run, cluster: SlurmCluster, host: str) -> None:
    if not run.recall(Survey).live.slurm_conf_digest and not run.is_alive(cluster.primary):
        raise MusterError(
            f"{host} cannot be set up: the controller {cluster.primary} has no cluster yet, and has "
            "failed or is not in this run. Run site.yml with it."
        )

"""Decides on a run as a whole, from every host's standing, before any host has been changed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._core.errors import MusterError, some_of
from .._core.hostlist import fold
from .._engine.allegiance import Allegiance, refusals
from .._engine.mass_removal import Removal, check_everyday, merged
from .standing import Standing

_WAYS_BACK = {
    "slurm": "Mount its state folder, or run the playbook restore.",
    "pbs": "Mount its PBS_HOME, or put that back from a backup.",
    "gridengine": "Mount its cell and spool folder, or put them back from a backup.",
    "hpcpack": "",
}


@dataclass(frozen=True)
class Run:
    standings: Mapping[str, Standing]  # by host
    heads: Mapping[str, str]  # by family
    # What Slurm's primary controller has said, which need not be among the run's hosts.
    slurm_is_built: bool = True
    removals: Sequence[Removal] = ()
    refusal: str = ""
    may_take: Collection[str] = field(default_factory=set)
    may_remove: bool = False


def check_run(run: Run) -> None:
    if faults := list(_faults(run)):
        raise MusterError(f"{some_of(faults, 5, ' ')} Nothing was changed.")


def _faults(run: Run) -> Iterator[str]:
    if not run.may_remove:
        try:
            check_everyday(merged([*run.removals, *(one for each in run.standings.values() for one in each.removals)]))
        except MusterError as refusal:
            yield str(refusal)
    if run.refusal:
        yield f"{run.heads['slurm']}: {run.refusal}"
    for family, way_back in _WAYS_BACK.items():
        head = run.heads.get(family, "")
        found = {host: each.allegiances[family] for host, each in run.standings.items() if family in each.allegiances}
        if family == "slurm" and not run.slurm_is_built:
            found[head] = replace(found.get(head, Allegiance()), lacks="has no record of a Slurm cluster")
        yield from refusals(head, found, run.may_take, way_back)
    lacking: dict[str, list[str]] = {}
    for host, standing in run.standings.items():
        yield from (f"{host}: {refusal}" for refusal in standing.refusals)
        for lack in standing.lacks:
            lacking.setdefault(lack, []).append(host)
    yield from (f"Refused: {fold(hosts)} {lack}" for lack, hosts in lacking.items())

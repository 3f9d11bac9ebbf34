"""A host's answer to the one question that comes before any change: whose it is, and what the run would take away."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from .._core.clock import Clock
from .._core.errors import MusterError, some_of
from .._core.runner import Runner
from .._engine.allegiance import Allegiance
from .._engine.mass_removal import Removal
from .._host.network import short_hostname
from .._host.systemd import Systemd


@dataclass(frozen=True)
class Standing:
    allegiances: dict[str, Allegiance] = field(default_factory=dict)  # by family
    removals: list[Removal] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    # Sentences that follow the host's name, so that the hosts which lack one thing are named together.
    lacks: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, sent: Mapping[str, Any]) -> Standing:
        allegiances = {family: Allegiance(**each) for family, each in sent["allegiances"].items()}
        return cls(allegiances, [Removal(**each) for each in sent["removals"]], sent["refusals"], sent["lacks"])


def inspect_standing(asked: Mapping[str, Any], runner: Runner, clock: Clock) -> dict[str, Any]:
    """`families` has the probe's options for each that the host is in. Each is imported when it is used."""
    standing, wanted = Standing(), asked["hostname"].partition(".")[0]
    for family, options in asked["families"].items():
        try:
            if family == "cluster_base":
                _add_people(standing, options["member"])
            elif family == "slurm":
                _add_slurm(standing, options, runner, clock)
                check_controller_keeps_name(short_hostname(), wanted, options["live"])
            else:
                found = standing.allegiances[family] = _allegiance(family, options["member"], runner)
                check_busy_node_keeps_name(short_hostname(), wanted, found.jobs)
        except MusterError as refusal:
            standing.refusals.append(str(refusal))
    return {"ready": True, "steps": {}, "diffs": {}, "standing": asdict(standing)}


def check_controller_keeps_name(now: str, wanted: str, live: Mapping[str, Any]) -> None:
    if live["slurm_conf_digest"] and now in live["controller_names"] and wanted not in ("", now):
        raise MusterError(
            f"Refused: its host name would change from {now} to {wanted}, and slurmctld runs only on a host that "
            f"slurm.conf names. Set hostname_name: {now}."
        )


def check_busy_node_keeps_name(now: str, wanted: str, jobs: Sequence[str]) -> None:
    """Slurm's nodes have a name of their own. The other schedulers know a node by its host name."""
    if jobs and wanted.lower() not in ("", now.lower()):
        raise MusterError(
            f"Refused: its host name would change from {now} to {wanted}, which would cut job {some_of(jobs)} off from "
            f"its scheduler. Set hostname_name: {now}, or drain it first."
        )


def _add_people(standing: Standing, described: Mapping[str, Any]) -> None:
    from .cluster_base import people
    from .cluster_base.inspection import own_user
    from .cluster_base.member import Member, Person

    member = Member(**described)
    if member.people is not None:
        listed = [Person(**each) for each in member.people]
        standing.lacks.extend(people.lack(shell, users) for shell, users in people.missing_shells(listed).items())
        if (removal := people.removal(listed, own_user(member))).going:
            standing.removals.append(removal)


def _add_slurm(standing: Standing, options: Mapping[str, Any], runner: Runner, clock: Clock) -> None:
    from .._drivers.slurm.installation import Installation
    from .slurm import database, programs
    from .slurm.allegiance import slurm_allegiance
    from .slurm.live import Live
    from .slurm.member import Member

    member = Member(**options["member"])
    conf_dir = Installation(runner, member.prefix, member.conf_dir).conf_dir
    found = slurm_allegiance(member, Live(**options["live"]), conf_dir, options["node_jobs"], Systemd(runner, clock))
    standing.allegiances["slurm"] = found
    if not found.joined:
        return
    # A host that lacks one which the cluster has already, or that has yet to join, fails alone at its turn.
    new = [program for program in member.programs if program in options["new_programs"]]
    standing.lacks.extend(programs.lack(each, member.programs[each]) for each in programs.missing(new, conf_dir))
    if member.has("database"):
        database.check_same_database(conf_dir, options["dbd_conf"])
        standing.removals.append(database.removed_settings(conf_dir, options["dbd_conf"]))


def _allegiance(family: str, member: Mapping[str, Any], runner: Runner) -> Allegiance:
    if family == "hpcpack":
        from .hpcpack.allegiance import hpcpack_allegiance

        return hpcpack_allegiance(member, runner)
    from .._engine.joining.hosts import Member
    from .gridengine.allegiance import gridengine_allegiance
    from .pbs.allegiance import pbs_allegiance

    return (pbs_allegiance if family == "pbs" else gridengine_allegiance)(Member(**member), runner)

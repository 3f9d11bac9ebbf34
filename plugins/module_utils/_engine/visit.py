"""What a run does on a host for any family: look at it, examine it, or apply one stage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, replace
from typing import Any

from .._core.codec import decode, encode
from .._core.errors import MusterError, some_of
from .._core.records import dataclass
from .calls import resolve
from .care import unfinished_restore
from .family import LEAVE, AnyFamily, Contents
from .machine import Departed, Machine
from .outcome import Outcome
from .resources.base import RUN_SITE, Comparison, Difference, Resource, apply, compare
from .resources.services import Service, UnitReload
from .standing import Standing


@dataclass(frozen=True)
class Share:
    """One host's share of one family's Spec, encoded."""

    family: str  # a reference to its class
    cluster: Any
    host: Any
    departed: Departed = field(default_factory=Departed)

    def opened(self, machine: Machine) -> tuple[AnyFamily, Any, Any]:
        machine.departed = self.departed
        family: AnyFamily = resolve(self.family)()
        return family, decode(family.cluster_type, self.cluster), decode(family.host_type, self.host)


@dataclass(frozen=True)
class Look:
    due: list[str] = field(default_factory=list)  # stages
    # Why the host cannot be what the inventory says. An earlier family's changes may yet mend that.
    fault: str = ""
    facts: Any = None
    warnings: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # only from an examination


@dataclass(frozen=True)
class Probed:
    standing: Standing
    looks: list[Look]


@dataclass(frozen=True)
class Applied:
    outcome: Outcome
    look: Look
    failure: str = ""


@dataclass(frozen=True)
class _Compared:
    wanted: Contents
    differences: list[Difference]
    seen: Comparison


def probe(machine: Machine, shares: list[Share]) -> Probed:
    opened = [share.opened(machine) for share in shares]
    return Probed(_standing(opened, machine), [_look(*each, machine)[0] for each in opened])


def _standing(opened: Iterable[tuple[AnyFamily, Any, Any]], machine: Machine) -> Standing:
    standing = Standing()
    for family, cluster, host in opened:
        try:
            standing.unfinished += filter(None, [unfinished_restore(family.name)])
            family.add_standing(cluster, host, machine, standing)
        except MusterError as refusal:
            standing.refusals.append(str(refusal))
    return standing


def look_again(machine: Machine, share: Share) -> Look:
    return _look(*share.opened(machine), machine)[0]


def examine(machine: Machine, shares: list[Share]) -> list[Look]:
    machine.examining = True
    return [_examine(*share.opened(machine), machine) for share in shares]


def apply_stage(machine: Machine, share: Share, stage: str) -> Applied:
    """The host is compared anew, so that nothing is applied on the word of an earlier look."""
    opened = share.opened(machine)
    look, stages = _look(*opened, machine)
    if look.fault:
        return Applied(Outcome(), look, look.fault)
    if stage not in stages:
        return Applied(Outcome(), look, "" if machine.dry_run else _still_missing(stages))
    compared = stages[stage]
    if machine.dry_run or not compared.differences:
        return Applied(_outcome(compared.differences), look)
    try:
        apply(compared.differences, compared.seen)
    except (MusterError, OSError) as fault:
        return Applied(_outcome(compared.seen.done), look, str(fault))
    outcome = _outcome(compared.differences)
    if compared.wanted.stage == opened[0].stage_order[-1]:
        return Applied(outcome, replace(look, due=[]))
    look, stages = _look(*opened, machine)
    return Applied(outcome, look, _still_missing(stages) if compared.wanted.stage.comes_first else "")


def apply_resources(machine: Machine, wanted: Contents) -> Outcome:
    """For resources that are no family's stage."""
    compared = _compare(wanted, machine)
    if not machine.dry_run:
        apply(compared.differences, compared.seen)
    return _outcome(compared.differences)


def leave(machine: Machine, shares: list[Share]) -> Outcome:
    """The last family goes first, so that the daemons have stopped before /home is unmounted."""
    opened = [share.opened(machine) for share in reversed(shares)]
    standing = _standing([each for each in opened if each[0].name in machine.departed.groups], machine)
    if (
        reasons := [
            f"it belongs to {each.other}" if each.other else f"it still runs job {some_of(each.jobs)}"
            for each in standing.allegiances.values()
            if each.other or each.jobs
        ]
        + standing.refusals
    ):
        raise MusterError(f"It was removed, and keeps what it has, since {reasons[0].rstrip('.')}.")
    return _apply_each([family.leaving(cluster, host, machine) for family, cluster, host in opened], machine)


def come_back(machine: Machine, shares: list[Share]) -> Outcome:
    opened = [share.opened(machine) for share in shares]
    return _apply_each([family.returning(cluster, host, machine) for family, cluster, host in opened], machine)


def keep_rosters(machine: Machine, shares: list[Share]) -> Outcome:
    opened = [share.opened(machine) for share in shares]
    return _apply_each([family.roster(cluster, host, machine) for family, cluster, host in opened], machine)


def _apply_each(lists: Sequence[Sequence[Resource]], machine: Machine) -> Outcome:
    outcomes = [apply_resources(machine, Contents(LEAVE, resources)) for resources in lists]
    changes = [change for each in outcomes for change in each.changes]
    return Outcome(changes, [diff for each in outcomes for diff in each.diffs])


def apply_installed(stages: Iterable[Contents], machine: Machine) -> None:
    """All stages in one go, on a copy of an image. That has its packages, and may reach no repository."""
    for wanted in stages:
        compared = _compare(wanted, machine)
        if wanted.stage.comes_first and compared.differences:
            raise MusterError("The image lacks packages or users that the cluster needs now. Make it again.")
        apply(compared.differences, compared.seen)


def _compare(wanted: Contents, machine: Machine) -> _Compared:
    seen, resources = Comparison(machine), [part for each in wanted.resources for part in each.parts()]
    if not any(isinstance(each, Service) for each in resources):
        resources.append(UnitReload())
    return _Compared(wanted, compare(resources, seen), seen)


def _compare_stages(family: AnyFamily, cluster: object, host: object, machine: Machine) -> Iterator[_Compared]:
    if machine.departed.groups:
        yield _compare(Contents(LEAVE, family.leaving(cluster, host, machine)), machine)
    for wanted in () if machine.departed.wholly else family.stages(cluster, host, machine):
        compared = _compare(wanted, machine)
        yield compared
        if compared.differences and wanted.stage.comes_first:
            return


def _look(family: AnyFamily, cluster: object, host: object, machine: Machine) -> tuple[Look, dict[str, _Compared]]:
    machine.warnings.clear()
    stages, fault = {}, ""
    try:
        for compared in _compare_stages(family, cluster, host, machine):
            stages[compared.wanted.stage.name] = compared
    except (MusterError, OSError) as error:
        fault = str(error)
    due = [name for name, each in stages.items() if each.differences]
    return Look(due, fault, encode(_facts(stages)), list(machine.warnings)), stages


def _facts(stages: dict[str, _Compared]) -> object:
    return next((each.wanted.facts for each in reversed(stages.values()) if each.wanted.facts is not None), None)


def _examine(family: AnyFamily, cluster: object, host: object, machine: Machine) -> Look:
    machine.faults.clear()
    look, stages = _look(family, cluster, host, machine)
    findings = [*machine.faults, look.fault]
    differences = [found for each in stages.values() for found in each.differences]
    # A unit that must be read again is named by its own finding, if there is one.
    named = [each for each in differences if not isinstance(each.resource, UnitReload)] or differences
    findings += [f"{each.finding}. {RUN_SITE}" for each in named]
    try:
        findings.append(unfinished_restore(family.name))
        findings += (
            [] if look.fault or machine.departed.wholly else family.findings(cluster, host, machine, _facts(stages))
        )
    except (MusterError, OSError) as fault:
        findings.append(str(fault))
    return replace(look, findings=list(dict.fromkeys(filter(None, findings))))


def _outcome(differences: list[Difference]) -> Outcome:
    changes = list(dict.fromkeys(each.change for each in differences))
    return Outcome(changes, [diff for each in differences for diff in each.diffs])


def _still_missing(stages: dict[str, _Compared]) -> str:
    missing = [
        found.change.subject for each in stages.values() if each.wanted.stage.comes_first for found in each.differences
    ]
    if not missing:
        return ""
    fix = "Name real packages, not virtual ones, that hold the daemons."
    return f"It still needs {', '.join(missing)} after installing. {fix}"

"""The steps that bring hosts to a family's stages, and what the run knows of each host meanwhile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from typing import TypeVar

from ..._core.codec import decode, encode
from ..._core.errors import MusterError
from ..._core.records import dataclass
from .. import visit
from ..calls import reference
from ..family import AnyFamily, Stage
from ..machine import Departed
from ..visit import Look, Share
from .run import Run
from .steps import EachHost

Facts = TypeVar("Facts")


@dataclass(frozen=True)
class Looks:
    """The latest look at one host, by family."""

    by_family: dict[str, Look] = field(default_factory=dict)
    # The family's count of `forget_looks` when its look was taken. One that is missing here is out of date.
    taken_at: dict[str, int] = field(default_factory=dict)
    clock_offset: tuple[float, float] = (0, 0)


def share_of(run: Run, family: AnyFamily, host: str) -> Share:
    cluster, own = family.sent_to(run, host)
    return Share(reference(type(family)), encode(cluster), encode(own), departed_for(run, host))


def departed_for(run: Run, host: str) -> Departed:
    return replace(run.recall_or(Departed(), host), everyone=run.recall_or(Departed()).everyone)


def keep_looks(run: Run, host: str, looks: dict[AnyFamily, Look], clock_offset: tuple[float, float]) -> None:
    known = run.recall_or(Looks(), host)
    taken_at = {**known.taken_at, **{family.name: _forgettings(run, family) for family in looks}}
    by_family = {**known.by_family, **{family.name: look for family, look in looks.items()}}
    run.note(Looks(by_family, taken_at, clock_offset), host)
    for family, look in looks.items():
        try:
            family.check_look(run, host, look)
        except MusterError as fault:
            by_family[family.name] = replace(look, fault=look.fault or str(fault))
            run.note(Looks(by_family, taken_at, clock_offset), host)


def forget_looks(run: Run, family: AnyFamily) -> None:
    """For a step that has changed what every host of the family is compared with."""
    run.store.put(_forgettings(run, family) + 1, "forgettings", family.name)


def forget_looks_at(run: Run, host: str) -> None:
    """For a step that has changed the host."""
    run.note(replace(run.recall_or(Looks(), host), taken_at={}), host)


def latest_look(run: Run, family: AnyFamily, host: str) -> Look:
    return run.recall_or(Looks(), host).by_family.get(family.name, Look())


def facts_of(run: Run, family: AnyFamily, host: str, kind: type[Facts]) -> Facts | None:
    facts = latest_look(run, family, host).facts
    return None if facts is None else decode(kind, facts)


def is_outdated(run: Run, family: AnyFamily, host: str) -> bool:
    return run.recall_or(Looks(), host).taken_at.get(family.name) != _forgettings(run, family)


def is_due(run: Run, family: AnyFamily, stage: Stage, host: str) -> bool:
    """Also if that is not known, or if the host has a fault, which the step then looks at again."""
    if not run.has(family, host):
        return False
    look = latest_look(run, family, host)
    return stage.name in look.due or bool(look.fault) or is_outdated(run, family, host)


def stage_step(family: AnyFamily, stage: Stage) -> EachHost:
    def take(run: Run, host: str) -> None:
        apply_stage(run, family, stage, host, share_of(run, family, host))

    return EachHost(stage.title, take, lambda run, host: is_due(run, family, stage, host), stage.waits_for)


def look_step(family: AnyFamily, title: str) -> EachHost:
    """For a family that needs every host's look to be current before it changes any."""
    return EachHost(
        title,
        lambda run, host: look_again(run, family, host),
        lambda run, host: run.has(family, host) and is_outdated(run, family, host),
    )


def refusing_step(title: str, families: Sequence[AnyFamily], earlier: AnyFamily) -> EachHost:
    """Fails a host that one of these families will refuse, before the family `earlier` changes it for nothing."""

    def at_fault(run: Run, host: str) -> list[AnyFamily]:
        return [each for each in families if latest_look(run, each, host).fault] if run.has(earlier, host) else []

    def take(run: Run, host: str) -> None:
        for family in at_fault(run, host):
            look_again(run, family, host)
            _fail_on(latest_look(run, family, host).fault, host)

    return EachHost(title, take, lambda run, host: bool(at_fault(run, host)))


def look_again(run: Run, family: AnyFamily, host: str) -> None:
    caller = run.on(host)
    look = caller.call(visit.look_again, share_of(run, family, host))
    keep_looks(run, host, {family: look}, caller.clock_offset)
    run.warn(*look.warnings)


def apply_stage(run: Run, family: AnyFamily, stage: Stage, host: str, share: Share) -> None:
    if family.name in run.recall_or(Looks(), host).by_family:
        family.check_look(run, host, latest_look(run, family, host))
    caller = run.on(host, {} if run.dry_run else family.secrets_for(run, host, stage))
    applied = caller.call(visit.apply_stage, share, stage.name)
    run.record(host, replace(applied.outcome, warnings=applied.look.warnings))
    if applied.outcome.changes and not run.dry_run:
        forget_looks_at(run, host)
    keep_looks(run, host, {family: applied.look}, caller.clock_offset)
    _fail_on(applied.failure, host)


def _fail_on(fault: str, host: str) -> None:
    if fault:
        raise MusterError(fault if host in fault else f"{host}: {fault}")


def _forgettings(run: Run, family: AnyFamily) -> int:
    return run.store.get(int, "forgettings", family.name) or 0

"""Which hosts have been removed from their schedulers, and the steps that follow from that on every host."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field

from ..._core.records import dataclass
from .. import visit
from ..family import LEAVE
from ..machine import Departed, Gone, Machine
from ..outcome import Outcome
from ..schedulers import AnyScheduler, schedulers_of
from .converging import forget_looks, forget_looks_at, latest_look, share_of
from .run import Run
from .steps import EachHost

Work = Callable[[Machine, list[visit.Share]], Outcome]
# A host is in this group for the sake of its other ones.
_KEEPS_NO_HOST = "cluster_base"


@dataclass(frozen=True)
class Removed:
    """By scheduler, each removed node's host, or empty text if the inventory has none."""

    by_family: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class RosterDue:
    """Noted by a step that has removed a node, or brought one back."""


def note_removed(run: Run, family: AnyScheduler, hosts_by_node: Mapping[str, str]) -> None:
    earlier = run.recall_or(Removed()).by_family
    if earlier.get(family.name, {}) == hosts_by_node:
        return
    removed = {**earlier, family.name: dict(hosts_by_node)}
    run.note(Removed(removed))
    compute = {each.name: each.compute_group for each in schedulers_of(run.inventory)}
    left: dict[str, dict[str, str]] = {host: {} for nodes in earlier.values() for host in nodes.values() if host}
    for name, nodes in removed.items():
        for host in filter(None, nodes.values()):
            left.setdefault(host, {})[name] = compute[name]
    kept = _groups_kept(run, left)
    for host, groups in left.items():
        run.note(Departed(groups, wholly=not kept[host]), host)
    hostless = {node for nodes in removed.values() for node, host in nodes.items() if not host}
    # Such as a node that has been made a login node.
    reused = hostless.intersection(run.inventory.group("all"))
    gone = Gone(
        hosts=sorted(host for host in left if not kept[host]),
        former_nodes=sorted(host for host in left if kept[host].isdisjoint(compute.values())),
        names=sorted(hostless - reused),
    )
    run.note(Departed(everyone=run.store.attach(gone)))
    for each in run.families:
        forget_looks(run, each)


def _groups_kept(run: Run, left: Mapping[str, Mapping[str, str]]) -> dict[str, set[str]]:
    kept: dict[str, set[str]] = {host: set() for host in left}
    for group in {group for family in run.inventory.families for group in family.machine_groups} - {_KEEPS_NO_HOST}:
        for host in kept.keys() & run.inventory.group(group):
            if group not in left[host].values():
                kept[host].add(group)
    return kept


def has_departed(run: Run, host: str) -> bool:
    return bool(run.recall_or(Departed(), host).groups)


def on_all_families(work: Work, run: Run, host: str) -> None:
    shares = [share_of(run, family, host) for family in run.families if run.has(family, host)]
    if shares:
        outcome = run.on(host).call(work, shares)
        run.record(host, outcome)
        if outcome.changes and not run.dry_run:
            forget_looks_at(run, host)


def leaving_step() -> EachHost:
    """For site.yml, which has looked at each host."""

    def due(run: Run, host: str) -> bool:
        looks = (latest_look(run, family, host) for family in run.families)
        return has_departed(run, host) and any(LEAVE.name in look.due for look in looks)

    return EachHost(LEAVE.title, lambda run, host: on_all_families(visit.leave, run, host), due, LEAVE.waits_for)


def roster_step() -> EachHost:
    return EachHost(
        "Tell each host who has left or returned",
        lambda run, host: on_all_families(visit.keep_rosters, run, host),
        lambda run, host: run.find(RosterDue) is not None,
    )

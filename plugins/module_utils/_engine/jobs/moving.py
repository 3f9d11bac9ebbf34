"""What the playbooks remove and resume do on the hosts, once the schedulers have let the nodes go or taken them back.

None of it can fail the playbook, which must work with hosts down and with mistakes elsewhere in the inventory.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._core.records import dataclass
from .. import visit
from ..family import LEAVE
from ..inventory import Inventory
from ..running.caller import UnreachableError
from ..running.departures import RosterDue, Work, has_departed, on_all_families, roster_step
from ..running.run import Run
from ..running.steps import EachHost, Once, Step
from ..schedulers import AnyScheduler, heads_of


@dataclass(frozen=True)
class Moved:
    """Noted for each host whose node has left or returned."""

    if_not_reached: str


def note_moved(run: Run, family: AnyScheduler, hosts_by_node: Mapping[str, str], leaves: bool) -> None:
    if not hosts_by_node or run.dry_run:
        return
    run.note(RosterDue())
    for host in filter(None, hosts_by_node.values()):
        run.note(Moved(family.if_not_reached.format(nodes="{hosts}") if leaves else ""), host)
    if not leaves:
        run.advise(f"Run site.yml, so that {fold(hosts_by_node)} gets back all that its removal took.")
    elif hostless := [node for node, host in hosts_by_node.items() if not host]:
        run.advise(family.if_not_reached.format(nodes=fold(hostless)))


def leaving_steps(inventory: Inventory) -> list[Step]:
    leave = EachHost(
        LEAVE.title, partial(_try, visit.leave), lambda run, host: _has_moved(run, host) and has_departed(run, host)
    )
    return [*_looking_steps(inventory), leave, _tolerant_roster_step()]


def returning_steps(inventory: Inventory) -> list[Step]:
    come_back = EachHost("Start what the removal stopped", partial(_try, visit.come_back), _has_moved, "its services")
    return [*_looking_steps(inventory), _tolerant_roster_step(), come_back]


def _looking_steps(inventory: Inventory) -> list[Step]:
    looks = [
        Once(f"Ask {family.title} for its removed nodes", partial(_ask, family), head, _is_due)
        for family, head in heads_of(inventory).items()
    ]
    return [Once("Check the rest of the inventory", _describe, due=_is_due), *looks]


def _tolerant_roster_step() -> EachHost:
    return replace(roster_step(), take=partial(_try, visit.keep_rosters), due=lambda run, host: _is_due(run))


@dataclass(frozen=True)
class GivenUp:
    """Noted when it is not known what the hosts should have."""


def _is_due(run: Run) -> bool:
    return run.find(RosterDue) is not None and run.find(GivenUp) is None


def _has_moved(run: Run, host: str) -> bool:
    return _is_due(run) and run.find(Moved, host) is not None


def _describe(run: Run) -> None:
    try:
        run.describe(run.inventory.families)
    except MusterError as fault:
        _give_up(run, fault)


def _ask(family: AnyScheduler, run: Run) -> None:
    try:
        family.note_removals(run)
    except MusterError as fault:
        _give_up(run, fault)


def _give_up(run: Run, fault: MusterError) -> None:
    run.note(GivenUp())
    run.advise(f"No key, firewall rule or export has changed: {fault} Run site.yml once that is mended.")


def _try(work: Work, run: Run, host: str) -> None:
    moved = run.find(Moved, host)
    try:
        on_all_families(work, run, host)
    except UnreachableError:
        run.advise("{hosts} could not be reached. Run site.yml once it is back.", host)
    except MusterError as fault:
        run.warn(str(fault))
        run.advise("Run site.yml for {hosts}, once what its warning names is mended.", host)
    else:
        return
    if moved and moved.if_not_reached and work is visit.leave:
        run.advise(moved.if_not_reached, host)

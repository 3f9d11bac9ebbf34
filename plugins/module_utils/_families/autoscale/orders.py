"""What an admin asks for by hand, on nodes that are named."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._core.errors import MusterError
from ..._engine.lifecycle import Wanted, converge
from ..._host.names import short
from .cycle import BatchScaler
from .plan import Action, Plan, Seat


def chosen_seats(plan: Plan, hostnames: Sequence[str], names: Sequence[str]) -> list[Seat]:
    """* is every node that the autoscaler manages."""
    if not (hostnames or names):
        raise MusterError("No node is selected, and that never means all. Give -H or -N.")
    by_hostname = {short(seat.vm.hostname): seat for seat in plan.seats if seat.vm and seat.vm.heading == "Started"}
    by_hostname |= {short(seat.entry.node.name): seat for seat in plan.seats if seat.entry}
    by_name = {seat.vm.name.lower(): seat for seat in plan.seats if seat.vm}
    chosen = [seat for seat in plan.seats if seat.offer] if "*" in (*hostnames, *names) else []
    for word, seat in [
        *((w, by_hostname.get(short(w))) for w in hostnames),
        *((w, by_name.get(w.lower())) for w in names),
    ]:
        if word != "*" and not seat:
            raise MusterError(f"There is no node {word}. `muster scale nodes` lists them. Nothing was changed.")
        chosen += [seat] if seat else []
    return list(dict.fromkeys(chosen))


def bring_to(scaler: BatchScaler, seats: Sequence[Seat], wanted: Wanted) -> dict[str, Any]:
    """Through the lifecycle, so that a drain made here is one that the cycle leaves alone."""
    names = [seat.entry.node.name for seat in seats if seat.entry]
    if wanted.state != "absent" and (absent := [seat.vm.name for seat in seats if seat.vm and not seat.entry]):
        scaler.faults.append(f"{', '.join(absent)} is not in the scheduler. join_nodes adds it.")
    if not names:
        return {}
    nodes = scaler.batch.nodes(lambda name: {}, wanted.state if wanted.state != "online" else "drained")
    result = converge(nodes, names, wanted, scaler.clock, wait=30 if wanted.force else None, dry_run=False)
    scaler.faults += result["failed_nodes"].values()
    return dict(result["nodes"])


def join(scaler: BatchScaler, seats: Sequence[Seat], include_removed: bool) -> None:
    actions = []
    for seat in seats:
        if not (seat.vm and seat.offer):
            scaler.faults.append(f"{_name(seat)} is no VM of a managed node array.")
        elif fault := scaler.settings.hostnames.fault(seat.vm):
            scaler.faults.append(f"{seat.vm.name} {fault}.")
        elif seat.vm.id in scaler.queue.removed_ids and not include_removed:
            scaler.faults.append(f"{seat.vm.name} was removed. Give --include-permanent to join it again.")
        else:
            actions.append(Action("join", short(seat.vm.hostname), "", seat.vm, seat.offer))
    for state in ("present", "online"):
        scaler.join(
            [a for a in actions if a.vm and (a.vm.id in scaler.queue.removed_ids) == (state == "online")], state
        )


def delete(scaler: BatchScaler, seats: Sequence[Seat], force: bool) -> None:
    guarded = [seat for seat in seats if seat.vm and (not seat.offer or seat.vm.keep_alive)]
    scaler.faults += [f"{_name(seat)} has KeepAlive or is not managed, so it is left as it is." for seat in guarded]
    seats = [seat for seat in seats if seat not in guarded]
    after = bring_to(scaler, seats, Wanted("absent", force=force))
    out = [seat for seat in seats if not seat.entry or after[seat.entry.node.name]["state"] == "absent"]
    scaler.power("shutdown", [Action("delete", _name(seat), "", seat.vm) for seat in out])


def _name(seat: Seat) -> str:
    return seat.vm.name if seat.vm else seat.entry.node.name if seat.entry else ""

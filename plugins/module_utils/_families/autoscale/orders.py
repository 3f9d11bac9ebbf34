"""What an admin asks for by hand, on nodes that are named."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._core.errors import MusterError
from ..._engine.lifecycle import Wanted, converge
from ..._host.names import short
from .cycle import BatchScaler
from .plan import Action, NodePair, Plan


def chosen_pairs(plan: Plan, hostnames: Sequence[str], names: Sequence[str]) -> list[NodePair]:
    """The nodes that a command names. * is every node that the autoscaler manages."""
    if not (hostnames or names):
        raise MusterError("No node is selected, and that never means all. Give -H or -N.")
    by_hostname = {short(pair.vm.hostname): pair for pair in plan.pairs if pair.vm and pair.vm.heading == "Started"}
    by_hostname |= {short(pair.entry.node.name): pair for pair in plan.pairs if pair.entry}
    by_name = {pair.vm.name.lower(): pair for pair in plan.pairs if pair.vm}
    chosen = [pair for pair in plan.pairs if pair.offer] if "*" in (*hostnames, *names) else []
    for word, pair in [
        *((w, by_hostname.get(short(w))) for w in hostnames),
        *((w, by_name.get(w.lower())) for w in names),
    ]:
        if word != "*" and not pair:
            raise MusterError(f"There is no node {word}. `muster scale nodes` lists them. Nothing was changed.")
        if pair:
            chosen.append(pair)
    return list(dict.fromkeys(chosen))


def bring_to(scaler: BatchScaler, pairs: Sequence[NodePair], wanted: Wanted) -> dict[str, Any]:
    """Brings the nodes to a state through the lifecycle, so that the cycle leaves a drain alone that is made here."""
    names = [pair.entry.node.name for pair in pairs if pair.entry]
    if wanted.state != "absent" and (absent := [pair.vm.name for pair in pairs if pair.vm and not pair.entry]):
        scaler.faults.append(f"{', '.join(absent)} is not in the scheduler. join_nodes adds it.")
    if not names:
        return {}
    nodes = scaler.batch.nodes(lambda name: {}, wanted.state if wanted.state != "online" else "drained")
    result = converge(nodes, names, wanted, scaler.clock, wait=30 if wanted.force else None, dry_run=False)
    scaler.faults += result["failed_nodes"].values()
    return dict(result["nodes"])


def join(scaler: BatchScaler, pairs: Sequence[NodePair], include_removed: bool) -> None:
    actions = []
    for pair in pairs:
        if not (pair.vm and pair.offer):
            scaler.faults.append(f"{pair_name(pair)} is no VM of a managed node array.")
        elif fault := scaler.settings.hostnames.fault(pair.vm):
            scaler.faults.append(f"{pair.vm.name} {fault}.")
        elif pair.vm.id in scaler.queue.removed_ids and not include_removed:
            scaler.faults.append(f"{pair.vm.name} was removed. Give --include-permanent to join it again.")
        else:
            actions.append(Action("join", short(pair.vm.hostname), "", pair.vm, pair.offer))
    for state in ("present", "online"):
        scaler.join(
            [a for a in actions if a.vm and (a.vm.id in scaler.queue.removed_ids) == (state == "online")], state
        )


def delete(scaler: BatchScaler, pairs: Sequence[NodePair], force: bool) -> None:
    guarded = [pair for pair in pairs if pair.vm and (not pair.offer or pair.vm.keep_alive)]
    scaler.faults += [f"{pair_name(pair)} has KeepAlive or is not managed, so it is left as it is." for pair in guarded]
    pairs = [pair for pair in pairs if pair not in guarded]
    after = bring_to(scaler, pairs, Wanted("absent", force=force))
    out = [pair for pair in pairs if not pair.entry or after[pair.entry.node.name]["state"] == "absent"]
    scaler.power("shutdown", [Action("delete", pair_name(pair), "", pair.vm) for pair in out])


def pair_name(pair: NodePair) -> str:
    if pair.vm:
        return pair.vm.name
    return pair.entry.node.name if pair.entry else ""

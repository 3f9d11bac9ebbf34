"""Creating VMs by hand for PBS or Grid Engine. The cycle joins them, and stops them when idle like any other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.cyclecloud.client import NodeSet
from ..._drivers.cyclecloud.replies import Node as Vm
from .buckets import Buckets
from .budget import Budget
from .constraints import compiled, literal
from .cycle import AUTOSCALED, BatchScaler
from .model import Offer
from .settings import merged

_WHERE = "The constraint"


@dataclass(frozen=True)
class Order:
    """Room for `slots` tasks. With `one_each`, that is as many VMs."""

    slots: int = 1
    one_each: bool = True
    expressions: Sequence[Any] = ()
    placement_group: str = ""
    name_format: str | None = None
    configuration: Mapping[str, Any] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)


def chosen_offers(scaler: BatchScaler, order: Order) -> Counter[Offer]:
    """How many VMs of each kind, in the order in which a cycle would take them. It is all of them, or an error."""
    holds = compiled(list(order.expressions), _WHERE)
    scaler.look()
    paused = scaler.memory.paused(scaler.clock.now())
    buckets = Buckets(scaler.cloud.cluster(), scaler.cloud.nodes(), scaler.settings, scaler.batch.name, paused)
    offers = (scaler.batch.completed(buckets.offer(*each, order.placement_group), None) for each in buckets)
    budget, left, chosen, obstacles = Budget(), order.slots, Counter[Offer](), []
    for offer in (each for each in offers if holds(each.values)):
        each = 1 if order.one_each else max(min(_copies(offer, order.expressions), default=1), 1)
        granted, binding = (0, None) if offer.closed else budget.grant(offer.limits, -(-left // each))
        chosen[offer], left = granted, left - granted * each
        if left <= 0:
            break
        obstacles.append(f"{offer.bucket}: {f'no room in {binding.name}' if binding else offer.closed}")
    if left > 0:
        why = "; ".join(obstacles) or "no bucket of a managed node array suits. `muster scale buckets` lists them"
        raise MusterError(f"There is room for {order.slots - left} of {order.slots} ({why}). Nothing was created.")
    if order.name_format and "%d" not in order.name_format and sum(chosen.values()) > 1:
        raise MusterError(f"--name-format {order.name_format} names one VM only. Put %d in it.")
    return +chosen


def create(scaler: BatchScaler, order: Order, chosen: Counter[Offer]) -> list[Vm]:
    configuration = merged(order.configuration, AUTOSCALED)
    sets = [
        NodeSet(
            offer.nodearray,
            count,
            order.name_format,
            offer.machine_type,
            order.placement_group,
            merged(order.attributes.get("Configuration", {}), configuration),
            order.attributes,
        )
        for offer, count in chosen.items()
    ]
    made, messages = scaler.cloud.create(sets)
    if len(made) < (asked := sum(chosen.values())):
        why = "; ".join(filter(None, messages)) or "it gave no reason"
        scaler.faults.append(f"CycleCloud made {len(made)} of {asked} VMs ({why}).")
    return made


def _copies(offer: Offer, expressions: Sequence[Any]) -> Iterator[int]:
    """For each amount that a task takes, how often the VM has it."""
    for expression in expressions:
        if isinstance(expression, list):
            yield from _copies(offer, expression)
            continue
        yield from _copies(offer, expression.get("and", []))
        if expression.get("exclusive"):
            yield 1
        for name, given in expression.items():
            has, takes = offer.values.get(name), literal(given, _WHERE)
            if not name.startswith("node.") and isinstance(has, (int, float)) and _is_amount(takes):
                yield int(has // takes)


def _is_amount(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and value > 0

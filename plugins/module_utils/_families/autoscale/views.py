"""Nodes, buckets and jobs as rows, and the columns that CycleCloud's autoscalers have for them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from .batch import Entry
from .budget import Budget
from .model import Machine, Offer, Request, Size, Values, amounts
from .plan import NodePair, Plan

_COLUMN = re.compile(r"(?:([^@]+)@)?([*/]?)([\w.-]+)(?:\[(-?[0-9]{0,9})(:(-?[0-9]{0,9}))?\])?(?::(.*))?")


@dataclass(frozen=True)
class Row:
    values: Values
    free: Mapping[str, float]

    def cell(self, name: str, kind: str) -> Any:
        total = self.values.get(f"node.{name}", self.values.get(name))
        free = self.free.get(name, total)
        if isinstance(total, Size):
            free = Size.in_bytes(free, total.unit)
        elif isinstance(free, float) and free.is_integer():
            free = int(free)
        return {"": total, "*": free, "/": None if total is None else f"{free}/{total}"}[kind]


def table(rows: Sequence[Row], columns: Sequence[str], whole: bool) -> tuple[list[str], list[dict[str, Any]]]:
    """The headings and the cells. `whole` leaves out the slices."""
    if list(columns) == ["all"]:
        columns = sorted({key.removeprefix("node.") for row in rows for key in row.values if key[0] != "@"})
    parsed = {}
    for column in columns:
        if not (match := _COLUMN.fullmatch(column.strip())):
            raise MusterError(f"The column {column!r} is none of x, *x, /x, alias@x, x[:8] and x:default.")
        parsed[match[1] or match[2].strip("/") + match[3]] = match
    return list(parsed), [{heading: _cell(row, match, whole) for heading, match in parsed.items()} for row in rows]


def _cell(row: Row, column: re.Match[str], whole: bool) -> Any:
    _alias, kind, name, start, is_range, end, default = column.groups()
    value = row.cell(name if name in row.values else name.lower(), kind)
    if value is None:
        return default
    value = str(value) if isinstance(value, Size) else sorted(value) if isinstance(value, (tuple, frozenset)) else value
    if start is None or whole:
        return value
    low, high = (int(each) if each and each != "-" else None for each in (start, end))
    text = ",".join(value) if isinstance(value, list) else str(value)
    return text[low:high] if is_range else text[low or 0 :][:1]


def node_rows(plan: Plan, with_new: bool) -> Iterator[Row]:
    yield from map(_pair_row, plan.pairs)
    for machine in plan.demand.new if with_new else ():
        yield _new_row(machine.dormant, machine)


def new_rows(offers: Iterable[Offer]) -> Iterator[Row]:
    return (_new_row(offer, None) for offer in offers)


def _new_row(offer: Offer | None, machine: Machine | None) -> Row:
    own = {"name": f"{offer and offer.nodearray}-new", "exists": False, "reason": "create"}
    return _row(offer, machine, {**own, "hostname": "tbd", "managed": True, "state": "Off"})


def _pair_row(pair: NodePair) -> Row:
    vm, node = pair.vm, pair.entry and pair.entry.node
    own: dict[str, Any] = {"exists": bool(vm), "managed": bool(pair.offer), "reason": pair.note}
    if node:
        own |= {"name": node.name, "hostname": node.name, "scheduler_state": node.state, "job_ids": node.jobs}
    if vm:
        own |= {"name": vm.name, "hostname": vm.hostname or vm.private_ip or "tbd", "private_ip": vm.private_ip}
        own |= {"state": vm.status, "keep_alive": vm.keep_alive, "nodearray": vm.nodearray, "vm_size": vm.machine_type}
        own["ccnodeid"] = vm.id
    return _row(pair.offer, pair.machine or (pair.entry.machine if pair.entry else None), own)


def _row(offer: Offer | None, machine: Machine | None, own: Mapping[str, Any]) -> Row:
    job_ids = tuple(dict.fromkeys([*own.get("job_ids", ()), *(machine.job_ids if machine else ())]))
    own = {**own, "job_ids": job_ids, "required": bool(job_ids), "hostgroups": offer.hostgroups if offer else ()}
    values = {**(machine.values if machine else {}), **(offer.values if offer else {})}
    return Row({**values, **{f"node.{key}": value for key, value in own.items()}}, machine.free if machine else {})


def bucket_rows(plan: Plan) -> Iterator[Row]:
    for offer in plan.offers:
        room, binding = Budget().room(offer.limits, 10**6)
        own = {
            "available_count": 0 if offer.closed else room,
            "limited_by": offer.closed or (binding and binding.name),
            "hostgroups": offer.hostgroups,
            "limits": {limit.name: max(int(limit.room // limit.cost), 0) for limit in offer.limits if limit.cost},
        }
        yield Row({**offer.values, **{f"node.{key}": value for key, value in own.items()}}, amounts(offer.values))


def job_record(request: Request) -> dict[str, Any]:
    shape = request.shape
    chunks = [
        {"count": chunk.copies, "uses": dict(chunk.uses), "wants": [list(want) for want in chunk.wants]}
        for chunk in shape.chunks
    ]
    placement = {"scatter": shape.scatter, "exclusive": shape.exclusive, "colocated": bool(shape.group)}
    return {
        "name": request.job_id,
        "iterations": request.tasks,
        "blocked": request.blocked,
        "chunks": chunks,
        **placement,
    }


def entry_record(entry: Entry) -> dict[str, Any]:
    node, machine = entry.node, entry.machine
    limited = {name: value for name, value in machine.values.items() if name[0] != "@" and value != float("inf")}
    standing = {key: value for key, value in asdict(node).items() if key in ("reason", "fault")}
    return {
        "hostname": node.name,
        "ccnodeid": entry.node_id,
        "state": node.state,
        "job_ids": node.jobs,
        **standing,
        "resources": limited,
        "available": {name: left for name, left in machine.free.items() if name in limited},
    }

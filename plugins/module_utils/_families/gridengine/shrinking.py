"""The queued jobs that fewer slots or other complex values on hosts would leave with nowhere to run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.client import GridEngine
from ..._drivers.gridengine.complexes import ComplexTable
from ..._drivers.gridengine.replies import QueueInstance, assignments, parse_objects
from ..._engine.joining.admission import HOLD_MARK, NODE_ID
from ..._host.names import short
from .access import Usersets
from .hosts import Changes, Host
from .placing import Judge, Setup


def may_shrink(host: Host, changes: Changes) -> bool:
    """A cloud node does not count, since the autoscaler starts another for a job."""
    altered = {*changes.values, *changes.unset} - {HOLD_MARK, NODE_ID}
    has_fewer = any(_slots_after(each, changes) < each.slots for each in host.instances)
    return bool(host.stored) and NODE_ID not in host.values and (bool(altered) or has_fewer)


def stranded_by(engine: GridEngine, cell: Cell, table: ComplexTable, changes: Mapping[str, Changes]) -> list[str]:
    """`changes` go by the hosts' short names."""
    if all(job.hosts for job in cell.jobs):
        return []
    hosts = {name: _host_after(each, changes.get(short(name), Changes())) for name, each in cell.hosts.items()}
    instances = [
        replace(each, slots=_slots_after(each, changes.get(short(each.host), Changes()))) for each in cell.instances
    ]
    environments = engine.objects("pe")
    (everywhere,) = parse_objects(engine.show("-se", "global"), "hostname").values()
    before, after = Setup(cell, environments), Setup(replace(cell, hosts=hosts, instances=instances), environments)
    return Judge(before, after, table, Usersets(engine), everywhere["complex_values"]).stranded()


def _slots_after(instance: QueueInstance, changes: Changes) -> int:
    return int(changes.slots.get(instance.queue) or instance.slots)


def _host_after(attributes: Mapping[str, str], changes: Changes) -> dict[str, str]:
    values = {**assignments(attributes["complex_values"]), **changes.values}
    kept = ",".join(f"{name}={text}" for name, text in values.items() if name not in changes.unset)
    return {**attributes, "complex_values": kept or "NONE"}

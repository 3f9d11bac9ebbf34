"""From the inventory to what each compute node must have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from ..._core.errors import MusterError
from ..._engine.family import AnyFamily, Spec
from ..._engine.inventory import Inventory
from ..._engine.needs import NodeNeeds
from ..._engine.schedulers import AnyScheduler, heads_of, schedulers_of
from .spec import ASKED_BY_THE_HEAD, AskedNodes, ReadyHost

_SWITCH, _IMAGES = "readiness_enabled", "autoscale_image"
_GROUPS_WITH_NEEDS = ("cluster_base", "directory", "software")
_VARIABLES_WITH_NEEDS = ("cluster_mounts", "cluster_packages")


def nodes_of(inventory: Inventory) -> list[str]:
    groups = [*(each.compute_group for each in schedulers_of(inventory)), _IMAGES]
    return list(dict.fromkeys(name for group in groups for name in inventory.group(group)))


def is_used(inventory: Inventory) -> bool:
    return bool(nodes_of(inventory)) and (_has_needs(inventory) or inventory.declares(_SWITCH))


def watches_any(inventory: Inventory, group: str) -> bool:
    """Whether any node of that compute group is watched, or any image."""
    by_default, names = _has_needs(inventory), [*inventory.group(group), *inventory.group(_IMAGES)]
    return any(_is_watched(inventory, name, by_default) for name in names)


def port_of(inventory: Inventory) -> int:
    return inventory.variables("readiness", nodes_of(inventory)[0]).within("readiness_port", 1, 1023)


def needs_of(inventory: Inventory, families: Sequence[AnyFamily], name: str) -> NodeNeeds:
    return reduce(or_, (family.needs(inventory, name) for family in families), NodeNeeds())


def describe_readiness(inventory: Inventory) -> Spec[int, ReadyHost]:
    port, by_default, heads = port_of(inventory), _has_needs(inventory), heads_of(inventory)
    families, hosts = [each for each in inventory.families if each.is_used(inventory)], {}
    for host in inventory.checked("readiness", (name for name in nodes_of(inventory) if name in inventory.in_run)):
        if host["readiness_port"] != port:
            raise MusterError(f"{host.where('readiness_port')} differs from {port}. Set it once, in group_vars/all.")
        is_image = inventory.is_in(host.name, _IMAGES)
        own = (
            heads
            if is_image
            else [each for each in schedulers_of(inventory) if inventory.is_in(host.name, each.compute_group)]
        )
        is_watched = _is_watched(inventory, host.name, by_default)
        hosts[host.name] = ReadyHost(
            host.name,
            {each.name: dict(each.location(host.variables)) for each in own},
            needs_of(inventory, families, host.name) if is_watched else None,
            host["readiness_infiniband"],
        )
    asking = {family: head for family, head in heads.items() if family.name in ASKED_BY_THE_HEAD}
    for head in (name for name in dict.fromkeys(asking.values()) if name in inventory.in_run):
        asked = _asked_by(inventory, head, [family for family in asking if asking[family] == head], port)
        hosts[head] = replace(hosts.get(head, ReadyHost(head)), asked=inventory.attach(asked))
    return Spec(port, hosts)


def _asked_by(inventory: Inventory, head: str, schedulers: Sequence[AnyScheduler], port: int) -> AskedNodes:
    return AskedNodes(
        port,
        {each.name: dict(each.location(inventory.variables_of(head))) for each in schedulers},
        {
            each.name: sorted(
                each.node_name(inventory.variables_of(name)) for name in inventory.group(each.compute_group)
            )
            for each in schedulers
        },
    )


def _has_needs(inventory: Inventory) -> bool:
    return any(map(inventory.group, _GROUPS_WITH_NEEDS)) or inventory.declares(*_VARIABLES_WITH_NEEDS)


def _is_watched(inventory: Inventory, name: str, by_default: bool) -> bool:
    chosen: bool | None = inventory.variables("readiness", name)[_SWITCH]
    return by_default if chosen is None else chosen

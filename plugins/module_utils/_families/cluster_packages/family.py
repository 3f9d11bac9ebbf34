"""The site's own packages."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._core.errors import MusterError
from ..._engine.family import Contents, Family, Spec, install_stage
from ..._engine.inventory import FamilyVariables, Inventory, checked
from ..._engine.machine import Machine
from ..._engine.needs import NodeNeeds
from ..._engine.resources.system import Package

INSTALL = install_stage("Install the site's packages")
_VARIABLE = "cluster_packages"


class ClusterPackages(Family[bool, list[str]]):
    name = role = "cluster_packages"
    stands_alone = False
    cluster_type, host_type = bool, list[str]
    stage_order = (INSTALL,)

    def is_used(self, inventory: Inventory) -> bool:
        return inventory.declares(_VARIABLE)

    def needs(self, inventory: Inventory, name: str) -> NodeNeeds:
        return NodeNeeds(packages=_packages_of(inventory, inventory.variables(self.name, name)))

    def describe(self, inventory: Inventory) -> Spec[bool, list[str]]:
        hosts = inventory.checked(self.name, (name for name in inventory.members if name in inventory.in_run))
        return Spec(True, {host.name: own for host in hosts if (own := _packages_of(inventory, host))})

    def stages(self, cluster: bool, host: list[str], machine: Machine) -> Iterator[Contents]:
        yield Contents(INSTALL, list(map(Package, host)))


def _packages_of(inventory: Inventory, host: FamilyVariables) -> list[str]:
    by_group = inventory.derived(_by_group, host, _VARIABLE)
    inventory.check_groups(by_group, host.where(_VARIABLE))
    return sorted({name for group, names in by_group.items() if inventory.is_in(host.name, group) for name in names})


def _by_group(host: FamilyVariables) -> dict[str, list[str]]:
    by_group = {}
    for group, given in (host[_VARIABLE] or {}).items():
        where = f"{host.where(_VARIABLE)}: {group}"
        by_group[group] = checked(given, {"type": "list", "elements": "str", "default": []}, where)
        for name in (name for name in by_group[group] if not re.fullmatch(r"\w[\w.+-]*(?<!-)", name, re.ASCII)):
            raise MusterError(f"{where} has {name!r}. Give a package's name, with no version.")
    return by_group


FAMILY = ClusterPackages()

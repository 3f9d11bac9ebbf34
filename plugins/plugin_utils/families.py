"""For each family, the function that checks its part of the inventory and describes its hosts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from .apps_inventory import describe_apps
from .autoscale_inventory import describe_autoscale
from .hostname_inventory import describe_names
from .hpcpack_inventory import describe_hpcpack
from .join_inventory import FAMILIES, describe_family
from .machines_inventory import describe_machines
from .program import staged_program
from .slurm_host import GROUPS
from .slurm_inventory import SlurmInventory
from .telemetry_inventory import TelemetryInventory
from .variables import Inventory

_WITHOUT_SLURM = [
    "hpcpack_compute",
    "cluster_base",
    *(group for family in FAMILIES.values() for group in family.groups),
]


def _slurm(inventory: Inventory) -> dict[str, Any]:
    if any(map(inventory.group, _WITHOUT_SLURM)) and not any(map(inventory.group, GROUPS)):
        return {"present": False, "hosts": {}}
    slurm = SlurmInventory(inventory.groups, inventory.variables_of)
    return {"present": True, "warnings": slurm.warnings, **slurm.describe(inventory.in_run)}


def _telemetry(inventory: Inventory) -> dict[str, Any]:
    if not inventory.group("telemetry"):
        return {"hosts": {}}
    return TelemetryInventory(inventory.groups, inventory.variables_of).describe(inventory.in_run, staged_program())


def _hostname(inventory: Inventory) -> dict[str, Any]:
    return describe_names(map(inventory.variables_of, inventory.group("all")), inventory.in_run)


DESCRIBERS: dict[str, Callable[[Inventory], dict[str, Any]]] = {
    "hostname": _hostname,
    "cluster_base": describe_machines,
    "slurm": _slurm,
    **{name: partial(describe_family, family) for name, family in FAMILIES.items()},
    "autoscale": describe_autoscale,
    "hpcpack": describe_hpcpack,
    "apps": describe_apps,
    "telemetry": _telemetry,
}

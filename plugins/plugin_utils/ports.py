"""The ports that each host must open to the cluster's other hosts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..module_utils._families.slurm.settings import Settings
from ..module_utils._families.telemetry.config import SCHEDULERS
from ..module_utils._families.telemetry.member import EXPORTER_PORT
from .apps_inventory import port_range
from .join_inventory import HEAD_GROUPS
from .slurm_host import GROUPS
from .variables import Inventory, RoleVariables

_FIXED = {
    "pbs_server": ["15001-15004", "17001"],
    "pbs_compute": ["15002-15003"],
    "gridengine_master": ["6444"],
    "gridengine_compute": ["6445"],
    "hpcpack_compute": ["40002"],
}
CLUSTER_GROUPS = (*GROUPS, *_FIXED, "telemetry", "cluster_base", "cluster_storage")


def ports_by_group(inventory: Inventory) -> dict[str, list[str]]:
    """Each is as in 6817/tcp. A setting that names a port is read from the group's first host."""
    found = {group: list(ports) for group, ports in _FIXED.items()}
    for group, port in _configured(inventory):
        found.setdefault(group, []).append(str(port))
    return {
        group: [f"{port}/tcp" for port in ports if re.fullmatch(r"[0-9]+(-[0-9]+)?", port)]
        for group, ports in found.items()
    }


def _configured(inventory: Inventory) -> Iterator[tuple[str, object]]:
    def first(group: str, role: str) -> list[RoleVariables]:
        return [RoleVariables(inventory.variables_of(name), role) for name in inventory.group(group)[:1]]

    for head in first("slurm_controller", "slurm_install"):
        conf = Settings.from_yaml(head["slurm_conf"], head.where("slurm_conf"))
        yield "slurm_controller", conf.get("SlurmctldPort", "6817")
        yield from ((group, conf.get("SlurmdPort", "6818")) for group in ("slurm_compute", "slurm_login"))
        # srun may be called on any of them.
        yield from ((group, conf.get("SrunPortRange", "60001-63000")) for group in GROUPS[:3])
        rest = (first("slurm_rest", "slurm_install") or [head])[0]["slurm_rest_listen"].rpartition(":")[2]
        yield (
            ("slurm_rest" if inventory.group("slurm_rest") or not inventory.group("telemetry") else "slurm_controller"),
            rest,
        )
        if head.name in inventory.group("autoscale"):
            yield "slurm_controller", RoleVariables(head.variables, "autoscale")["autoscale_port"]
    for host in first("slurm_database", "slurm_install"):
        yield (
            "slurm_database",
            Settings.from_yaml(host["slurm_dbd_conf"], host.where("slurm_dbd_conf")).get("DbdPort", "6819"),
        )
    for host in first("apps", "apps"):
        yield "slurm_compute", "-".join(map(str, port_range(host)))
    for host in first("telemetry", "telemetry"):
        yield from ((group, EXPORTER_PORT) for group in CLUSTER_GROUPS if host["telemetry_node_exporter"])
        for at, scheduler in enumerate(SCHEDULERS):
            yield "telemetry" if scheduler == "slurm" else HEAD_GROUPS[scheduler], host["telemetry_port"] + at

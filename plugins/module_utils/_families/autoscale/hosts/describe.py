"""From the inventory to each autoscaler's settings and each image's. No host is contacted."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..module_utils._core.errors import MusterError
from ..module_utils._engine.joining.hosts import Member as JoiningMember
from ..module_utils._families.autoscale.hosts.inspection import Member
from ..module_utils._families.autoscale.settings import LOGIN_PATH, Settings, merged
from ..module_utils._families.slurm.cloud_nodes import HOOKS
from ..module_utils._families.slurm.settings import Settings as SlurmSettings
from .join_inventory import FAMILIES, HEAD_GROUPS, location_for, node_name, own_variables
from .program import staged_program
from .slurm_host import GROUPS, SlurmHost
from .slurm_inventory import SlurmInventory
from .variables import Inventory, RoleVariables

_CLUSTER_GROUPS = (*GROUPS, *(group for family in FAMILIES.values() for group in family.groups))


def describe_autoscale(inventory: Inventory) -> dict[str, Any]:
    heads, members = {}, []
    program = staged_program() if inventory.group("autoscale") else {}
    for host in inventory.checked("autoscale", inventory.group("autoscale")):
        leads = [name for name, group in HEAD_GROUPS.items() if inventory.group(group)[:1] == [host.name]]
        scheduler = _one_of(
            leads, host, f"is in autoscale, and must be the first host of {' or '.join(HEAD_GROUPS.values())}"
        )
        heads[scheduler] = host
        interval = host.within("autoscale_interval", 1, 3600)
        members.append(
            Member(
                host.name,
                "head",
                scheduler,
                program,
                host["autoscale_mode"],
                interval,
                _config(inventory, host, scheduler),
            )
        )
        backups = inventory.group("slurm_controller")[1:] if scheduler == "slurm" else []
        members += [Member(name, "backup", scheduler, program) for name in backups]
    for host in inventory.checked("autoscale", inventory.group("autoscale_image")):
        if taken := [group for group in _CLUSTER_GROUPS if group in host.variables.raw["group_names"]]:
            raise MusterError(
                f"{host.name} is in autoscale_image and {taken[0]}. An image holds no key: use another host."
            )
        scheduler = _one_of(list(heads), host, "is in autoscale_image, and needs its head in autoscale")
        members.append(
            Member(host.name, "image", scheduler, program, config=_image(inventory, host, heads[scheduler], scheduler))
        )
    hosts = {
        each.name: {"member": asdict(each), "head": heads[each.scheduler].name, "looks_alone": True}
        for each in members
        if each.name in inventory.in_run
    }
    return {"hosts": hosts}


def _one_of(schedulers: list[str], host: RoleVariables, otherwise: str) -> str:
    chosen = [name for name in schedulers if host["autoscale_scheduler"] in (None, name)]
    if len(chosen) > 1:
        raise MusterError(f"{host.name} could scale {' or '.join(chosen)}. Set its autoscale_scheduler.")
    if not chosen:
        raise MusterError(f"{host.name} {otherwise}. Correct the groups, or its autoscale_scheduler.")
    return chosen[0]


def _config(inventory: Inventory, host: RoleVariables, scheduler: str) -> dict[str, Any]:
    given, where = host["autoscale_settings"], host.where("autoscale_settings")
    for key in {"password", "include", "muster", "format"} & given.keys():
        raise MusterError(f"{where} has {key}, which the role sets. A password goes in autoscale_password.")
    own = {
        "scheduler": scheduler,
        **{key: host[f"autoscale_{key}"] for key in ("ca_path", "nodearrays")},
        "capacity_backoff": host.within("autoscale_capacity_backoff", 0, 86400),
        "location": location_for(scheduler, host.variables),
    }
    if scheduler == "slurm":
        _check_power_saving(host)
        own["port"] = host.within("autoscale_port", 1024, 65535)
        own["node"] = SlurmInventory(inventory.groups, inventory.variables_of).shared_by_cloud_nodes()
    ours = {
        **{key: host[f"autoscale_{key}"] for key in ("url", "username", "idle_timeout", "boot_timeout")},
        "cluster_name": host["autoscale_cluster"],
        "verify_certificates": host["autoscale_validate_certs"],
        "read_only": host["autoscale_mode"] != "active",
        "muster": own,
    }
    config: dict[str, Any] = merged(ours, given)
    Settings.of(config, where)
    return {**config, "include": [LOGIN_PATH.name]}


def _check_power_saving(host: RoleVariables) -> None:
    where = host.where("slurm_conf")
    conf = SlurmSettings.from_yaml(SlurmHost(host.variables)["slurm_conf"], where)
    for key in filter(conf.get, (*HOOKS, "SuspendTime") if host["autoscale_mode"] == "active" else ()):
        raise MusterError(
            f"{where} has {key}: {conf.get(key)}, so something else powers nodes up and down. "
            "Drop it, or set autoscale_mode: shadow."
        )


def _image(inventory: Inventory, host: RoleVariables, head: RoleVariables, scheduler: str) -> dict[str, Any]:
    if scheduler != "slurm":
        family = FAMILIES[scheduler]
        own = own_variables(family, family.variables(host.variables))
        return {
            "scheduler": scheduler,
            "member": asdict(JoiningMember(host.name, node_name(head.variables), False, True, own)),
        }
    slurm = SlurmInventory(inventory.groups, inventory.variables_of)
    member = SlurmHost(host.variables).describe(["slurm_compute"], slurm.shared())["member"]
    if member["health"]:
        # Its path on the control node differs from run to run.
        member["health"]["program"] = {**member["health"]["program"], "source": ""}
    return {
        "scheduler": scheduler,
        "member": member,
        "head": SlurmHost(head.variables).address,
        "port": head["autoscale_port"],
    }

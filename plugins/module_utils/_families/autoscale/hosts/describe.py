"""From the inventory to each autoscaler's settings and each image's. No host is contacted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...._core.codec import encode
from ...._core.errors import MusterError
from ...._engine.family import Spec
from ...._engine.inventory import FamilyVariables, Inventory
from ...._engine.schedulers import AnyScheduler, Location, heads_of, schedulers_of
from ...slurm.cloud_nodes import HOOKS
from ...slurm.describe import SlurmInventory
from ...slurm.settings import Settings as SlurmSettings
from ...slurm.variables import SlurmVariables
from ..settings import LOGIN_PATH, Settings, merged
from .spec import CA_COPY_PATH, Autoscale, AutoscaleHost, JoinSettings, backup_controllers


def describe_autoscale(inventory: Inventory) -> Spec[Autoscale, AutoscaleHost]:
    schedulers = {family.name: family for family in schedulers_of(inventory) if family.node_service}
    heads, hosts = {}, {}
    backups = backup_controllers(inventory)
    for host in inventory.checked("autoscale", [name for name in inventory.group("autoscale") if name not in backups]):
        leads = [family.name for family, head in heads_of(inventory).items() if head == host.name]
        groups = " or ".join(family.head_group for family in schedulers.values())
        scheduler = _one_of(leads, host, f"is in autoscale, and must be the first host of {groups}")
        heads[scheduler], interval = host, host.within("autoscale_interval", 1, 3600)
        config = _config(inventory, host, schedulers[scheduler])
        hosts[host.name] = AutoscaleHost(host.name, "head", scheduler, host["autoscale_mode"], interval, config)
        for name in backups if scheduler == "slurm" else ():
            hosts[name] = _as_backup(
                hosts[host.name], name, schedulers[scheduler].location(inventory.variables_of(name))
            )
    cluster_groups = [group for family in schedulers.values() for group in family.groups]
    for host in inventory.checked("autoscale", inventory.group("autoscale_image")):
        if taken := [group for group in cluster_groups if group in host.variables.raw["group_names"]]:
            raise MusterError(
                f"{host.name} is in autoscale_image and {taken[0]}. An image holds no key: use another host."
            )
        scheduler = _one_of(list(heads), host, "is in autoscale_image, and needs its head in autoscale")
        join = _join_settings(inventory, host.name, heads[scheduler], schedulers[scheduler])
        hosts[host.name] = AutoscaleHost(host.name, "image", scheduler, join=join)
    machines = (
        name for family in inventory.families for group in family.machine_groups for name in inventory.group(group)
    )
    for name in machines if "slurm" in heads else ():
        hosts.setdefault(name, AutoscaleHost(name, "other", "slurm"))
    in_run = {name: host for name, host in hosts.items() if name in inventory.in_run}
    running = [head.name for head in heads.values() if head["autoscale_mode"] != "off"]
    following = {name: heads["slurm"].name for name in backups if name in hosts and hosts[name].mode != "off"}
    cluster = Autoscale(running, running_backups=following)
    if "slurm" in heads:
        config = hosts[heads["slurm"].name].config
        address = config["muster"]["node"]["controller_addresses"][0]
        cluster = replace(cluster, primary_address=address, cloud_cluster=config["cluster_name"])
    return Spec(cluster, in_run)


def _as_backup(head: AutoscaleHost, name: str, location: Location) -> AutoscaleHost:
    """A backup controller has the primary's settings, so that it scales the same way when it takes over."""
    own = {**head.config["muster"], "location": dict(location)}
    if own["ca_path"]:
        own["ca_path"] = str(CA_COPY_PATH)
    return replace(head, name=name, part="backup", config={**head.config, "muster": own})


def _one_of(schedulers: list[str], host: FamilyVariables, otherwise: str) -> str:
    chosen = [name for name in schedulers if host["autoscale_scheduler"] in (None, name)]
    if len(chosen) > 1:
        raise MusterError(f"{host.name} could scale {' or '.join(chosen)}. Set its autoscale_scheduler.")
    if not chosen:
        raise MusterError(f"{host.name} {otherwise}. Correct the groups, or its autoscale_scheduler.")
    return chosen[0]


def _config(inventory: Inventory, host: FamilyVariables, family: AnyScheduler) -> dict[str, Any]:
    given, where = host["autoscale_settings"], host.where("autoscale_settings")
    if reserved := {"password", "include", "muster", "format"} & given.keys():
        raise MusterError(f"{where} has {min(reserved)}, which the role sets. A password goes in autoscale_password.")
    own = {
        "scheduler": family.name,
        **{key: host[f"autoscale_{key}"] for key in ("ca_path", "nodearrays")},
        "capacity_backoff": host.within("autoscale_capacity_backoff", 0, 86400),
        "location": dict(family.location(host.variables)),
    }
    if family.name == "slurm":
        _check_power_saving(host)
        own["port"] = host.within("autoscale_port", 1024, 65535)
        # The controller tells a new VM these, so that a change to them needs no new image.
        own["node"] = encode(SlurmInventory(inventory).shared())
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


def _check_power_saving(host: FamilyVariables) -> None:
    where = host.where("slurm_conf")
    conf = SlurmSettings.from_yaml(SlurmVariables(host.variables)["slurm_conf"], where)
    key = next(filter(conf.get, (*HOOKS, "SuspendTime")), None)
    if key and host["autoscale_mode"] == "active":
        raise MusterError(
            f"{where} has {key}: {conf.get(key)}, so something else powers nodes up and down. "
            "Drop it, or set autoscale_mode: shadow."
        )


def _join_settings(inventory: Inventory, name: str, head: FamilyVariables, family: AnyScheduler) -> JoinSettings:
    member = encode(family.describe_image(inventory, name))
    if family.name != "slurm":
        return JoinSettings(family.name, member)
    backups = [SlurmVariables(inventory.variables_of(each)).address for each in backup_controllers(inventory)]
    return JoinSettings(family.name, member, SlurmVariables(head.variables).address, head["autoscale_port"], backups)

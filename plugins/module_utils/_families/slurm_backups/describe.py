"""From the inventory to who backs up what, and where its copy goes. No host is contacted."""

from __future__ import annotations

from dataclasses import replace

from ..._core.errors import MusterError, did_you_mean
from ..._engine.family import Spec
from ..._engine.inventory import FamilyVariables, Inventory
from ..._engine.schedulers import schedulers_of
from ..._host.names import check_path
from ..slurm.database import uses_site_server
from ..slurm.variables import SlurmVariables, location_of
from .spec import BackupHost, Policy

_COPY_TO = "slurm_backup_copy_to"


def describe_backups(inventory: Inventory) -> Spec[Policy, BackupHost]:
    controllers, databases = inventory.group("slurm_controller"), inventory.group("slurm_database")[:1]
    (primary,) = inventory.checked("slurm_backups", controllers[:1])
    policy = Policy(
        primary.within("slurm_backup_every_hours", 0, 24 * 366),
        primary.within("slurm_backup_automatic_keep", 1, 10000),
        primary.within("slurm_backup_megabytes", 1, 2**30),
        is_split=databases not in ([], [primary.name]),
    )
    keepers = _keepers(inventory, primary)
    # A host that was the primary, or kept copies, stops doing so.
    hosts = {name: BackupHost() for name in (*controllers, *databases, *keepers)}
    for part, name in zip(("state", "database"), [primary.name, *databases] if policy.every_hours else []):
        own = SlurmVariables(inventory.variables_of(name))
        check_path(own["slurm_backup_folder"], own.where("slurm_backup_folder"))
        hosts[name] = replace(
            hosts[name],
            parts=[*hosts[name].parts, part],
            folder=own["slurm_backup_folder"],
            location=location_of(own.variables),
            own_database_server=not uses_site_server(own["slurm_dbd_conf"]),
        )
        if keeper := next((each for each in keepers if each != name), ""):
            address = SlurmVariables(inventory.variables_of(keeper)).address
            port = primary.within("slurm_backup_copy_port", 1, 65535)
            hosts[name] = replace(hosts[name], copy_host=keeper, copy_address=address, copy_port=port)
            hosts[keeper] = replace(hosts[keeper], senders=sorted({*hosts[keeper].senders, name}))
    return Spec(policy, {name: host for name, host in hosts.items() if name in inventory.in_run})


def _keepers(inventory: Inventory, primary: FamilyVariables) -> list[str]:
    """The best first. A copy holds the cluster's keys, so by default none goes where users log in or run jobs."""
    if (named := (primary[_COPY_TO] or "").strip()).lower() == "none":
        return []
    if named and named not in inventory.members:
        raise MusterError(
            f"{primary.where(_COPY_TO)} is {named!r}, which is in none of Muster's groups. Name a host that is, "
            f"or none.{did_you_mean(named, inventory.members)}"
        )
    for_users = ["slurm_login", *(family.compute_group for family in schedulers_of(inventory))]
    listed = (name for group in ("slurm_database", "slurm_controller", "telemetry") for name in inventory.group(group))
    return [named] if named else [name for name in dict.fromkeys(listed) if not inventory.is_in(name, *for_users)]

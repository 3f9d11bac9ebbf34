"""From the inventory to a PBS or Grid Engine cluster. No host is contacted."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..module_utils._core.errors import MusterError
from ..module_utils._core.hostlist import fold
from ..module_utils._engine.joining.hosts import Member
from ..module_utils._engine.mass_removal import ALLOW
from ..module_utils._engine.repository import checked_repository
from ..module_utils._families.gridengine.master import complex_fields
from ..module_utils._families.pbs.server import definition
from ..module_utils._host.names import check_hostname, check_path, compile_patterns, short
from . import slurm_host
from .hostname_inventory import reachable_name
from .variables import HostVariables, Inventory, RoleVariables


@dataclass(frozen=True)
class Family:
    name: str
    head_group: str
    location: tuple[str, ...]  # the variables that say where it is installed, which are also its modules' options
    own: tuple[str, ...]  # the other variables that a host's probe needs
    node_options: Mapping[str, str]  # an option of its node module, to the variable for it

    @property
    def groups(self) -> tuple[str, str]:
        return self.head_group, f"{self.name}_compute"

    def variables(self, variables: HostVariables) -> RoleVariables:
        return RoleVariables(variables, f"{self.name}_join")

    def location_of(self, variables: HostVariables) -> dict[str, Any]:
        return {key: self.variables(variables)[f"{self.name}_{key}"] for key in self.location}


FAMILIES = {
    "pbs": Family(
        "pbs",
        "pbs_server",
        ("prefix",),
        ("server_packages", "execution_packages", "repository", "conf", "mom_config", "resources", "set_placement"),
        {"resources": "pbs_node_resources", "queue": "pbs_queue"},
    ),
    "gridengine": Family(
        "gridengine",
        "gridengine_master",
        ("root", "cell"),
        ("complexes",),
        {key: f"gridengine_{key}" for key in ("hostgroups", "slots", "queues", "complex_values")},
    ),
}


HEAD_GROUPS = {"slurm": "slurm_controller", **{name: family.head_group for name, family in FAMILIES.items()}}


def location_for(scheduler: str, variables: HostVariables) -> dict[str, Any]:
    """Where its commands are on that host, as its modules' options."""
    return slurm_host.location_of(variables) if scheduler == "slurm" else FAMILIES[scheduler].location_of(variables)


def describe_family(family: Family, inventory: Inventory) -> dict[str, Any]:
    heads, nodes = map(inventory.group, family.groups)
    if not heads and not nodes:
        return {"present": False, "hosts": {}}
    if len(heads) != 1:
        found = f"has {', '.join(heads)}" if heads else f"is empty, and {fold(nodes[:5])} need one"
        raise MusterError(f"The group {family.head_group} {found}. Put exactly one host in it.")
    head = family.variables(inventory.variables_of(heads[0]))
    head_name = node_name(head.variables)
    compile_patterns(head[f"{family.name}_valid_hostnames"])
    hosts, compute = {}, set(nodes)
    named: dict[str, str] = {}
    for host in inventory.checked(f"{family.name}_join", dict.fromkeys([*heads, *nodes])):
        name, own_name = host.name, node_name(host.variables)
        if named.setdefault(short(own_name), name) != name:
            raise MusterError(
                f"{named[short(own_name)]} and {name} are both {short(own_name)} to the scheduler. Rename one."
            )
        if name in inventory.in_run or name == head.name:
            member = Member(name, head_name, name == head.name, name in compute, own_variables(family, host))
            options = {key: host[variable] for key, variable in family.node_options.items()}
            options["node_id"] = host.variables.get("cyclecloud_id")
            if family.name == "gridengine" and options["slots"] is None:
                options["keep_slots"] = True
            if group := family.name == "pbs" and host.variables.get("cyclecloud_placement_group"):
                options["resources"] = {"group_id": group, **options["resources"]}
            hosts[name] = {
                "member": asdict(member),
                "name": own_name,
                "node": {k: v for k, v in options.items() if v is not None},
            }
    shared = {"valid_hostnames": head[f"{family.name}_valid_hostnames"], **family.location_of(head.variables)}
    return {"present": True, "head": head.name, "hosts": hosts, "options": shared}


def node_name(variables: HostVariables) -> str:
    """Both schedulers know a node by its hostname."""
    name = reachable_name(variables)
    check_hostname(name, f"The name of {variables.name}, which hostname_name can change,")
    return name


def own_variables(family: Family, host: RoleVariables) -> dict[str, Any]:
    own = {key: host[f"{family.name}_{key}"] for key in (*family.location, *family.own)}
    if family.name == "pbs":
        own["allow_removals"] = RoleVariables(host.variables, "cluster_base")[ALLOW]
    for key in filter(own.get, ("prefix", "root")):
        check_path(own[key], host.where(f"{family.name}_{key}"))
    for name, given in own.get("resources", {}).items():
        definition(name, given)
    for name, given in own.get("complexes", {}).items():
        complex_fields(name, given)
    checked_repository(own.get("repository", {}), host.where("pbs_repository"))
    if not re.fullmatch(r"[\w.-]+", own.get("cell", "default")):
        raise MusterError(f"{host.where('gridengine_cell')} is {own['cell']!r}. Give a folder's name.")
    for line in own.get("mom_config", []):
        if not line.isprintable():
            raise MusterError(f"{host.where('pbs_mom_config')} has {line!r}. Give one line in each entry.")
    for key, value in own.get("conf", {}).items():
        own["conf"][key] = str(int(value) if isinstance(value, bool) else value)
        if not re.fullmatch(r"PBS_[A-Z_]+=[\w./:,@+-]+", f"{key}={own['conf'][key]}", re.ASCII):
            raise MusterError(
                f"{host.where('pbs_conf')} has {key}: {value!r}. "
                "A shell reads that file: give PBS_NAME and one plain word."
            )
    return own

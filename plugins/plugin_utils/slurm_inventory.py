"""From the inventory's groups and variables to the cluster that they describe. No host is contacted."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..module_utils._core.errors import MusterError, did_you_mean
from ..module_utils._core.files import digest
from ..module_utils._core.hostlist import expand, fold
from ..module_utils._drivers.slurm.conffile import SlurmConf
from ..module_utils._families.slurm import database, defaults, names, programs, request
from ..module_utils._families.slurm.account_tree import declared_tree
from ..module_utils._families.slurm.keys import KEY_NAMES, decode_key
from ..module_utils._families.slurm.member import HEALTH_PROGRAM, SCRIPTS
from ..module_utils._families.slurm.settings import Settings, lines_from_yaml
from ..module_utils._host.names import is_loopback
from .declared_users import with_slurm_accounts
from .program import staged_program
from .slurm_host import GROUPS, IDS, NODE_CONF, SlurmHost, location_of, node_name
from .variables import HostVariables, RoleVariables, near_miss

_SLICING = "In AWX, switch job slicing off."
# Variables that stand for lines of slurm.conf.
_LINES = {"slurm_extra_nodes": "NodeName", "slurm_node_sets": "NodeSet", "slurm_includes": "Include"}
# Read from the primary controller. Every other variable is each host's own.
_CLUSTER_WIDE = (
    *("slurm_cluster_name", "slurm_conf", "slurm_partitions", "slurm_cgroup_conf", "slurm_topology_conf"),
    *("slurm_plugstack_conf", "slurm_configless", "slurm_confinement", "slurm_job_submit_lua", "slurm_munge_key"),
    *("slurm_jwt_key", "slurm_defaults", "slurm_max_nodes", "slurm_shared_gres_conf", "slurm_health"),
    *("slurm_prune_nodes", "slurm_accounts", "slurm_accounts_prune"),
    *(*(f"slurm_{name}" for name in SCRIPTS), *IDS, *_LINES),
)


class SlurmInventory:
    def __init__(self, groups: Mapping[str, list[str]], variables_of: Callable[[str], HostVariables]) -> None:
        self._groups, self._variables_of = groups, variables_of
        self._members = {group: dict.fromkeys(groups.get(group, [])) for group in GROUPS}
        self._all = dict.fromkeys(host for hosts in self._members.values() for host in hosts)
        self._checked_names: set[str] = set()
        self.warnings = self._check_groups()
        self._primary = self._host(groups["slurm_controller"][0])
        monitors = [variables_of(name) for name in groups.get("telemetry", [])[:1]]
        if not self._members["slurm_rest"] and any(not each.get("telemetry_rest_url") for each in monitors):
            self._members["slurm_rest"] = {self._primary.name: None}
        self._database = next(map(self._host, self._members["slurm_database"]), None)

    def describe(self, in_run: Collection[str]) -> dict[str, Any]:
        """`hosts` has those in the run. The others are read only for their names."""
        primary = self._primary
        conf = self._conf()
        controllers = [
            {"name": name, "address": self._shared_address(name)} for name in self._members["slurm_controller"]
        ]
        shared = self._shared(conf, [controller["address"] for controller in controllers])
        hosts, node_names = {}, {}
        settings = SlurmConf({key.lower(): values for key, values in conf.as_dict().items() if values})
        named = {name.lower(): "slurm_extra_nodes" for name in _extra_nodes(conf)}
        for name in self._all:
            host = self._host(name)
            self._check_variables(host)
            if name in self._members["slurm_compute"]:
                node_names[name] = own_name = node_name(host.variables)
                if named.setdefault(own_name.lower(), name) != name:
                    raise MusterError(
                        f"{named[own_name.lower()]} and {name} both have the node name {own_name}. "
                        "Give one of them another slurm_node_name."
                    )
            if name in in_run:
                hosts[name] = host.describe([group for group in GROUPS if name in self._members[group]], shared)
                hosts[name]["member"]["programs"] = programs.named(settings, hosts[name]["member"]["parts"])
                self._check_pam(host, hosts[name], conf)
        keys = {name: primary[f"slurm_{name}_key"] for name in KEY_NAMES}
        return {
            "primary": primary.name,
            "database": self._database.name if self._database else "",
            "hosts": hosts,
            "prune_nodes": primary["slurm_prune_nodes"],
            "accounts": (accounts := self._accounts(conf)),
            "location": location_of(primary.variables),
            "slurm_user": shared["slurm_user"],
            "state_folder": conf.get("StateSaveLocation", defaults.STATE_FOLDER),
            "supplied_keys": {
                name: digest(decode_key(text, primary.where(f"slurm_{name}_key")))
                for name, text in keys.items()
                if text
            },
            "config": {
                **self._configuration(conf, shared["scripts"]),
                "qos": list(declared_tree(accounts["tree"], "slurm_accounts").qos) if accounts else [],
                "controllers": controllers,
                "partitions": self._partitions(node_names, set(_extra_nodes(conf))),
                "listed_nodes": fold(node_names.values()),
            },
        }

    def shared(self) -> dict[str, Any]:
        """The cluster-wide part of a Member."""
        return self._shared(self._conf(), list(map(self._shared_address, self._members["slurm_controller"])))

    def shared_by_cloud_nodes(self) -> dict[str, Any]:
        """What the controller tells a new VM, so that a change to it needs no new image."""
        return {key: value for key, value in self.shared().items() if key not in ("health", "required_files")}

    def _host(self, name: str) -> SlurmHost:
        return SlurmHost(self._variables_of(name))

    def _check_groups(self) -> list[str]:
        slips = [
            f"The group {group} is not one of Muster's. Did you mean {meant}?"
            for group, hosts in self._groups.items()
            if group not in GROUPS and (meant := near_miss(group, GROUPS)) and set(hosts) - self._all.keys()
        ]
        if not self._members["slurm_controller"]:
            hosts = f", and {fold(list(self._all)[:5])} need one" if self._all else ""
            raise MusterError(
                " ".join([f"The group slurm_controller is empty{hosts}. Add the head node to it.", *slips, _SLICING])
            )
        if len(databases := self._members["slurm_database"]) > 1:
            raise MusterError(f"The group slurm_database has {', '.join(databases)}. A cluster has one: keep that.")
        return slips

    def _check_variables(self, host: SlurmHost) -> None:
        own, primary = host.variables.raw, self._primary.variables.raw
        self._checked_names.update(name for name in own if name.startswith(f"{NODE_CONF}_"))
        host.check_names(self._checked_names)
        for variable in _CLUSTER_WIDE:
            if (
                variable in own
                and own[variable] is not primary.get(variable)
                and host[variable] != self._primary[variable]
            ):
                raise MusterError(
                    f"{host.where(variable)} differs from that of {self._primary.name}, and a cluster has only one. "
                    "Set it once, in group_vars/all."
                )

    def _shared_address(self, name: str) -> str:
        address = self._host(name).address
        if is_loopback(address) and len(self._all) > 1:
            raise MusterError(
                f"The address of {name} is {address}, which leads every other host to itself. "
                "Set its slurm_address to one that all of them reach."
            )
        return address

    def _conf(self) -> Settings:
        primary = self._primary
        conf = request.cluster_conf(primary["slurm_conf"], primary.where("slurm_conf"))
        for variable, key in _LINES.items():
            lines = Settings.from_yaml({key: primary[variable] or None}, primary.where(variable))
            if values := [
                value for each in (conf, lines) for name, value in each.pairs() if name.lower() == key.lower()
            ]:
                conf = Settings({key: values}).over(conf)
        return Settings.of(MaxNodeCount=primary["slurm_max_nodes"]).over(conf)

    def _accounts(self, conf: Settings) -> dict[str, Any]:
        primary = self._primary
        tree = primary["slurm_accounts"]
        accounting = self._database or conf.get("AccountingStorageType").endswith("slurmdbd")
        if tree and not accounting:
            raise MusterError(f"{primary.where('slurm_accounts')} needs accounting. Add a host to slurm_database.")
        is_declared = bool(tree)
        if accounting and (base := self._groups.get("cluster_base")):
            declared_tree(tree, "slurm_accounts")
            people = RoleVariables(self._variables_of(base[0]), "cluster_base")
            tree = with_slurm_accounts(tree, people)
            is_declared |= people["cluster_slurm_accounts"] and people["cluster_users"] is not None
        if not is_declared:
            return {}
        keeps_case = any(name != user for user, name in declared_tree(tree, "slurm_accounts").spelling.items())
        return {"tree": tree, "prune": bool(tree) and primary["slurm_accounts_prune"], "keeps_case": keeps_case}

    def _check_pam(self, host: SlurmHost, described: Mapping[str, Any], conf: Settings) -> None:
        if described["member"]["pam_admins"] is None:
            return
        by_default = self._primary["slurm_defaults"] and self._primary["slurm_confinement"]
        flags = conf.get("PrologFlags", "contain" if by_default and "PrologFlags" not in conf else "")
        if not {"contain", "x11"} & set(flags.lower().split(",")):
            raise MusterError(
                f"{host.where('slurm_pam_adopt')} needs each job's extern step, or no user could log in. "
                "Add Contain to PrologFlags in slurm_conf."
            )

    def _shared(self, conf: Settings, controller_addresses: list[str]) -> dict[str, Any]:
        primary = self._primary
        by_default = primary["slurm_defaults"] and ("AuthAltTypes" not in conf or conf.get("AuthAltTypes"))
        if self._members["slurm_rest"] and not (by_default or "jwt" in conf.get("AuthAltTypes")):
            raise MusterError(
                f"{primary.where('slurm_conf')} removes AuthAltTypes or lacks it, and slurm_rest and telemetry need "
                "it. Set AuthAltTypes: auth/jwt."
            )
        return {
            **primary.accounts_and_delivery(),
            "primary": primary.name,
            "controller_addresses": controller_addresses,
            "confinement": primary["slurm_confinement"],
            "required_files": dict.fromkeys(request.required_plugins(self._plugstack()), "slurm_plugstack_conf"),
            "includes": [name for key, name in conf.pairs() if key.lower() == "include"],
            "scripts": {name: _script(primary, name, conf) for name in SCRIPTS if primary[f"slurm_{name}"]},
            "health": {"program": staged_program()} if primary["slurm_health"] else {},
        }

    def _configuration(self, conf: Settings, scripts: Collection[str]) -> dict[str, Any]:
        primary = self._primary
        names.check_cluster_name(primary["slurm_cluster_name"], primary.where("slurm_cluster_name"))
        ours = Settings.of(**{SCRIPTS[name][0]: SCRIPTS[name][1] for name in scripts})
        if primary["slurm_health"]:
            if "HealthCheckProgram" in conf:
                raise MusterError(
                    f"{primary.name} has both slurm_health and HealthCheckProgram. Run yours from slurm_health_check."
                )
            ours = Settings.of(HealthCheckProgram=HEALTH_PROGRAM).over(ours)
        if "HealthCheckProgram" in ours:
            ours = Settings.of(HealthCheckInterval=300, HealthCheckNodeState="ANY,CYCLE").over(ours)
        cgroup, topology, gres = "slurm_cgroup_conf", "slurm_topology_conf", "slurm_shared_gres_conf"
        request.shared_gres_lines(primary[gres], primary.where(gres))
        options = {
            "exclusive": True,
            "cluster_name": primary["slurm_cluster_name"],
            "configless": primary["slurm_configless"],
            "confinement": primary["slurm_confinement"],
            "defaults": primary["slurm_defaults"],
            "shared_gres_conf": primary[gres],
            "conf": conf.over(ours).as_dict(),
            "cgroup_conf": Settings.from_yaml(primary[cgroup], primary.where(cgroup)).as_dict(),
            "topology_conf": [line.as_dict() for line in lines_from_yaml(primary[topology], primary.where(topology))],
            "plugstack_conf": list(self._plugstack()),
            "job_submit_lua": _unix_text(primary["slurm_job_submit_lua"] or ""),
        }
        if self._database:
            settings = database.database_settings(
                self._database["slurm_dbd_conf"], self._database.where("slurm_dbd_conf")
            )
            options["database_address"] = self._shared_address(self._database.name)
            options["database_port"] = int(settings.get("DbdPort", "6819"))
        return options

    def _plugstack(self) -> tuple[str, ...]:
        variable = "slurm_plugstack_conf"
        return request.plugstack_lines(self._primary[variable], self._primary.where(variable))

    def _partitions(self, node_names: Mapping[str, str], extra: set[str]) -> dict[str, Any]:
        where = self._primary.where("slurm_partitions")
        partitions = {}
        for name, given in self._primary["slurm_partitions"].items():
            conf = Settings.from_yaml({} if given is None else given, f"{where}: {name}", one_line=True)
            hosts = [node_names.get(host, host) for host in expand(conf.get("hosts"))]
            for group in filter(None, map(str.strip, conf.get("groups").split(","))):
                if group not in self._groups:
                    raise MusterError(
                        f"{where}: {name} names the group {group}, which the inventory does not have. "
                        f"Correct it, or add the group.{did_you_mean(group, self._groups)}"
                    )
                inside = [node_names[host] for host in self._groups[group] if host in node_names]
                if self._groups[group] and not inside:
                    raise MusterError(
                        f"{where}: {name} names the group {group}, which has no compute node. "
                        "Add its hosts to slurm_compute."
                    )
                hosts += inside
            if not any(key in conf for key in ("groups", "hosts", "Nodes")):
                conf = Settings.of(Nodes="ALL").over(conf)
            if hostless := extra.intersection(hosts):
                conf = Settings.of(Nodes=",".join(filter(None, [conf.get("Nodes"), fold(hostless)]))).over(conf)
                hosts = [host for host in hosts if host not in hostless]
            partitions[name] = {**conf.without("groups", "hosts").as_dict(), "hosts": fold(hosts)}
            request.partition_definition(name, partitions[name], where)
        return partitions


def _extra_nodes(conf: Settings) -> list[str]:
    hostlists = [line.split()[0] for key, line in conf.pairs() if key.lower() == "nodename"]
    return [name for hostlist in hostlists if hostlist.upper() != "DEFAULT" for name in expand(hostlist)]


def _unix_text(text: str) -> str:
    """A carriage return after the #! line would fail every job."""
    text = text.lstrip("\ufeff \t\r\n").replace("\r\n", "\n")
    return text if not text or text.endswith("\n") else f"{text}\n"


def _script(host: SlurmHost, name: str, conf: Settings) -> str:
    variable, setting = f"slurm_{name}", SCRIPTS[name][0]
    text = _unix_text(host[variable])
    if not text.startswith("#!"):
        raise MusterError(
            f"{host.where(variable)} starts with {text.strip()[:40]!r}, not with #!. "
            "Give the script's text, as in \"{{ lookup('file', 'script.sh') }}\"."
        )
    if setting in conf:
        raise MusterError(f"{host.name} has both {variable} and {setting} in slurm_conf. Keep one.")
    return text

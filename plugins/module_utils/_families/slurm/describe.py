"""From the inventory's groups and variables to the cluster that they describe. No host is contacted."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.files import digest
from ..._core.hostlist import expand, fold
from ..._drivers.slurm.conffile import SlurmConf
from ..._engine.family import Spec
from ..._engine.inventory import Inventory
from ..._host.names import is_loopback
from ..cluster_base.declared_users import with_accounts, with_slurm_accounts
from ..directory.describe import slurm_accounts_of
from ..readiness.describe import watches_any
from ..software.describe import uses_modules
from . import database, defaults, job_scripts, names, ordering, programs, request
from .account_needs import needs_of
from .account_tree import declared_tree
from .foreseeing import consent_of
from .host import GROUPS, HEALTH_PROGRAM, SCRIPTS, Own, Shared, SlurmHost
from .keys import KEY_NAMES, decode_key
from .more_files import MORE_FILES, lines_of
from .settings import Settings, lines_from_yaml
from .spec import Accounts, HeadSettings, HostSpec, SlurmCluster
from .variables import IDS, NODE_CONF, SlurmVariables, location_of, node_name, rest_endpoint, rest_hosts

_SLICING = "In AWX, switch job slicing off."
_ROUTES_TRIED = 8
# Variables that stand for lines of slurm.conf.
_LINES = {"slurm_extra_nodes": "NodeName", "slurm_node_sets": "NodeSet", "slurm_includes": "Include"}
# Read from the primary controller. Every other variable is each host's own.
_CLUSTER_WIDE = (
    *("slurm_cluster_name", "slurm_conf", "slurm_partitions", "slurm_cgroup_conf", "slurm_topology_conf"),
    *("slurm_plugstack_conf", "slurm_configless", "slurm_confinement", "slurm_job_submit_lua", "slurm_munge_key"),
    *("slurm_jwt_key", "slurm_defaults", "slurm_max_nodes", "slurm_shared_gres_conf", "slurm_health"),
    *("slurm_prune_nodes", "slurm_accounts", "slurm_accounts_prune", "slurm_mail_server", "slurm_mail_from"),
    *("slurm_allow_stranding", "slurm_allow_unrehearsed", "slurm_private_tmp", *(f"slurm_{key}" for key in MORE_FILES)),
    *("slurm_controller_order", *(f"slurm_{name}" for name in SCRIPTS), *IDS, *_LINES),
)


class SlurmInventory:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._groups = inventory, inventory.groups
        self._members = {group: dict.fromkeys(inventory.group(group)) for group in GROUPS}
        self._all = dict.fromkeys(host for hosts in self._members.values() for host in hosts)
        self._checked_names: set[str] = set()
        self._check_groups()
        self._primary = self._host(inventory.group("slurm_controller")[0])
        self._members["slurm_rest"] = dict.fromkeys(rest_hosts(inventory))
        self._database = next(map(self._host, self._members["slurm_database"]), None)

    def describe(self) -> Spec[SlurmCluster, HostSpec]:
        primary, conf, shared = self._primary, self._conf(), self.shared()
        hosts, node_names = self._describe_hosts(conf)
        accounts = self._accounts(conf)
        tree = declared_tree(accounts.tree, "slurm_accounts") if accounts else None
        controllers = zip(self._members["slurm_controller"], shared.controller_addresses)
        config = {
            **self._configuration(conf, shared.scripts),
            "qos": list(tree.qos) if tree else [],
            "needs": encode(needs_of(tree)) if tree else None,
            "other_hosts": [self._host(name).address for name in self._other_hosts()[:_ROUTES_TRIED]],
            **consent_of(primary),
            "lost_order": self._lost_order(),
            "controllers": [{"name": name, "address": address} for name, address in controllers],
            "partitions": self._partitions(node_names, set(_extra_nodes(conf))),
            "listed_nodes": fold(node_names.values()),
        }
        variables = {name: f"slurm_{name}_key" for name in KEY_NAMES if primary[f"slurm_{name}_key"]}
        keys = {name: digest(decode_key(primary[each], primary.where(each))) for name, each in variables.items()}
        hosts_of = {node: host for host, node in node_names.items()}
        cluster = SlurmCluster(
            shared,
            database=self._database.name if self._database else "",
            location=location_of(primary.variables),
            state_folder=conf.get("StateSaveLocation", defaults.STATE_FOLDER),
            has_accounts=bool(accounts),
            keeps_case=bool(tree and any(name != user for user, name in tree.spelling.items())),
            private_data=database.hidden_by(conf.get("PrivateData")) if primary["slurm_defaults"] else [],
            controller_resolves=primary.name not in self._inventory.unnamed,
        )
        return Spec(cluster, hosts, [HeadSettings(config, accounts, primary["slurm_prune_nodes"], keys)], hosts_of)

    def shared(self) -> Shared:
        primary, conf = self._primary, self._conf()
        by_default = primary["slurm_defaults"] and ("AuthAltTypes" not in conf or conf.get("AuthAltTypes"))
        if self._members["slurm_rest"] and not (by_default or "jwt" in conf.get("AuthAltTypes")):
            raise MusterError(
                f"{primary.where('slurm_conf')} removes AuthAltTypes or lacks it, and slurm_rest and telemetry need "
                "it. Set AuthAltTypes: auth/jwt."
            )
        return replace(
            primary.shared_by_images(),
            primary=primary.name,
            controller_addresses=list(map(self._shared_address, self._members["slurm_controller"])),
            confinement=primary["slurm_confinement"],
            includes=[name for key, name in conf.pairs() if key.lower() == "include"],
            scripts={name: _script(primary, name, conf) for name in SCRIPTS if primary[f"slurm_{name}"]},
            tmp_folder=conf.get("TmpFS", defaults.TMP_FOLDER),
            mail_server=_matching(
                primary, "slurm_mail_server", r"([\w.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?", "host:port"
            ),
            mail_sender=_matching(primary, "slurm_mail_from", r"[\w.+-]+@[\w.-]+", "name@domain"),
        )

    def describe_image(self, name: str) -> SlurmHost:
        """A compute node of this cluster that is made from that host's image."""
        return SlurmHost.of(self.shared(), self._describe_host(self._host(name), ["slurm_compute"]).own)

    def _describe_hosts(self, conf: Settings) -> tuple[dict[str, HostSpec], dict[str, str]]:
        """Those in the run, and the node name of every compute node."""
        hosts, node_names = {}, {}
        settings = SlurmConf({key.lower(): values for key, values in conf.as_dict().items() if values})
        named = {name.lower(): "slurm_extra_nodes" for name in _extra_nodes(conf)}
        for host in map(self._host, self._all):
            self._check_variables(host)
            if host.name in self._members["slurm_compute"]:
                node_names[host.name] = own_name = node_name(host.variables)
                if named.setdefault(own_name.lower(), host.name) != host.name:
                    raise MusterError(
                        f"{named[own_name.lower()]} and {host.name} both have the node name {own_name}. "
                        "Give one of them another slurm_node_name."
                    )
            if host.name in self._inventory.in_run:
                spec = self._describe_host(host, [group for group in GROUPS if host.name in self._members[group]])
                self._check_pam(host, spec.own, conf)
                own = replace(spec.own, programs=programs.named(settings, spec.own.parts))
                if own.has("rest"):
                    listen, uses_tls = rest_endpoint(self._inventory, host.name)
                    own = replace(own, rest_listen=listen, rest_tls=uses_tls)
                node = spec.node and {**spec.node, "resolve": host.name not in self._inventory.unnamed}
                hosts[host.name] = replace(spec, own=own, node=node)
        return hosts, node_names

    def _describe_host(self, host: SlurmVariables, groups: Collection[str]) -> HostSpec:
        return host.describe(groups, self._primary.name, self._required_plugins, self._primary["slurm_health"])

    @cached_property
    def _required_plugins(self) -> list[str]:
        return list(request.required_plugins(self._plugstack()))

    def _host(self, name: str) -> SlurmVariables:
        return SlurmVariables(self._inventory.variables_of(name))

    def _other_hosts(self) -> list[str]:
        return list(dict.fromkeys(name for hosts in self._members.values() for name in sorted(hosts)))

    def _lost_order(self) -> list[str]:
        """The options whose order may not be the admin's."""
        lost = {
            "controllers": self._inventory.has_lost_order("slurm_controller"),
            "partitions": self._primary.variables.may_have_sorted(self._primary.as_written("slurm_partitions")),
        }
        return [option for option, is_lost in lost.items() if is_lost]

    def _check_groups(self) -> None:
        if not self._members["slurm_controller"]:
            hosts = f", and {fold(list(self._all)[:5])} need one" if self._all else ""
            raise MusterError(f"The group slurm_controller is empty{hosts}. Add the head node to it. {_SLICING}")
        if len(databases := self._members["slurm_database"]) > 1:
            raise MusterError(f"The group slurm_database has {', '.join(databases)}. A cluster has one: keep that.")

    def _check_variables(self, host: SlurmVariables) -> None:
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
        given, where = primary["slurm_conf"], primary.where("slurm_conf")
        for key, written in primary.as_written("slurm_conf").items():
            given[key] = ordering.entries_in_turn(str(key), written, primary, f"{where}: {key}") or given[key]
        conf = request.cluster_conf(given, where)
        for variable, key in _LINES.items():
            in_turn = ordering.entries_in_turn(key, primary.as_written(variable), primary, primary.where(variable))
            lines = Settings.from_yaml({key: in_turn or primary[variable] or None}, primary.where(variable))
            if values := [
                value for each in (conf, lines) for name, value in each.pairs() if name.lower() == key.lower()
            ]:
                conf = Settings({key: values}).over(conf)
        return Settings.of(MaxNodeCount=primary["slurm_max_nodes"]).over(conf)

    def _accounts(self, conf: Settings) -> Accounts | None:
        primary = self._primary
        tree = primary["slurm_accounts"]
        accounting = self._database or conf.get("AccountingStorageType").endswith("slurmdbd")
        if tree and not accounting:
            raise MusterError(f"{primary.where('slurm_accounts')} needs accounting. Add a host to slurm_database.")
        following = slurm_accounts_of(self._inventory)
        if following and not accounting:
            raise MusterError(f"{primary.where('directory_accounts')} needs accounting. Add a host to slurm_database.")
        if following:
            declared_tree(tree, "slurm_accounts")
            tree = with_accounts(tree, following)
        is_declared = bool(tree)
        if accounting and self._groups.get("cluster_base"):
            declared_tree(tree, "slurm_accounts")
            people = self._inventory.first_of(
                "cluster_base", "cluster_base", ("cluster_users", "cluster_slurm_accounts")
            )
            tree = with_slurm_accounts(tree, people)
            is_declared |= people["cluster_slurm_accounts"] and people["cluster_users"] is not None
        prune = bool(tree) and primary["slurm_accounts_prune"]
        groups = sorted({group for each in following.values() for group in (*each.groups, *each.coordinators)})
        return Accounts(tree, prune, primary["slurm_allow_stranding"], groups) if is_declared else None

    def _check_pam(self, host: SlurmVariables, own: Own, conf: Settings) -> None:
        if own.pam_admins is None:
            return
        by_default = self._primary["slurm_defaults"] and self._primary["slurm_confinement"]
        flags = conf.get("PrologFlags", "contain" if by_default and "PrologFlags" not in conf else "")
        if not {"contain", "x11"} & set(flags.lower().split(",")):
            raise MusterError(
                f"{host.where('slurm_pam_adopt')} needs each job's extern step, or no user could log in. "
                "Add Contain to PrologFlags in slurm_conf."
            )

    def _configuration(self, conf: Settings, scripts: Mapping[str, str]) -> dict[str, Any]:
        primary = self._primary
        names.check_cluster_name(primary["slurm_cluster_name"], primary.where("slurm_cluster_name"))
        ours = Settings.of(**{SCRIPTS[name][0]: SCRIPTS[name][1] for name in scripts})
        ours = self._gate(conf).over(ours)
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
            "script_digests": job_scripts.digests(scripts),
            "private_tmp": primary["slurm_private_tmp"],
            "has_modules": uses_modules(self._inventory),
        }
        for key in MORE_FILES:
            lines_of(key, primary[f"slurm_{key}"], primary.where(f"slurm_{key}"))
            options[key] = primary[f"slurm_{key}"]
        if self._database:
            settings = database.database_settings(
                self._database["slurm_dbd_conf"], self._database.where("slurm_dbd_conf")
            )
            options["database_address"] = self._shared_address(self._database.name)
            options["database_port"] = int(settings.get("DbdPort", "6819"))
        return options

    def _gate(self, conf: Settings) -> Settings:
        """The prolog with which a node that is not ready turns a job away."""
        if not watches_any(self._inventory, "slurm_compute"):
            return Settings()
        if "Prolog" in conf:
            self._inventory.warnings.append(
                "Prolog is set in slurm_conf, so a job that reaches a node before it has closed may fail there. "
                "Give your script as slurm_prolog, or have it call /etc/muster/prolog.d/90-ready."
            )
        return Settings.of(Prolog=SCRIPTS["prolog"][1])

    def _plugstack(self) -> tuple[str, ...]:
        variable = "slurm_plugstack_conf"
        return request.plugstack_lines(self._primary[variable], self._primary.where(variable))

    def _partitions(self, node_names: Mapping[str, str], extra: set[str]) -> dict[str, Any]:
        where = self._primary.where("slurm_partitions")
        partitions, declared = {}, self._primary["slurm_partitions"]
        # Their order may choose the default.
        for name in self._primary.as_written("slurm_partitions"):
            given = declared[name]
            conf = Settings.from_yaml({} if given is None else given, f"{where}: {name}", one_line=True)
            hosts = [node_names.get(host, host) for host in expand(conf.get("hosts"))]
            for group in filter(None, map(str.strip, conf.get("groups").split(","))):
                self._inventory.check_groups([group], f"{where}: {name}")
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


def _matching(host: SlurmVariables, variable: str, pattern: str, form: str) -> str:
    text: str = (host[variable] or "").strip()
    if text and not re.fullmatch(pattern, text, re.ASCII):
        raise MusterError(f"{host.where(variable)} is {text!r}. Write {form}.")
    return text


def _unix_text(text: str) -> str:
    """A carriage return after the #! line would fail every job."""
    text = text.lstrip("\ufeff \t\r\n").replace("\r\n", "\n")
    return text if not text or text.endswith("\n") else f"{text}\n"


def _script(host: SlurmVariables, name: str, conf: Settings) -> str:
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

"""From a cluster's own files, and what its hosts showed, to the inventory that stands for them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field
from typing import Any

from ...._core.errors import MusterError
from ...._core.hostlist import expand, fold
from ...._core.records import dataclass
from ...._drivers.slurm.conffile import INCLUDE, SlurmConf, escape, format_line, logical_lines, parse, parse_line
from ...._drivers.slurm.installation import default_conf_dir
from ..changes import IMPLIED, Configuration, changed_keys
from ..database import database_settings
from ..render import ADOPTED_FILES
from .takeover import Found, HostSurvey

_BY_A_PROGRAM = re.compile(r"generated|do not (edit|modify)|managed by", re.IGNORECASE)
_LOCALHOST = "localhost"
_OWN_PLACE = ("nodeaddr", "nodehostname", "bcastaddr", "port")
_OBSOLETE = {
    ("fastschedule", ""): "Slurm 22.05 and later ignore FastSchedule with an error. Drop it.",
    (
        "accountingstorejobcomment",
        "",
    ): "Slurm 22.05 and later exit on AccountingStoreJobComment. Use AccountingStoreFlags.",
    ("accountingstorageloc", ""): "Slurm 22.05 and later exit on AccountingStorageLoc. Drop it.",
    ("sallocdefaultcommand", ""): "Slurm 22.05 and later exit on SallocDefaultCommand. Use InteractiveStepOptions.",
    ("taskpluginparam", "sched"): "Slurm 24.11 exits on TaskPluginParam=Sched, which is the default. Drop it.",
    ("taskaffinity", ""): "Slurm 24.11 exits on TaskAffinity in cgroup.conf. Add task/affinity to TaskPlugin instead.",
    ("cgroupreleaseagentdir", ""): "Slurm 24.11 exits on CgroupReleaseAgentDir in cgroup.conf. Drop it.",
    ("selecttype", "cons_res"): "select/cons_res is gone from Slurm 23.11. Use select/cons_tres.",
    ("authtype", "auth/slurm"): "Muster hands out a munge key, and not the slurm.key that auth/slurm needs.",
}
_SCRIPT_KEYS = re.compile(r".*(prolog|epilog).*(?<!flags)(?<!time)(?<!timeout)|.*(program|prog)")

Surveys = Mapping[str, HostSurvey]


@dataclass
class Adopted:
    files: dict[str, str]  # what the cluster runs on now
    groups: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    group_variables: dict[str, dict[str, Any]] = field(default_factory=dict)
    host_variables: dict[str, dict[str, Any]] = field(default_factory=dict)
    hostnames: dict[str, str] = field(default_factory=dict)  # of the controllers
    notes: list[str] = field(default_factory=list)  # what Muster cannot manage

    def add(self, group: str, host: str, **variables: Any) -> None:
        self.groups.setdefault(group, []).append(host)
        self.host_variables.setdefault(host, {}).update(variables)


def primary_among(hosts: Surveys) -> str:
    running = {name: host.controller for name, host in hosts.items() if host.controller}
    if not running:
        raise MusterError(
            "systemd runs slurmctld on no host of this run. Add the controller to the inventory, "
            "set slurm_prefix if Slurm is not in root's PATH, or give adopt_from=FILE."
        )
    first = next(iter(running))
    files = running[first].files
    controllers = Configuration.of(files, files.get).conf.controllers
    return _host_called(controllers[0], hosts) or first


def adopt(found: Found, hosts: Surveys | None, keep_includes: Collection[str] = ()) -> Adopted:
    """`found` is the primary controller's. Without `hosts`, the machines are those that the files name."""
    files = found.files
    kept: list[str] = []
    lines = list(_flattened(files["slurm.conf"], files, keep_includes, kept))
    conf = SlurmConf.parse("\n".join(map(escape, lines)))
    spelling = {key.lower(): key for key in ("CPUs", "Features", "OverSubscribe")}
    spelling |= {key.lower(): key for line in reversed(lines) for key, value in parse_line(line)}
    adopted = Adopted({name: files[name] for name in ADOPTED_FILES if name in files})
    adopted.variables = {"slurm_defaults": False, "slurm_detect_hardware": False}
    _add_settings(adopted, conf, spelling, hosts or {})
    _add_controllers(adopted, Configuration.of(files, files.get).conf, hosts)
    nodes = _add_nodes(adopted, conf, spelling, hosts)
    _add_other_files(adopted, files, {name: (hosts or {})[host] for name, host in nodes.items() if hosts})
    adopted.variables["slurm_includes"] = kept
    adopted.variables["slurm_partitions"] = {
        name: {"Nodes": "", **{"Nodes" if key == "nodes" else spelling[key]: value for key, value in settings.items()}}
        for name, settings in conf.partitions.items()
    }
    if hosts:
        _add_other_hosts(adopted, found, hosts[primary_among(hosts)], hosts)
    adopted.notes += [f"{name} stays with the program that writes it." for name in kept]
    adopted.notes += [f"{name} stays as it is. Muster neither writes nor copies it." for name in found.other_files]
    adopted.variables = {key: value for key, value in adopted.variables.items() if value not in ([], {}, "", None)}
    return adopted


def differences(before: Configuration, after: Configuration) -> list[str]:
    """In meaning, so a comment or the order of the lines is none."""
    keys = changed_keys(before, after) - ({"clustername"} if not before.conf.get("ClusterName") else set())
    for name in keys & {"cgroup.conf", "topology.conf"}:
        old, new = (_unordered(name, each.files.get(name, "")) for each in (before, after))
        keys -= {name} if old == new else set()
    if sorted(before.conf.settings.get("nodeset", [])) == sorted(after.conf.settings.get("nodeset", [])):
        keys -= {"nodeset"}
    if (before.files.get("job_submit.lua") or "").split() == (after.files.get("job_submit.lua") or "").split():
        keys -= {"job_submit.lua"}
    old_nodes, new_nodes = before.conf.nodes, after.conf.nodes
    nodes = [name for name in {*old_nodes, *new_nodes} if old_nodes.get(name) != new_nodes.get(name)]
    partitions = [
        f"partition {name}"
        for name in {*before.conf.partitions, *after.conf.partitions}
        if {"nodes": "", **before.conf.partitions.get(name, {})} != {"nodes": "", **after.conf.partitions.get(name, {})}
    ]
    return [*sorted(keys), *([fold(nodes)] if nodes else []), *partitions]


def _unordered(name: str, text: str) -> object:
    lines = [{key.lower(): value for key, value in line} for line in parse(text)]
    return {key: value for line in lines for key, value in line.items()} if name == "cgroup.conf" else lines


def _flattened(text: str, files: Mapping[str, str], keep: Collection[str], kept: list[str]) -> Iterator[str]:
    for line in logical_lines(text):
        included = INCLUDE.fullmatch(line)
        if not included:
            yield line
        elif included[1] in keep or _BY_A_PROGRAM.search(" ".join(re.findall(r"#.*", files[included[1]][:500]))):
            kept.append(included[1])
        else:
            yield from _flattened(files[included[1]], files, keep, kept)


def _add_settings(adopted: Adopted, conf: SlurmConf, spelling: Mapping[str, str], hosts: Surveys) -> None:
    apart = ("clustername", "slurmctldhost", "nodeset", "maxnodecount")
    settings: dict[str, Any] = {key: value for key, value in IMPLIED.items() if not conf.get(key)}
    for key, values in conf.settings.items():
        if key in ("downnodes", "frontendname", "poweraction"):
            values = [value.partition("=")[2] for value in values]
        if key not in apart:
            settings[spelling[key]] = values if len(values) > 1 else values[0]
        adopted.notes += _notes_on(key, values[-1])
        if _SCRIPT_KEYS.fullmatch(key) and values[-1]:
            adopted.notes.append(f"{spelling[key]} names {values[-1]}, which stays yours to put on new hosts.")
    if not conf.get("ClusterName"):
        adopted.notes.append("No ClusterName is set, and Slurm needs one. Set slurm_cluster_name.")
    with_copies = any("slurm.conf" in host.digests and host.daemons == ["slurmd"] for host in hosts.values())
    sets = [parse_line(line) for line in conf.settings.get("nodeset", [])]
    adopted.variables |= {
        "slurm_cluster_name": conf.get("ClusterName"),
        "slurm_configless": "enable_configless" in conf.get("SlurmctldParameters").lower() and not with_copies,
        "slurm_confinement": "cgroup" in conf.get("TaskPlugin").lower(),
        "slurm_conf": settings,
        "slurm_node_sets": {first[1]: {spelling[key]: value for key, value in rest} for first, *rest in sets},
    }
    if conf.get("MaxNodeCount").isdecimal():
        adopted.variables["slurm_max_nodes"] = int(conf.get("MaxNodeCount"))


def _notes_on(key: str, value: str) -> list[str]:
    return [note for (name, word), note in _OBSOLETE.items() if name == key and word in value.lower()]


def _this_machine(conf: SlurmConf, hosts: Surveys | None) -> str:
    """The host that `localhost` stands for, as the name of the controller or of its one node."""
    if hosts is not None:
        return next((name for name, host in hosts.items() if host.controller), "")
    machines = {settings.get("nodehostname", name) for name, settings in conf.nodes.items()}
    return min(machines) if len(machines) == 1 else _LOCALHOST


def _host_called(names: Collection[str], hosts: Surveys) -> str | None:
    short = {name.partition(".")[0].lower() for name in names}
    return next((name for name, host in hosts.items() if host.hostname.lower() in short), None)


def _add_controllers(adopted: Adopted, conf: SlurmConf, hosts: Surveys | None) -> None:
    if not conf.controllers:
        raise MusterError("The configuration has no SlurmctldHost or ControlMachine. Is it a slurm.conf?")
    for name, address in conf.controllers:
        host = name if hosts is None else _host_called([name], hosts)
        if name.lower() == _LOCALHOST:
            host = _this_machine(conf, hosts)
        if not host:
            raise MusterError(f"No host of this run is the controller {name}. Add it to the inventory.")
        adopted.hostnames[host] = hosts[host].hostname if hosts else host.partition(".")[0]
        adopted.add("slurm_controller", host, **({"slurm_address": address} if address != host else {}))
    if list(adopted.hostnames.values()) != [name for name, address in conf.controllers]:
        adopted.variables["slurm_conf"]["SlurmctldHost"] = conf.settings["slurmctldhost"]
    # AWX sorts a group's hosts.
    if len(adopted.hostnames) > 1:
        adopted.variables["slurm_controller_order"] = list(adopted.hostnames)


def _add_nodes(adopted: Adopted, conf: SlurmConf, spelling: Mapping[str, str], hosts: Surveys | None) -> dict[str, str]:
    """Gives each node's host, where it has one."""
    machines = {name: settings.get("nodehostname", name) for name, settings in conf.nodes.items()}
    sharing = Counter(machines.values())
    running = {name: host for name, host in (hosts or {}).items() if "slurmd" in host.daemons}
    by_name = {(host.node_name or host.hostname).lower(): name for name, host in running.items()}
    if _this_machine(conf, hosts) in running:
        by_name[_LOCALHOST] = _this_machine(conf, hosts)
    host_of: dict[str, str] = {}
    alike: dict[tuple[bool, tuple[tuple[str, str], ...]], list[str]] = {}
    for name, settings in conf.nodes.items():
        host = by_name.get(name.lower()) or by_name.get(machines[name].partition(".")[0].lower())
        if hosts is None and settings.get("state", "").upper() not in ("CLOUD", "FUTURE"):
            host = machines[name]
        if host and sharing[machines[name]] == 1:
            host_of[name] = host
            own = {spelling[key]: value for key, value in settings.items() if key in _OWN_PLACE}
            _add_compute(adopted, host, name, own)
        common = {key: value for key, value in settings.items() if name not in host_of or key not in _OWN_PLACE}
        alike.setdefault((name in host_of, tuple(sorted(common.items()))), []).append(name)
    extra = adopted.variables["slurm_extra_nodes"] = {}
    for (has_host, pairs), names in alike.items():
        described = {spelling[key]: value for key, value in pairs}
        if not has_host:
            extra[fold(names)] = described
        elif described:
            group = f"node_type_{len(adopted.group_variables) + 1}"
            adopted.groups[group] = [host_of[name] for name in names]
            adopted.group_variables[group] = {"slurm_node_conf": described}
    if shared := [name for name in conf.nodes if sharing[machines[name]] > 1]:
        adopted.notes.append(
            f"{fold(shared)} share hosts, and Muster runs one slurmd on a host. Their daemons stay yours."
        )
    if hostless := conf.nodes.keys() - host_of.keys() - set(shared):
        adopted.notes.append(f"{fold(hostless)} has no host with slurmd in this run. Only its definition is kept.")
    return host_of


def _add_compute(adopted: Adopted, host: str, name: str, own: dict[str, Any]) -> None:
    address = adopted.host_variables.get(host, {}).get("slurm_address", host)
    if address != name and "nodeaddr" not in map(str.lower, own):
        own["NodeAddr"] = None
    variables = {"slurm_node_name": name if host.partition(".")[0] != name else None, "slurm_node_conf_own": own}
    adopted.add("slurm_compute", host, **{key: value for key, value in variables.items() if value})


def _add_other_files(adopted: Adopted, files: Mapping[str, str], nodes: Surveys) -> None:
    gres = files.get("gres.conf", "")
    own = {name: host.gres_conf for name, host in nodes.items() if "slurm.conf" in host.digests}
    if any(list(logical_lines(text or "")) != list(logical_lines(gres)) for text in own.values()):
        texts = {name: own.get(name, gres) or "" for name in nodes}
        gres = adopted.files["gres.conf"] = "".join(
            f"{line}\n" for name in texts for line in _scoped(texts[name], name)
        )
        adopted.notes.append("The nodes' own gres.conf files are merged into one, whose lines name their nodes.")
    for name in ("cgroup.conf", "topology.conf"):
        if any(map(INCLUDE.fullmatch, logical_lines(files.get(name, "")))):
            raise MusterError(f"{name} has an Include, which Muster does not keep there. Paste that file into it.")
    cgroup = {key.lower(): (key, value) for line in parse(files.get("cgroup.conf", "")) for key, value in line}
    adopted.notes += [note for key, (spelt, value) in cgroup.items() for note in _notes_on(key, value)]
    adopted.variables |= {
        "slurm_shared_gres_conf": [escape(line) for line in logical_lines(gres)],
        "slurm_cgroup_conf": dict(cgroup.values()),
        "slurm_topology_conf": [escape(line) for line in logical_lines(files.get("topology.conf", ""))],
        "slurm_plugstack_conf": list(logical_lines(files.get("plugstack.conf", ""))),
        "slurm_job_submit_lua": files.get("job_submit.lua"),
    }


def _scoped(text: str, node: str) -> Iterator[str]:
    for line in parse(text):
        named = "".join(value for key, value in line if key.lower() == "nodename")
        if not named or node in expand(named):
            yield format_line([("NodeName", node), *(pair for pair in line if pair[0].lower() != "nodename")])


def _add_other_hosts(adopted: Adopted, found: Found, primary: HostSurvey, hosts: Surveys) -> None:
    if not primary.munge_key:
        raise MusterError("The controller has no /etc/munge/munge.key, and Muster needs munge. Move the key there.")
    adopted.variables["slurm_uid"] = found.slurm_uid or None
    known = Configuration.of(found.files, found.files.get).conf.partitions
    if by_hand := set(found.partitions) - known.keys():
        adopted.notes.append(f"Partition {', '.join(by_hand)} was made with scontrol. Add it to slurm_partitions.")
    for name, host in hosts.items():
        if host.hostname and (host.munge_key == primary.munge_key or name in adopted.host_variables):
            _add_other_host(adopted, name, host, primary)
        else:
            adopted.notes.append(f"{name} has no Slurm, or another munge key, and is left out.")


def _add_other_host(adopted: Adopted, name: str, host: HostSurvey, primary: HostSurvey) -> None:
    if host.dbd_conf is not None:
        adopted.add("slurm_database", name, slurm_dbd_conf=_database_conf(host.dbd_conf))
        adopted.notes.append(f"The database server of {name} stays yours. Its password stays on that host.")
    if "slurmrestd" in host.daemons:
        adopted.notes.append(f"slurmrestd on {name} stays yours, until you add the host to slurm_rest.")
    if name not in adopted.host_variables and "slurmd" in host.daemons:
        adopted.notes.append(f"{name} runs a slurmd that is dynamic or shares the host, and is left out.")
        return
    if name not in adopted.host_variables:
        adopted.add("slurm_login", name)
    place = {
        "slurm_package_source": None if host.package_source == "distribution" else host.package_source,
        "slurm_prefix": host.prefix,
        "slurm_conf_dir": None if host.conf_dir == default_conf_dir(host.prefix) else host.conf_dir,
    }
    adopted.host_variables[name].update({key: value for key, value in place.items() if value})
    if other := [file for file, own in host.digests.items() if own != primary.digests.get(file)]:
        adopted.notes.append(f"{name} has its own {', '.join(other)}, which the cluster's will replace.")


def _database_conf(found: Mapping[str, str]) -> dict[str, Any]:
    """Our defaults are switched off where the site had none."""
    given = {key.lower() for key in found}
    ours = [*database_settings({}).as_dict(), "AuthAltTypes"]
    unset = {key: "localhost" if key == "StorageHost" else None for key in ours if key.lower() not in given}
    return {**found, **unset}

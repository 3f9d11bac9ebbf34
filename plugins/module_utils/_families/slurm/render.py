"""The configuration files that a record stands for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ..._core.hostlist import expand, fold
from ..._drivers.slurm.conffile import SlurmConf, format_line, gres_entries, logical_lines, parse_line
from . import defaults, job_scripts, more_files
from .changes import autodetect_of
from .cloud_nodes import with_cloud
from .hardware import cpu_count, gres_lines, job_memory_mb, node_settings
from .record import PartitionDefinition, Record
from .releases import in_old_names
from .settings import Settings
from .submit_rules import job_submit_lua

HEADER = "# Written by muster.hpc. Change the inventory: an edit here is undone by the next run.\n"
DEFAULT_PARTITION = "batch"
# An adopted cluster's other files stay the site's until they are declared.
ADOPTED_FILES = ("slurm.conf", "cgroup.conf", "gres.conf", "topology.conf", "plugstack.conf", "job_submit.lua")
FILE_NAMES = (*ADOPTED_FILES, *more_files.MORE_FILES.values())
_DEFAULT_MEMORY = ("DefMemPerCPU", "DefMemPerNode", "DefMemPerGPU")
_LAST = ("NodeName", "NodeSet", "DownNodes", "Include")


def render(record: Record, abilities: defaults.Abilities) -> dict[str, str]:
    if record.cloud.get("partitions"):
        record = with_cloud(record, partitions_of(record))
    record = replace(record, job_submit_lua=job_submit_lua(record, abilities))
    tmp_folder = Settings(record.conf).get("TmpFS", defaults.TMP_FOLDER) if record.defaults else ""
    nodes = {name: node_settings(node, tmp_folder) for name, node in record.nodes.items()}
    settings = cluster_settings(record, abilities, nodes)
    after_nodes = settings.without(*(key for key in settings.as_dict() if key.lower() not in map(str.lower, _LAST)))
    files = {
        "slurm.conf": _text(
            [*settings.without(*_LAST).lines(), *job_scripts.marks(record.script_digests)],
            [*_node_lines(record, nodes), *(_without_removed(line, record) for line in after_nodes.lines())],
            _partition_lines(record, nodes, settings),
        ),
        "cgroup.conf": _text(Settings(record.cgroup_conf).over(defaults.cgroup_conf(record, abilities)).lines()),
        "gres.conf": _text(record.shared_gres_conf, _gres_lines(record)),
    }
    if not record.defaults:
        files = {name: text for name, text in files.items() if text != HEADER}
    if record.topology_conf:
        files["topology.conf"] = _text(_topology_lines(record))
    if record.plugstack_conf:
        files["plugstack.conf"] = _text(record.plugstack_conf)
    if record.job_submit_lua:
        files["job_submit.lua"] = record.job_submit_lua
    return files | {name: _text(lines) for name, lines in more_files.rendered(record, abilities.release)}


def cluster_settings(record: Record, abilities: defaults.Abilities, nodes: Mapping[str, Settings]) -> Settings:
    given = Settings(record.conf)
    settings = given.over(defaults.slurm_conf(record, abilities))
    if more_files.has_private_tmp(record):
        settings = Settings.of(JobContainerType="job_container/tmpfs").over(
            settings.including("PrologFlags", ["Contain"])
        )
    if record.defaults:
        settings = in_old_names(settings, abilities.release)
    if record.defaults or record.keeps_partition_states:
        # Else each reconfigure opens a partition that an admin has closed, and jobs start there.
        settings = settings.including("ReconfigFlags", ["KeepPartState"])
    # slurmctld exits if it is to account for a resource and has no slurmdbd.
    has_database = settings.get("AccountingStorageType").endswith("slurmdbd")
    limited = record.needs.resources if has_database else []
    if not record.defaults:
        has_our_rules = (record.barred or record.has_modules) and record.job_submit_lua
        settings = settings.including("JobSubmitPlugins", ["lua"] if has_our_rules else [])
        settings = settings.including("AccountingStorageTRES", limited)
        return settings.including("SlurmctldParameters", ["enable_configless"] if record.configless else [])
    hostless = SlurmConf.parse("\n".join(line for line in given.lines() if line.lower().startswith("nodename="))).nodes
    described = [*(node.get("Gres") for node in nodes.values()), *(node.get("gres", "") for node in hostless.values())]
    gres = sorted({entry[:2] for each in described for entry in gres_entries(each)})
    needed = {
        "SlurmctldParameters": ["enable_configless"] if record.configless else [],
        "GresTypes": list(dict.fromkeys(name for name, kind in gres)),
        "JobSubmitPlugins": ["lua"] if record.job_submit_lua else [],
    }
    if defaults.closes_http(given, abilities):
        needed["CommunicationParameters"] = ["disable_http"]
    if record.confinement and "cgroup" not in settings.get("TaskPlugin"):
        needed["TaskPlugin"] = ["task/cgroup"]
    if abilities.jwt and not ("AuthAltTypes" in given and not given.get("AuthAltTypes")):
        needed["AuthAltTypes"] = ["auth/jwt"]
        needed["AuthAltParameters"] = [
            f"jwt_key={abilities.conf_dir}/{defaults.JWT_KEY_FILE}",
            f"max_token_lifespan={defaults.MOST_TOKEN_SECONDS}",
        ]
    if has_database:
        tracked = (
            tres for name, kind in gres if name == "gpu" for tres in ("gres/gpu", f"gres/gpu:{kind}".rstrip(":"))
        )
        needed["AccountingStorageTRES"] = list(dict.fromkeys([*tracked, *limited]))
    for key, items in needed.items():
        settings = settings.including(key, items)
    return settings


def partitions_of(record: Record) -> dict[str, PartitionDefinition]:
    if record.partitions or not record.defaults:
        return record.partitions
    # ALL takes in dynamic nodes too.
    return {DEFAULT_PARTITION: PartitionDefinition(conf={"Nodes": ["ALL"]})}


def members_of(partition: PartitionDefinition, record: Record) -> list[str]:
    """The partition's nodes that are defined. One that has not joined yet is left out until it does."""
    own = Settings(partition.conf).get("Nodes")
    if own.upper() == "ALL":
        return list(record.nodes)
    return [name for name in [*expand(partition.hosts), *expand(own)] if name in record.nodes]


def _node_lines(record: Record, nodes: Mapping[str, Settings]) -> Iterator[str]:
    alike: dict[tuple[bool, tuple[tuple[str, str], ...]], list[str]] = {}
    for name in sorted(nodes):
        settings = nodes[name]
        # Slurm pairs these with the names one to one, so such a node gets a line of its own.
        own_line = any(key in settings for key in ("NodeAddr", "NodeHostname", "BcastAddr"))
        has_address = record.nodes[name].address != name and "NodeAddr" not in settings
        pairs = (*settings.pairs(), *([("", name)] if own_line else []))
        alike.setdefault((has_address, pairs), []).append(name)
    for (has_address, pairs), names in alike.items():
        folded = fold(names)
        addresses = [("NodeAddr", ",".join(record.nodes[name].address for name in expand(folded)))]
        yield format_line([("NodeName", folded), *(addresses if has_address else []), *(p for p in pairs if p[0])])


def _without_removed(line: str, record: Record) -> str:
    """A NodeSet's line without the removed nodes, on which slurmctld would not start."""
    if not (record.removed and line.lower().startswith("nodeset=")):
        return line
    pairs = parse_line("".join(logical_lines(line)))
    return format_line(
        (key, fold(set(expand(value)) - record.removed.keys()) if key.lower() == "nodes" else value)
        for key, value in pairs
    )


def _partition_lines(record: Record, nodes: Mapping[str, Settings], cluster: Settings) -> Iterator[str]:
    partitions = partitions_of(record)
    default_is_chosen = not record.defaults or any("Default" in Settings(each.conf) for each in partitions.values())
    for at, (name, partition) in enumerate(partitions.items()):
        given = Settings(partition.conf)
        members = members_of(partition, record)
        listed = [each for each in expand(partition.hosts) if each in nodes]
        named = given.get("Nodes")
        if record.removed.keys() & set(expand(named)):
            named = fold(each for each in expand(named) if each not in record.removed)
        ours = Settings.of(
            Nodes="ALL" if named.upper() == "ALL" else ",".join(filter(None, [fold(listed), named])),
            Default=None if at or default_is_chosen else "YES",
            DefMemPerCPU=_memory_per_cpu([nodes[each] for each in members], given, cluster)
            if record.defaults
            else None,
        )
        yield format_line([("PartitionName", name), *given.without("Nodes").over(ours).pairs()])


def _memory_per_cpu(members: list[Settings], partition: Settings, cluster: Settings) -> int | None:
    """A partition's DefMemPerCPU.

    Without it a job that names no memory takes a whole node's. It must fit the poorest node and any maximum.
    """
    if any(key in level for key in _DEFAULT_MEMORY for level in (partition, cluster)):
        return None
    per_cpu, per_node = (partition.get(key) or cluster.get(key) for key in ("MaxMemPerCPU", "MaxMemPerNode"))
    shares = [job_memory_mb(node) // cpu_count(node) for node in members if job_memory_mb(node) > 0]
    if shares and per_cpu.isdecimal() and int(per_cpu):
        shares.append(int(per_cpu))
    if shares and per_node.isdecimal() and int(per_node):
        shares += [int(per_node) // cpu_count(node) for node in members]
    return min(shares, default=0) or None


def _gres_lines(record: Record) -> Iterator[str]:
    """The lines of gres.conf. Each names its nodes, so that one file fits all of them."""
    alike: dict[tuple[str, ...], list[str]] = {}
    autodetect = autodetect_of("\n".join(record.shared_gres_conf))
    for name in sorted(record.nodes):
        own = gres_lines(record.nodes[name], autodetect(name))
        alike.setdefault(tuple(format_line(line.pairs()) for line in own), []).append(name)
    return (f"NodeName={fold(names)} {line}" for lines, names in alike.items() for line in lines)


def _topology_lines(record: Record) -> Iterator[str]:
    for stored in record.topology_conf:
        line = Settings(stored)
        if record.removed.keys() & set(expand(line.get("Nodes"))):
            staying = fold(name for name in expand(line.get("Nodes")) if name not in record.removed)
            line = Settings.of(Nodes=staying).over(line)
        # Slurm reads a line by its first key, and YAML tools may sort keys.
        yield format_line(sorted(line.pairs(), key=lambda pair: not pair[0].lower().endswith("name")))


def _text(*sections: Iterable[str]) -> str:
    return HEADER + "\n".join(filter(None, ("".join(f"{line}\n" for line in section) for section in sections)))

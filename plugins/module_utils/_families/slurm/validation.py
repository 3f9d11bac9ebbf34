"""Checks of a configuration before it replaces the live one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from ..._core.errors import MusterError, did_you_mean
from ..._core.hostlist import expand, fold
from ..._drivers.slurm.conffile import SlurmConf, logical_lines, parse, parse_line
from . import plugin_names
from .changes import Configuration
from .head import Head
from .request import required_plugins

# Only slurmd loads these, so slurmctld would come up on a wrong one, and every node would then die.
_SLURMD_PLUGINS = (
    *("ProctrackType", "TaskPlugin", "JobAcctGatherType", "JobContainerType", "NamespaceType", "MpiDefault"),
    "CgroupPlugin",
)
# A shadow goes without these, or has its own.
_UNREHEARSED_PLUGINS = ("JobCompType", "BurstBufferType", "AuthType", "CredType", "TLSType", "CertmgrType")
_NODE_AND_PARTITION_KEYS = (
    *("AllowAccounts", "AllowGroups", "AllowQos", "CoresPerSocket", "CPUs", "Default", "DefaultTime", "Features"),
    *("Gres", "MaxNodes", "MaxTime", "MemSpecLimit", "OverSubscribe", "PriorityTier", "RealMemory", "Sockets"),
    *("State", "ThreadsPerCore", "TmpDisk", "Weight"),
)
_GRES_KEYS = ("AutoDetect", "Cores", "Count", "File", "Flags", "Links", "MultipleFiles", "Name", "Type")


def check_syntax(head: Head, wanted: Configuration, known_keys: Iterable[str]) -> None:
    with head.client_on(wanted.files) as slurm:
        fault = slurm.syntax_fault()
        if not fault and "oci.conf" in wanted.files and (of_oci := slurm.oci_fault()):
            words = re.sub(r"/\S*/muster-\w+/", "", of_oci)
            raise MusterError(
                f"Slurm refuses the new oci.conf: {words}. The configuration is unchanged. Correct slurm_oci_conf."
            )
    if fault:
        unknown = re.search(r"unrecognized key: (\S+)", fault)
        hint = did_you_mean(unknown[1], [*known_keys, *_NODE_AND_PARTITION_KEYS]) if unknown else ""
        nodes = [name for name, node in wanted.conf.nodes.items() if unknown and unknown[1].lower() in node]
        hint = (f" It is a setting of {fold(nodes)}." if nodes else "") + hint
        words = re.sub(r"/\S*/muster-\w+/", "", fault.replace("scontrol: ", ""))
        raise MusterError(
            f"Slurm refuses the new slurm.conf: {words}.{hint} The configuration is unchanged. "
            "Correct the setting in slurm_conf, slurm_partitions or slurm_node_conf; `man slurm.conf` lists them."
        )


def validate(head: Head, wanted: Configuration, known_keys: Iterable[str]) -> None:
    check_syntax(head, wanted, known_keys)
    _check_plugins(head, wanted)
    _check_partition_nodes(wanted)
    for plugin in required_plugins(logical_lines(wanted.files.get("plugstack.conf", ""))):
        # Slurm 22.05 takes the file, and then fails every job and drains its node.
        if not Path(head.installation.plugin_dir or "/", plugin).exists():
            raise MusterError(
                f"plugstack.conf requires {plugin}, which this host lacks. "
                "Install it on every host, or make it optional."
            )
    for key in {key for line in parse(wanted.files.get("gres.conf", "")) for key, value in line}:
        if key.lower() not in map(str.lower, _GRES_KEYS) and not head.installation.knows_word(key):
            raise MusterError(
                f"gres.conf has no setting {key}. Correct slurm_gres_conf.{did_you_mean(key, _GRES_KEYS)}"
            )


def _check_plugins(head: Head, wanted: Configuration) -> None:
    installed = head.installation.plugins
    if not installed or wanted.conf.get("PluginDir"):
        return
    cgroup_conf = SlurmConf.parse(wanted.files.get("cgroup.conf", ""))
    for key in (*_SLURMD_PLUGINS, *_UNREHEARSED_PLUGINS):
        for plugin, files in plugin_names.named(key, wanted.conf.get(key) or cgroup_conf.get(key)).items():
            if installed.isdisjoint(files):
                choices = ", ".join(plugin_names.choices(key, installed))
                raise MusterError(
                    f"{key} names {plugin}, which this Slurm lacks. Install it, or use one of: {choices}."
                )


def _check_partition_nodes(wanted: Configuration) -> None:
    """Refuses a partition with an unknown node.

    Slurm 22.05's check of the syntax passes it, and slurmctld then exits.
    """
    node_sets = {parse_line(line)[0][1] for line in wanted.conf.settings.get("nodeset", [])}
    known = {"ALL", "all", *node_sets, *wanted.conf.nodes}
    for name, partition in wanted.conf.partitions.items():
        for node in expand(partition.get("nodes", "")):
            if node not in known:
                raise MusterError(
                    f"Partition {name} has {node} in Nodes, and no such node or NodeSet is defined. "
                    f"Name inventory hosts under hosts or groups.{did_you_mean(node, known)}"
                )

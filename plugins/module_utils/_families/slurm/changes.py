"""What going from one configuration to another takes."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum

from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import Pairs, SlurmConf, format_line, gres_entries, logical_lines, parse
from ..._drivers.slurm.installation import REEXEC_RELEASE
from . import job_scripts
from .releases import NAMESPACE_KEYS, namespace_plugins


class Action(IntEnum):
    NONE = 0
    RECONFIGURE = 1
    RESTART_CONTROLLER = 2
    RESTART_ALL = 3


# Slurm's own defaults, where we need the value.
IMPLIED = {"SlurmUser": "root", "StateSaveLocation": "/var/spool"}
# To write out one of these changes nothing.
_DEFAULTS = {
    **{key.lower(): value for key, value in IMPLIED.items()},
    **{"authtype": "auth/munge", "credtype": "cred/munge", "hashplugin": "hash/k12", "tlstype": "tls/none"},
    **{"slurmctldport": "6817", "slurmdport": "6818", "slurmdspooldir": "/var/spool/slurmd"},
    **{"switchtype": "switch/none", "jobacctgathertype": "jobacct_gather/none"},
}
# After these a running slurmd cannot hear from the controller until it restarts.
CUTS_OFF_SLURMD = {"authtype", "credtype", "slurmctldport", "slurmdport", "slurmdspooldir", "tlstype"}
_ALWAYS_RESTART_CONTROLLER = {"statesavelocation", "slurmctldhost", "resumeprogram", "suspendprogram"}
_OLD_RESTART_ALL = {
    *("grestypes", "plugindir", "selecttype", "switchtype", "proctracktype", "jobacctgathertype", "jobcontainertype"),
    *("taskplugin", "topologyplugin", "gres.conf", "job_container.conf", "acct_gather.conf", "oci.conf"),
}
# Before 23.11 a reconfigure loads no plugin, and keeps the connection to slurmdbd.
_OLD_RESTART_CONTROLLER = re.compile(
    r".*(type|types|plugins?)|accountingstorage.*|authalt.*|selecttypeparameters|slurmctldparameters"
    r"|maxjobcount|maxnodecount|job_submit\.lua"
)
# A node's Parameters, such as l3cache_as_socket, change its sockets.
_NODE_HARDWARE = (
    *("cpus", "procs", "boards", "socketsperboard", "sockets", "corespersocket", "threadspercore"),
    *("gres", "parameters"),
)
_NODE_PLACE = ("nodeaddr", "nodehostname", "port")
_ONLY_VARIABLES = re.compile(r"(?:\w+_env,?)+", re.IGNORECASE)
_UNSET = ("N/A", "NONE")
_FIXED_FOR_GOOD = {
    "ClusterName": "slurmctld would refuse its saved state, and accounting would see a new cluster",
    "SlurmUser": "the saved state and the logs belong to the old user",
}


@dataclass(frozen=True)
class Configuration:
    files: Mapping[str, str]
    conf: SlurmConf

    @classmethod
    def of(
        cls, files: Mapping[str, str], read_included: Callable[[str], str | None] = lambda name: None
    ) -> Configuration:
        return cls(files, SlurmConf.parse(files.get("slurm.conf", ""), read_included))

    @property
    def cgroup_conf(self) -> SlurmConf:
        return SlurmConf.parse(self.files.get("cgroup.conf", ""))

    def gres_by_node(self, without_cores: Container[str] = ()) -> dict[str, list[str]]:
        """Each node's devices. Which variables a job gets is left out, since running jobs outlive a change of that."""
        lines: dict[str, list[str]] = {}
        for line in parse(self.files.get("gres.conf", "")):
            names, rest = (
                (expand(line[0][1]), line[1:]) if line[0][0].lower() == "nodename" else (self._having(line), line)
            )
            pairs = [pair for pair in rest if not (pair[0].lower() == "flags" and _ONLY_VARIABLES.fullmatch(pair[1]))]
            whole, coreless = format_line(pairs), format_line(pair for pair in pairs if pair[0].lower() != "cores")
            for name in names:
                lines.setdefault(name, []).append(coreless if name in without_cores else whole)
        return lines

    def _having(self, line: Pairs) -> list[str]:
        """A line of gres.conf that names no node is for each node that has its kind of GRES."""
        kinds = {value for key, value in line if key.lower() == "name"}
        described = (
            {name: gres_entries(node.get("gres", "")) for name, node in self.conf.nodes.items()} if kinds else {}
        )
        return [name for name, entries in described.items() if any(entry[0] in kinds for entry in entries)]


def autodetect_of(gres_conf: str) -> Callable[[str], str]:
    """A function that gives a node's AutoDetect. A line that names the node wins over one that names none."""
    everywhere, own = "off", {}
    for pairs in parse(gres_conf):
        line = {key.lower(): value for key, value in pairs}
        if "autodetect" in line and "nodename" in line:
            own.update(dict.fromkeys(expand(line["nodename"]), line["autodetect"].lower()))
        elif "autodetect" in line:
            everywhere = line["autodetect"].lower()
    return lambda node: own.get(node, everywhere)


def as_running(slurm: Slurm, before: Configuration) -> Configuration:
    """The configuration, with the partitions and nodes that slurmctld has from scontrol or from an included file."""
    partitions = {}
    for name, shown in slurm.partition_settings().items():
        # The live values that a running job depends on.
        live = {key.lower(): shown[key] for key in ("OverTimeLimit", "QoS") if shown.get(key, "N/A") not in _UNSET}
        partitions[name] = {**before.conf.partitions.get(name, {}), **live}
    nodes = {each.name: before.conf.nodes.get(each.name, {}) for each in slurm.nodes() if not each.dynamic}
    return replace(before, conf=replace(before.conf, partitions=partitions, nodes={**before.conf.nodes, **nodes}))


def changed_keys(before: Configuration, after: Configuration) -> set[str]:
    """slurm.conf's keys in lower case, the other files whose meaning differs, and the variables of edited scripts."""
    old, new = before.conf.settings, after.conf.settings
    keys = {key for key in {*old, *new} if _meant(key, old.get(key, [])) != _meant(key, new.get(key, []))}
    if namespace_plugins(before.conf) == namespace_plugins(after.conf):
        keys -= set(map(str.lower, NAMESPACE_KEYS))
    for name in {*before.files, *after.files} - {"slurm.conf"}:
        texts = (each.files.get(name, "") for each in (before, after))
        if len({text if name.endswith(".lua") else tuple(logical_lines(text)) for text in texts}) > 1:
            keys.add(name)
    had, has = (job_scripts.marked_in(each.files.get("slurm.conf", "")) for each in (before, after))
    return keys | {variable for variable in job_scripts.VARIABLES if had.get(variable) != has.get(variable)}


def reshaped_nodes(before: Configuration, after: Configuration) -> list[str]:
    old, new = before.conf.nodes, after.conf.nodes
    # Under AutoDetect, Cores only checks what slurmd finds.
    autodetect = autodetect_of(after.files.get("gres.conf", ""))
    detecting = {name for name in new if autodetect(name) != "off"}
    old_gres, new_gres = before.gres_by_node(detecting), after.gres_by_node(detecting)
    return [
        name
        for name in old
        if name in new and (_differ(old[name], new[name], _NODE_HARDWARE) or old_gres.get(name) != new_gres.get(name))
    ]


def gains_accounting(before: Configuration, after: Configuration) -> bool:
    had, has = (each.conf.get("AccountingStorageType").endswith("slurmdbd") for each in (before, after))
    return has and not had


def gains_tracked_resources(before: Configuration, after: Configuration) -> bool:
    had, has = (set(each.conf.get("AccountingStorageTRES").lower().split(",")) for each in (before, after))
    return bool(has - had - {""}) and not gains_accounting(before, after)


def action_for(before: Configuration, after: Configuration, release: tuple[int, int]) -> Action:
    keys = changed_keys(before, after)
    old, new = before.conf.nodes, after.conf.nodes
    resized = old.keys() != new.keys() or any(_differ(old[name], new[name], _NODE_PLACE) for name in old)
    old_slurm = release < REEXEC_RELEASE
    if keys & CUTS_OFF_SLURMD or (resized and release < (24, 11)):
        return Action.RESTART_ALL
    if old_slurm and (keys & _OLD_RESTART_ALL or reshaped_nodes(before, after)):
        return Action.RESTART_ALL
    if gains_accounting(before, after) or gains_tracked_resources(before, after):
        return Action.RESTART_CONTROLLER
    if keys & _ALWAYS_RESTART_CONTROLLER or (old_slurm and any(map(_OLD_RESTART_CONTROLLER.fullmatch, keys))):
        return Action.RESTART_CONTROLLER
    return Action.RECONFIGURE if keys or old != new or before.conf.partitions != after.conf.partitions else Action.NONE


def check_identity(before: Configuration, after: Configuration) -> None:
    keys = changed_keys(before, after)
    for key, why in _FIXED_FOR_GOOD.items():
        if key.lower() in keys:
            old = before.conf.get(key)
            raise MusterError(
                f"Refused: {key} would change from {old} to {after.conf.get(key)}, and {why}. Keep {old}."
            )


def _differ(old: Mapping[str, str], new: Mapping[str, str], keys: Sequence[str]) -> bool:
    return any(old.get(key) != new.get(key) for key in keys)


def _meant(key: str, values: list[str]) -> list[str]:
    if not values and key in _DEFAULTS:
        values = [_DEFAULTS[key]]
    if key == "slurmctldhost":
        return [re.sub(r"^(.*)\(\1\)$", r"\1", value) for value in values]
    return [value.lower() if key == "clustername" else value.rstrip("/") for value in values]

"""The autoscaler's part of the record: cloud nodes, their partitions, and the settings of power saving."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._core.errors import MusterError
from ..._core.hostlist import expand, fold
from .record import NodeDefinition, PartitionDefinition, Record
from .settings import Settings

HOOKS = {
    "ResumeProgram": "/etc/muster/autoscale/resume",
    "SuspendProgram": "/etc/muster/autoscale/suspend",
    "ResumeFailProgram": "/etc/muster/autoscale/resume_fail",
}


def with_cloud(record: Record, partitions: dict[str, PartitionDefinition]) -> Record:
    """The record as if its cloud nodes were written out. `partitions` are those that it has without them."""
    cloud = {
        name: NodeDefinition(name, conf=each["conf"], gres_conf=tuple(each["gres_conf"]))
        for hostlist, each in record.cloud["nodes"].items()
        for name in expand(hostlist)
    }
    if both := cloud.keys() & record.nodes.keys():
        raise MusterError(
            f"{fold(both)} is both in slurm_compute and a node of an autoscaled node array. "
            "Take it out with the playbook remove, or leave its array out of autoscale_nodearrays."
        )
    merged, conf = {}, Settings(record.conf)
    for name, each in partitions.items():
        own = Settings(each.conf)
        # Else a job for the machines that are there would start any VM at all.
        if own.get("Nodes").upper() == "ALL" and not conf.get("MaxNodeCount"):
            each = PartitionDefinition(
                "" if name in record.cloud["partitions"] else fold(record.nodes), own.without("Nodes").as_dict()
            )
        if record.partitions or record.nodes or conf.get("MaxNodeCount"):
            merged[name] = each
    has_default = any("Default" in Settings(each.conf) for each in merged.values())
    for name, each in record.cloud["partitions"].items():
        declared, ours = merged.get(name, PartitionDefinition()), Settings(each["conf"])
        if has_default:
            ours = ours.without("Default")
        hosts = fold([*expand(declared.hosts), *expand(each["hosts"])])
        own = Settings(declared.conf).over(ours)
        if own.get("Nodes").upper() != "ALL":
            own = own.including("Nodes", each.get("node_sets", ()))
        merged[name] = PartitionDefinition(hosts, own.as_dict())
    conf = _with_dynamic_nodes(conf, record.cloud, len(record.nodes) + len(cloud))
    # SuspendTime is each cloud partition's own. A cloud node's address is not known to other nodes, so none relays.
    conf = conf.over(Settings.of(**HOOKS, ResumeTimeout=1800, SuspendTimeout=600, TreeWidth=65533))
    if excluded := ",".join(filter(None, [conf.get("SuspendExcNodes"), fold(record.nodes)])):
        conf = Settings.of(SuspendExcNodes=excluded).over(conf)
    # Before 23.02, sinfo hides a node that is powered down without this.
    conf = conf.including("PrivateData", ["cloud"])
    return replace(record, nodes={**record.nodes, **cloud}, partitions=merged, conf=conf.as_dict())


def _with_dynamic_nodes(conf: Settings, cloud: Mapping[str, Any], fixed: int) -> Settings:
    """Adds what the arrays of dynamic nodes need. A NodeSet or a MaxNodeCount that the admin gives wins."""
    wanted = {
        name: feature for each in cloud["partitions"].values() for name, feature in each.get("node_sets", {}).items()
    }
    if not wanted:
        return conf
    lines = [line for key, line in conf.pairs() if key.lower() == "nodeset"]
    given = {line.split()[0] for line in lines}
    lines += [f"{name} Feature={feature}" for name, feature in wanted.items() if name not in given]
    # It counts the fixed nodes too.
    room = Settings.of(MaxNodeCount=cloud["max_nodes"] if cloud["max_nodes"] > fixed else cloud["max_nodes"] + fixed)
    return Settings({"NodeSet": lines}).over(conf).over(room).including("GresTypes", cloud.get("gres_types", ()))

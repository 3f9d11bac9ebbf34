"""The autoscaler's part of the record: cloud nodes, their partitions, and the settings of power saving."""

from __future__ import annotations

from dataclasses import replace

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
        merged[name] = PartitionDefinition(hosts, Settings(declared.conf).over(ours).as_dict())
    # SuspendTime is each cloud partition's own. A cloud node's address is not known to other nodes, so none relays.
    conf = conf.over(Settings.of(**HOOKS, ResumeTimeout=1800, SuspendTimeout=600, TreeWidth=65533))
    if excluded := ",".join(filter(None, [conf.get("SuspendExcNodes"), fold(record.nodes)])):
        conf = Settings.of(SuspendExcNodes=excluded).over(conf)
    # Before 23.02, sinfo hides a node that is powered down without this.
    conf = conf.including("PrivateData", ["cloud"])
    return replace(record, nodes={**record.nodes, **cloud}, partitions=merged, conf=conf.as_dict())

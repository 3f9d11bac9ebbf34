"""The autoscaler's VMs, which are in no inventory. Each fetches the munge key at boot, and has its image's Slurm."""

from __future__ import annotations

from collections.abc import Collection

from ...._core.errors import MusterError
from ...._core.hostlist import fold
from ...autoscale.slurm_dynamic import is_cloud_node
from ..head import Head

OFF = {"POWERED_DOWN", "POWERING_DOWN"}


def refuse_running_vms(head: Head, reached: Collection[str], harm: str, then: str) -> None:
    """`reached` are this run's nodes. A VM that is drained or silent counts too, since it may be resumed."""
    cloud = [node for node in head.slurm.nodes() if is_cloud_node(node) and node.name not in reached]
    running = [node.name for node in cloud if OFF.isdisjoint(node.flags) and node.state != "FUTURE"]
    if not running:
        return
    partitions = sorted({name for node in cloud for name in node.partitions})
    closing = "".join(f"`scontrol update PartitionName={name} State=DOWN`, " for name in partitions)
    raise MusterError(
        f"Refused: no playbook reaches the autoscaled VM {fold(running)}, which {harm}. Nothing is changed. "
        f"Let its jobs end and no other VM start, with {closing}"
        f"`scontrol update NodeName={fold(running)} State=POWER_DOWN_ASAP Reason=maintenance`. "
        f"When it is off, {then}, and set the partitions UP."
    )

"""A harmless and a hostile value for each setting in the manuals of Slurm 24.11, by section."""

from __future__ import annotations

from . import values_cluster, values_nodes, values_partitions
from .values_entry import Entry, Value

__all__ = ["TABLE", "Entry", "Value"]

TABLE: dict[str, dict[str, Entry]] = {
    "slurm.conf": values_cluster.SETTINGS,
    "node": values_nodes.NODE,
    "DownNodes": values_nodes.DOWN_NODES,
    "frontend": values_nodes.FRONTEND,
    "NodeSet": values_nodes.NODE_SET,
    "partition": values_partitions.PARTITION,
    "cgroup.conf": values_nodes.CGROUP,
    "gres.conf": values_nodes.GRES,
}

"""What cyclecloud_node_info and cyclecloud_cluster_info return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..._core.errors import MusterError, did_you_mean
from ..._drivers.cyclecloud.client import CycleCloud
from ..._drivers.cyclecloud.replies import Cluster, Node, NodeArray
from .naming import HostnameRules
from .selection import Selection, Waiting, not_ready, unknown_node


def node_info(cloud: CycleCloud, asked: Mapping[str, Any], waiting: Waiting) -> dict[str, Any]:
    rules, selection = HostnameRules.of(asked["valid_hostnames"]), Selection.of(asked)
    listed = cloud.nodes()
    nodes, missing = selection.pick(listed) if selection.is_given else (listed, [])
    failed = {word: unknown_node(word, cloud.connection.cluster, listed) for word in missing}
    if array := asked["nodearray"]:
        nodes = [node for node in nodes if node.nodearray == array]
        if not nodes:
            nodearray_named(cloud.cluster(), array, cloud.connection.cluster)
    if asked["status"]:
        nodes = [node for node in nodes if node.status.lower() in map(str.lower, asked["status"])]
    if asked["wait_for"]:
        # A node that nobody named and that is not being started will never get there.
        awaited = [node for node in nodes if selection.is_given or node.heading == "Started"]
        resting = [node for node in nodes if not selection.is_given and node.heading != "Started"]
        awaited, late = waiting.until(
            rules.fault if asked["wait_for"] == "hostname" else not_ready, awaited, cloud.nodes
        )
        nodes, failed = awaited + resting, failed | late
    return {"changed": False, "nodes": described(nodes, rules), "failed_nodes": failed, "warnings": cloud.warnings}


def cluster_info(cloud: CycleCloud, array: str | None) -> dict[str, Any]:
    cluster = cloud.cluster()
    arrays = {array: nodearray_named(cluster, array, cloud.connection.cluster)} if array else cluster.nodearrays
    found = {**asdict(cluster), "nodearrays": {name: asdict(each) for name, each in arrays.items()}}
    return {"changed": False, **found, "warnings": cloud.warnings}


def described(nodes: Sequence[Node], rules: HostnameRules) -> dict[str, dict[str, Any]]:
    return {node.name: {**vars(node), "hostname_valid": not rules.fault(node)} for node in nodes}


def nodearray_named(cluster: Cluster, name: str, cluster_name: str) -> NodeArray:
    if name not in cluster.nodearrays:
        raise MusterError(
            f"The CycleCloud cluster {cluster_name} has no node array {name}. "
            f"It has: {', '.join(cluster.nodearrays) or 'none'}.{did_you_mean(name, cluster.nodearrays)}"
        )
    return cluster.nodearrays[name]

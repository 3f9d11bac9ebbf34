"""What hpcpack_info returns, and what hpcpack_reporting sends."""

from __future__ import annotations

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._drivers.hpcpack.head import Head
from ..._drivers.hpcpack.node_manager import NodeManager
from ..._drivers.hpcpack.transport import Transport
from ..._engine.joining.hosts import is_same_host
from ..._host.names import short

SUBSETS = ("nodes", "groups", "growth")


def overview(transport: Transport, asked: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {"changed": False}
    if asked["gather"]:
        head = Head(transport)
        readers = {"nodes": lambda: _nodes(head), "groups": head.groups, "growth": head.growth}
        found |= {name: readers[name]() for name in asked["gather"]}
    names = expand(",".join(asked["probe"]))
    with ThreadPoolExecutor(32) as pool:
        faults = pool.map(lambda name: probe_fault(transport, name), names)
        return {
            **found,
            "probes": {name: {"reachable": not fault, "fault": fault} for name, fault in zip(names, faults)},
        }


def probe_fault(transport: Transport, name: str) -> str:
    try:
        NodeManager(transport, name).probe()
    except MusterError as fault:
        return str(fault)
    return ""


def _nodes(head: Head) -> dict[str, Any]:
    statuses, ids = head.nodes(), head.ids()
    idle = head.idle([each.name for each in statuses.values()])
    return {key: {**asdict(each), "id": ids.get(key), "idle": key in idle} for key, each in statuses.items()}


def repoint(manager: NodeManager, asked: Mapping[str, Any], dry_run: bool) -> dict[str, Any]:
    """What a node has stored cannot be read through its API, so this always counts as a change."""
    for option, schemes in (("heartbeat_url", "https?"), ("metric_url", "udp|https?")):
        if asked[option] is not None and not re.fullmatch(rf"({schemes})://[!-~]+", asked[option]):
            raise MusterError(
                f"{option} is {asked[option]!r}, and the head would stop hearing from {manager.node}. Give a URL."
            )
    manager.probe()
    if asked["heartbeat_url"]:
        _check_heartbeat(manager, asked["heartbeat_url"])
    if not dry_run and asked["counters"] is not None:
        counters = [
            {
                "Path": each["path"],
                "InstanceName": each["instance_name"],
                "MetricId": each["metric_id"],
                "InstanceId": each["instance_id"],
            }
            for each in asked["counters"]
        ]
        manager.choose_counters(counters, asked["metric_url"])
    if not dry_run and asked["metric_url"]:
        manager.send_metrics_to(asked["metric_url"])
    if not dry_run and asked["heartbeat_url"]:
        manager.send_heartbeat_to(asked["heartbeat_url"])
    return {"changed": True}


def _check_heartbeat(manager: NodeManager, url: str) -> None:
    """A head fails the jobs of a node that it no longer hears from. The agent puts the head's name for {0}."""
    connection, target = manager.transport.connection, re.split("[:/]", url.partition("://")[2])[0]
    heads = [head.partition(":")[0] for head in connection.heads]
    if not (heads and connection.client_cert) or target == "{0}" or any(is_same_host(target, each) for each in heads):
        return
    head, name = Head(manager.transport), short(manager.node)
    status = head.statuses([name]).get(name)
    if status and (status.state == "draining" or (status.state == "online" and name not in head.idle([status.name]))):
        raise MusterError(
            f"heartbeat_url is {url}, which is no head's. The head would stop hearing from {manager.node}, and end the "
            "job that runs there. Drain the node first."
        )

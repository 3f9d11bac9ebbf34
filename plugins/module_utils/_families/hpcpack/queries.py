"""What hpcpack_info returns, and what hpcpack_reporting sends."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._core.records import dataclass
from ..._drivers.hpcpack.head import Head
from ..._drivers.hpcpack.node_manager import NodeManager
from ..._drivers.hpcpack.transport import Transport
from ..._engine.joining.hosts import is_same_host
from ..._host.names import short

SUBSETS = ("nodes", "groups", "growth")


def overview(transport: Transport, subsets: Sequence[str], probed: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"changed": False}
    if subsets:
        head = Head(transport)
        readers = {"nodes": lambda: _nodes(head), "groups": head.groups, "growth": head.growth}
        found |= {name: readers[name]() for name in subsets}
    names = expand(",".join(probed))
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


@dataclass(frozen=True)
class Counter:
    path: str
    metric_id: int
    instance_name: str = ""
    instance_id: int = 0

    def as_request(self) -> dict[str, Any]:
        return {
            "Path": self.path,
            "InstanceName": self.instance_name,
            "MetricId": self.metric_id,
            "InstanceId": self.instance_id,
        }


@dataclass(frozen=True)
class Reporting:
    """Where a node is to report, and what. None leaves that part as it is."""

    heartbeat_url: str | None = None
    metric_url: str | None = None
    counters: Sequence[Counter] | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Reporting:
        counters = None if options["counters"] is None else [Counter(**each) for each in options["counters"]]
        return cls(options["heartbeat_url"], options["metric_url"], counters)


def set_reporting(manager: NodeManager, asked: Reporting, dry_run: bool) -> dict[str, Any]:
    """Tells a node where to report. Its API cannot read that back, so this always counts as a change."""
    for option, url, schemes in (
        ("heartbeat_url", asked.heartbeat_url, "https?"),
        ("metric_url", asked.metric_url, "udp|https?"),
    ):
        if url is not None and not re.fullmatch(rf"({schemes})://[!-~]+", url):
            raise MusterError(f"{option} is {url!r}, and the head would stop hearing from {manager.node}. Give a URL.")
    manager.probe()
    if asked.heartbeat_url:
        _check_heartbeat(manager, asked.heartbeat_url)
    if dry_run:
        return {"changed": True}
    if asked.counters is not None:
        manager.choose_counters([each.as_request() for each in asked.counters], asked.metric_url or "")
    if asked.metric_url:
        manager.send_metrics_to(asked.metric_url)
    if asked.heartbeat_url:
        manager.send_heartbeat_to(asked.heartbeat_url)
    return {"changed": True}


def _check_heartbeat(manager: NodeManager, url: str) -> None:
    """Refuses to send a busy node's heartbeat away from its head.

    A head fails the jobs of a node that it no longer hears from. The agent puts the head's name for {0}.
    """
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

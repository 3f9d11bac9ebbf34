"""Waits until CycleCloud has the names that the hosts have just reported, with one request per poll for all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.plugins.loader import inventory_loader

from ..module_utils._core.clock import Clock
from ..module_utils._core.errors import MusterError
from ..module_utils._drivers.cyclecloud.client import CycleCloud
from ..module_utils._drivers.cyclecloud.replies import Node
from ..module_utils._engine.cloud.selection import Selection, Waiting, unknown_node
from ..module_utils._host.names import short


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        hosts = task_vars["muster_names"]["hosts"]
        by_source: dict[str, dict[str, Any]] = {}
        for host in [] if self._task.check_mode else task_vars["ansible_play_batch"]:
            if awaited := hosts.get(host, {}).get("awaited"):
                by_source.setdefault(awaited["source"], {})[host] = awaited
        failed: dict[str, str] = {}
        for source, awaited in by_source.items():
            try:
                # The source's own settings, so that the password is in no host's variables.
                failed |= _await(
                    inventory_loader.get("muster.hpc.cyclecloud").client_for(self._loader, source), awaited
                )
            except MusterError as error:
                failed |= dict.fromkeys(awaited, str(error))
        return {"changed": False, "failed_hosts": failed}


def _await(cloud: CycleCloud, hosts: Mapping[str, Any]) -> dict[str, str]:
    def lacks(node: Node) -> str:
        wanted = hosts[node.name]["hostname"]
        agrees = short(node.hostname) == short(wanted)
        return "" if agrees else f"is known to CycleCloud as {node.hostname or 'nameless'}, not {wanted}"

    listed = cloud.nodes()
    nodes, missing = Selection(list(hosts)).pick(listed)
    waiting = Waiting(Clock(), max(each["timeout"] for each in hosts.values()))
    late = waiting.until(lacks, nodes, cloud.nodes)[1]
    failed = {host: why.replace("raise wait_timeout", "raise hostname_wait_timeout") for host, why in late.items()}
    return failed | {host: unknown_node(host, cloud.connection.cluster, listed) for host in missing}

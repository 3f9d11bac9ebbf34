"""Stops every host that has something to change, if any host refused or the storage host is missing."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import some_of


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        cluster, batch = task_vars["muster_cluster_base"], task_vars["ansible_play_batch"]
        probes = {name: task_vars["hostvars"][name]["muster_host"] for name in batch if name in cluster["hosts"]}
        faults = [probe["refusal"] for probe in probes.values() if "refusal" in probe]
        faults += [
            f"{name} cannot mount /home: {cluster['storage']} is down or not in this run, and its NFS port says "
            f"{probe['storage_fault']}. Run site.yml with that host."
            for name, probe in probes.items()
            if probe.get("storage_fault") and cluster["storage"] not in batch
        ]
        return (
            {"failed": True, "msg": f"{some_of(faults, 5, ' ')} Nothing was changed."} if faults else {"changed": False}
        )

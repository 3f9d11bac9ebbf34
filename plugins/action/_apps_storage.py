"""Compares what the probes found of the session folder."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._core.hostlist import fold


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        hosts, local = task_vars["muster_apps"]["hosts"], dict[str, list[str]]()
        for name in (name for name in task_vars["ansible_play_batch"] if name in hosts):
            probe = task_vars["hostvars"][name]["muster_host"]
            if storage := probe.get("ahead", {}).get("apps", probe).get("storage"):
                local.setdefault(storage, []).append(name)
        # One of them may be the server.
        if len(local) < 2:
            return {"changed": False}
        apart = [name for names in local.values() for name in names]
        warning = (
            f"{hosts[apart[0]]['member']['shared_folder']} is not shared: it is a local folder on {fold(apart)}, "
            "so no app session will start. Share it, as the group cluster_base does, or set apps_session_folder."
        )
        return {"changed": False, "warnings": [warning]}

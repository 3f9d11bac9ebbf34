"""The playbooks drain, resume and remove: from the named nodes to one call for each scheduler."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import MusterError, some_of
from ..module_utils._core.hostlist import expand
from ..plugin_utils import slurm_host
from ..plugin_utils.join_inventory import HEAD_GROUPS, location_for, node_name
from ..plugin_utils.patterns import announce, hosts_matching
from ..plugin_utils.remote import connect_as, run_module
from ..plugin_utils.variables import HostVariables

# HPC Pack's head runs Windows, and any of its nodes can call it.
_HEAD_GROUPS = {**HEAD_GROUPS, "hpcpack": "hpcpack_compute"}
_PASSED_ON = ("reason", "wait", "wait_timeout", "force", "override_drain")
_VERBS = {"drained": "drain", "online": "resume", "absent": "remove"}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            if call := self._task.args.get("call"):
                return self._make(call, task_vars)
            state, given = self._task.args["state"], HostVariables(self, task_vars["inventory_hostname"])
            hosts = [] if given.get("node_names") else hosts_matching(self, given.get("nodes"))
            groups = task_vars["groups"]
            # A removal may have stopped the agents of HPC Pack nodes.
            agents = sorted(set(groups.get("hpcpack_compute", [])) & set(hosts)) if state == "online" else []
            return {"changed": False, "calls": self._calls(state, given, hosts, groups), "agents": agents}
        except MusterError as error:
            return {"failed": True, "msg": str(error)}

    def _make(self, call: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """A fault is left for the last task, so that one scheduler's does not keep the others from their turn."""
        try:
            connect_as(self, call["head"])
            result = run_module(self, f"{call['scheduler']}_node", call["options"], task_vars)
        except AnsibleConnectionFailure as error:
            result = {"failed": True, "msg": f"{call['head']} cannot be reached: {error}"}
        faults = [result.pop("msg")] if result.pop("failed", False) else []
        result.pop("exception", None)
        earlier = {} if call["first"] else task_vars.get("muster_outcome", {})
        states = {**earlier.get("node_states", {}), **result.get("nodes", {})}
        return {**result, "node_states": states, "faults": list(dict.fromkeys(earlier.get("faults", []) + faults))}

    def _calls(
        self, state: str, given: HostVariables, hosts: list[str], groups: dict[str, list[str]]
    ) -> list[dict[str, Any]]:
        heads = {scheduler: groups[group][0] for scheduler, group in _HEAD_GROUPS.items() if groups.get(group)}
        by_scheduler = self._by_name(given, heads) if given.get("node_names") else self._by_host(given, hosts, groups)
        options = {"state": state, "wait": state == "absent"}
        options |= {key: value for key in _PASSED_ON if (value := given.get(key)) not in (None, "")}
        calls: list[dict[str, Any]] = []
        for scheduler, names in by_scheduler.items():
            if scheduler not in heads:
                raise MusterError(
                    f"The group {_HEAD_GROUPS[scheduler]} is empty, and {some_of(names)} need it. Add the head."
                )
            head = HostVariables(self, heads[scheduler])
            if scheduler == "hpcpack":
                others = (
                    name for name in groups["hpcpack_compute"] if node_name(HostVariables(self, name)) not in names
                )
                head = HostVariables(self, head.get("hpcpack_api_host") or next(others, head.name))
            location = {} if scheduler == "hpcpack" else location_for(scheduler, head)
            announce(f"Nodes to {_VERBS[state]} ({scheduler})", names)
            calls.append({"scheduler": scheduler, "head": head.name, "options": {"name": names, **options, **location}})
        # Every scheduler stops giving out jobs before any is waited for.
        at_once = [{**call, "options": {**call["options"], "state": "drained", "wait": False}} for call in calls]
        ordered = at_once + calls if len(calls) > 1 and state != "online" and not given.get("node_names") else calls
        return [{**call, "first": at <= len(ordered) - len(calls)} for at, call in enumerate(ordered)]

    def _by_host(self, given: HostVariables, hosts: list[str], groups: dict[str, list[str]]) -> dict[str, list[str]]:
        by_scheduler = {}
        for scheduler in _HEAD_GROUPS:
            members = set(groups.get(f"{scheduler}_compute", []))
            name_of = slurm_host.node_name if scheduler == "slurm" else node_name
            if names := [name_of(HostVariables(self, host)) for host in hosts if host in members]:
                by_scheduler[scheduler] = names
        if not by_scheduler:
            raise MusterError(
                f"nodes is {given.get('nodes')!r}, which matches no compute node. "
                "For one that has left the inventory, give node_names."
            )
        return by_scheduler

    def _by_name(self, given: HostVariables, heads: dict[str, str]) -> dict[str, list[str]]:
        scheduler = given.get("scheduler") or (next(iter(heads)) if len(heads) == 1 else None)
        if scheduler not in heads or given.get("nodes"):
            raise MusterError(f"node_names goes without nodes, and with scheduler set to one of: {', '.join(heads)}.")
        names = given.get("node_names")
        return {scheduler: expand(",".join(map(str, names)) if isinstance(names, list) else str(names))}

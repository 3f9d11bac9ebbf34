"""Running a module from an action: on the host that a task is delegated to, and with a reading of its clock."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ansible import constants

from .variables import HostVariables


def connect_as(action: Any, host: str) -> None:
    """Ansible templates a delegate's connection variables with the *original* host's inventory_hostname.

    So with `ansible_host: "{{ inventory_hostname }}.cluster"`, a delegated task would run on the wrong machine.
    """
    variables = HostVariables(action, host)
    for kind, plugin in (("connection", action._connection), ("become", action._connection.become)):
        definitions = constants.config.get_configuration_definitions(kind, plugin._load_name) if plugin else {}
        for option, definition in definitions.items():
            # As in Ansible, the last of an option's variables wins.
            named = [each["name"] for each in definition.get("vars", []) if each["name"] in variables.raw]
            if named:
                plugin.set_option(option, variables.value(named[-1], secret="pass" in option))


def run_module(action: Any, name: str, options: Mapping[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    """Where the result has a `clock`, `clock_offset` gives the least and the most that it is ahead of ours."""
    started = time.time()
    result: dict[str, Any] = action._execute_module(f"muster.hpc.{name}", dict(options), task_vars=task_vars)
    if clock := result.get("clock") or result.get("live", {}).get("clock"):
        result["clock_offset"] = [clock - time.time(), clock - started]
    if result.get("failed"):
        result.setdefault("msg", f"{name} crashed: {result.get('exception')}")
    # It repeats the options, which for a large cluster are most of the result.
    result.pop("invocation", None)
    return result


def run_unseen(action: Any, task_vars: dict[str, Any]) -> dict[str, Any]:
    """The task's own module, whose result holds a secret unless it fails."""
    # Under -vvv the SSH connection prints what the module returns, unless its own play context forbids it.
    action._connection._play_context.no_log = True
    result: dict[str, Any] = action._execute_module(task_vars=task_vars)
    if not result.get("failed") or "module_stdout" in result:
        action._task.no_log = True
    return result


def failed_hosts(result: Mapping[str, Any], node_of: Mapping[str, str]) -> dict[str, str]:
    """A failed run_once task would stop every host, those of other schedulers too, so each host fails by itself."""
    if faults := result.get("failed_nodes"):
        return {host: faults[node] for host, node in node_of.items() if node in faults}
    return dict.fromkeys(node_of, result["msg"]) if result.get("failed") else {}


def remote_user(action: Any) -> str:
    connection = action._connection
    return str((connection.has_option("remote_user") and connection.get_option("remote_user")) or "")

"""All use of Ansible's private API, beyond the attributes that every action plugin has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.plugins.loader import inventory_loader

# Ansible builds these anew for each host that it is asked about, in a time that grows with the play.
_LISTS_OF_HOSTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch")


def variables_of(action: Any, name: str, task_vars: Mapping[str, Any]) -> dict[str, Any]:
    """With the play's and the role's variables, which `hostvars` lacks."""
    manager = action._task.get_variable_manager()
    host = manager._inventory.get_host(name)
    found: dict[str, Any] = manager.get_vars(
        play=action._task.get_play(), host=host, task=action._task, _hosts=[name], _hosts_all=[name]
    )
    found.update({key: task_vars[key] for key in _LISTS_OF_HOSTS})
    return found


def template(action: Any, value: Any, variables: Mapping[str, Any]) -> Any:
    """Not on a copy of the templar, whose lookups would read the task's own host before ansible-core 2.19."""
    templar, of_task = action._templar, action._templar.available_variables
    templar.available_variables = variables
    try:
        return templar.template(value)
    finally:
        templar.available_variables = of_task


def hosts_in_limit(action: Any) -> list[str]:
    return [host.name for host in action._task.get_variable_manager()._inventory.get_hosts("all")]


def cloud_of(action: Any, source: str) -> Any:
    return inventory_loader.get("muster.hpc.cyclecloud").client_for(action._loader, source)


def connection_options(action: Any) -> list[tuple[Any, str, list[str]]]:
    """Each option of the connection and of `become`: its plugin, its name, and the variables that can set it."""
    found = []
    for kind, plugin in (("connection", action._connection), ("become", action._connection.become)):
        definitions = constants.config.get_configuration_definitions(kind, plugin._load_name) if plugin else {}
        found += [(plugin, name, [var["name"] for var in each.get("vars", [])]) for name, each in definitions.items()]
    return found


def hide_replies(action: Any) -> None:
    """Under -vvv the SSH connection prints what a module returns, unless its own play context forbids it."""
    action._connection._play_context.no_log = True


def hide_task_source(action: Any) -> None:
    """From 2.19, Ansible shows a failed task's YAML with its message. Ours says nothing to an admin."""
    action._task._ds = None


def run_unseen(action: Any, task_vars: dict[str, Any]) -> dict[str, Any]:
    """The task's own module, whose result holds a secret unless it fails."""
    hide_replies(action)
    result: dict[str, Any] = action._execute_module(task_vars=task_vars)
    if not result.get("failed") or "module_stdout" in result:
        action._task.no_log = True
    return result

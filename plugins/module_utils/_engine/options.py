"""Options that several modules share, as their documentation fragments describe them."""

from __future__ import annotations

from typing import Any

from .._core.clock import Clock
from .._core.errors import MusterError
from .._core.hostlist import expand
from .lifecycle import Scheduler, Wanted, converge

LIFECYCLE_OPTIONS: dict[str, Any] = {
    "name": {"type": "list", "elements": "str", "required": True, "aliases": ["names"]},
    "state": {"default": "present", "choices": ["present", "online", "drained", "absent"]},
    "reason": {},
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 600},
    "force": {"type": "bool", "default": False},
    "override_drain": {"type": "bool", "default": False},
}


JOIN_OPTIONS: dict[str, Any] = {
    "per_node": {"type": "dict", "default": {}},
    "valid_hostnames": {"type": "raw"},
    "check_dns": {"type": "bool", "default": True},
}
PBS_OPTIONS: dict[str, Any] = {"prefix": {"type": "path"}}
GRIDENGINE_OPTIONS: dict[str, Any] = {"root": {"type": "path"}, "cell": {}}


def named_nodes(module: Any) -> list[str]:
    # Joined first, since Ansible splits the text c[01,03] at its comma.
    names = list(dict.fromkeys(expand(",".join(module.params["name"]))))
    if not names:
        raise MusterError("name is empty. Give at least one node.")
    return names


def run_lifecycle(module: Any, scheduler: Scheduler) -> dict[str, Any]:
    given, names = module.params, named_nodes(module)
    wanted = Wanted(given["state"], given["reason"], given["force"], given["override_drain"])
    wait = given["wait_timeout"] if given["wait"] else None
    return converge(scheduler, names, wanted, Clock(), wait=wait, dry_run=module.check_mode)

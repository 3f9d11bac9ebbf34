"""How every module ends: the library's result or its error, in Ansible's terms."""

from __future__ import annotations

import socket
from collections.abc import Callable
from typing import Any

from .errors import MusterError, some_of


def report(module: Any, work: Callable[[], dict[str, Any]]) -> None:
    """Runs `work`, and ends the AnsibleModule with its result.

    One that has `failed_nodes` or `errors` fails, and is returned whole.
    """
    try:
        result = work()
    except PermissionError as error:
        module.fail_json(msg=f"{socket.gethostname()}: {error}. Does the task need become: true?")
    except (MusterError, OSError) as error:
        module.fail_json(msg=f"{socket.gethostname()}: {error}")
    for warning in result.pop("warnings", []):
        module.warn(warning)
    if not module._diff:
        result.pop("diff", None)
    if faults := [*result.get("failed_nodes", {}).values(), *result.get("errors", [])]:
        module.fail_json(msg=some_of(faults, separator=" "), **result)
    module.exit_json(**result)


def file_diff(path: object, before: str | None, after: str | None) -> dict[str, str]:
    return {"before_header": str(path), "before": before or "", "after_header": str(path), "after": after or ""}

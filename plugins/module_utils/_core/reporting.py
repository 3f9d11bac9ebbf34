"""How every module ends: the library's result or its error, in Ansible's terms."""

from __future__ import annotations

import socket
from collections.abc import Callable
from typing import Any

from .errors import MusterError, some_of
from .hiding import hidden, passwords_in


def report(module: Any, work: Callable[[], dict[str, Any]]) -> None:
    """Runs `work`, and ends the AnsibleModule with its result.

    One that has `failed_nodes` or `errors` fails, and is returned whole.
    """
    passwords = set(passwords_in(module.params))
    # Ansible then also hides them where it repeats the task's options.
    module.no_log_values.update(passwords)
    try:
        result = work()
    except PermissionError as error:
        module.fail_json(msg=f"{socket.gethostname()}: {error}. Does the task need become: true?")
    except (MusterError, OSError) as error:
        module.fail_json(msg=hidden(f"{socket.gethostname()}: {error}", passwords))
    result |= {key: hidden(result[key], passwords) for key in ("diff", "warnings", "live") if key in result}
    for warning in result.pop("warnings", []):
        module.warn(warning)
    if not module._diff:
        result.pop("diff", None)
    if faults := [*result.get("failed_nodes", {}).values(), *result.get("errors", [])]:
        module.fail_json(msg=some_of(faults, separator=" "), **result)
    module.exit_json(**result)


def file_diff(path: object, before: str | None, after: str | None) -> dict[str, str]:
    return {"before_header": str(path), "before": before or "", "after_header": str(path), "after": after or ""}

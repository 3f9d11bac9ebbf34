"""How every module ends: the library's result or its error, in Ansible's terms."""

from __future__ import annotations

import difflib
import socket
from collections.abc import Callable
from typing import Any

from .errors import MusterError, RefusedError, some_of
from .hiding import hidden, passwords_in

_MOST_LINES, _LINE_LENGTH = 200, 500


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
    except RefusedError as error:
        refused = hidden(error.result, passwords)
        # Ansible shows no diff for a task that has failed.
        shown = refused.pop("diff", [])
        diffs = [_as_text(each) for each in (shown if isinstance(shown, list) else [shown])]
        message = hidden(f"{socket.gethostname()}: {error}", passwords)
        module.fail_json(msg="\n".join([message, *diffs]) if module._diff else message, **refused)
    except (MusterError, OSError) as error:
        module.fail_json(msg=hidden(f"{socket.gethostname()}: {error}", passwords))
    result |= {key: hidden(result[key], passwords) for key in ("diff", "warnings", "live", "plan") if key in result}
    for warning in result.pop("warnings", []):
        module.warn(warning)
    if not module._diff:
        result.pop("diff", None)
    if faults := [*result.get("failed_nodes", {}).values(), *result.get("errors", [])]:
        module.fail_json(msg=some_of(faults, separator=" "), **result)
    module.exit_json(**result)


def _as_text(diff: dict[str, str]) -> str:
    return diff["prepared"] if "prepared" in diff else unified(diff["after_header"], diff["before"], diff["after"])


def file_diff(path: object, before: str | None, after: str | None) -> dict[str, str]:
    return {"before_header": str(path), "before": before or "", "after_header": str(path), "after": after or ""}


def unified(name: str, before: str, after: str) -> str:
    """A diff of bounded size. Hide secrets first, since it cuts and marks their lines."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), name, name, lineterm="", n=1))
    shown = [line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]}..." for line in lines[:_MOST_LINES]]
    return "\n".join([*shown, f"... and {len(lines) - len(shown)} more lines"] if len(shown) < len(lines) else shown)

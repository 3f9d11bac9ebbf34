"""Who runs Ansible, and from which commit or AWX job."""

from __future__ import annotations

import os
import pwd
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..module_utils._core.errors import MusterError
from ..module_utils._core.runner import Runner
from ..module_utils._engine.machine import Origin

_GIT_SECONDS = 5


def origin_of(variables: Mapping[str, Any]) -> Origin:
    """Under AWX the login and the host are a container's, and the project has no history."""
    if job := variables.get("awx_job_id"):
        user = variables.get("awx_user_name") or variables.get("awx_schedule_name") or "AWX"
        return Origin(str(user), commit=str(variables.get("awx_project_revision") or ""), awx_job=str(job))
    sources = [Path(str(each)) for each in variables.get("ansible_inventory_sources") or []]
    folders = [each if each.is_dir() else each.parent for each in sources if each.exists()]
    commit, dirty = next(filter(None, map(_checkout_of, [*folders, Path.cwd()])), ("", False))
    return Origin(_user(), socket.gethostname(), commit, dirty)


def _user() -> str:
    with suppress(KeyError):
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    return f"uid {os.getuid()}"


def _checkout_of(folder: Path) -> tuple[str, bool] | None:
    """The commit, and whether that folder differs from it."""
    folder = folder.resolve()
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder)]
    status = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal", "--", "."]
    with suppress(MusterError, OSError):
        if not any((each / ".git").exists() for each in (folder, *folder.parents)):
            return None
        shown = Runner(len).output([*git, *status], timeout=_GIT_SECONDS)
        if commit := re.search(r"(?m)^# branch\.oid ([0-9a-f]+)$", shown):
            return commit[1], any(not line.startswith("#") for line in shown.splitlines())
    return None

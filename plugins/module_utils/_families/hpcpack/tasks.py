"""Runs one command on a node, once, and ends whatever it started."""

from __future__ import annotations

import re
import secrets
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError, NoAnswerError
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._drivers.hpcpack.node_manager import Login, NodeManager, Start, unused_id
from ..._drivers.hpcpack.transport import UnreachableError
from .listener import MOST_OUTPUT, Reports, listening

# The agent runs a command again, without limit, if it exits with this.
_RUN_AGAIN = 253
_OUTPUT_SECONDS = 10
# Each of these makes the agent run the task as root.
_ROOT_NAMES, _ROOT_VARIABLE = ("", "nt authority\\system"), "CCP_ISADMIN"


@dataclass(frozen=True)
class TaskRequest:
    """hpcpack_task's options."""

    command: str | None = None
    chdir: str | None = None
    environment: Mapping[str, Any] = field(default_factory=dict)
    user: str | None = None
    admin: bool | None = None
    password: str | None = field(default=None, repr=False)
    private_key: str | None = field(default=None, repr=False)
    certificate: str | None = field(default=None, repr=False)
    public_key: str | None = None
    job_id: int | None = None
    task_id: int | None = None
    keep_job: bool = False
    task_timeout: float = 3600
    grace_period: int = 5
    callback_address: str | None = None
    callback_port: int = 0


def run_task(manager: NodeManager, asked: TaskRequest, runner: Runner, clock: Clock, dry_run: bool) -> dict[str, Any]:
    login, environment = _login(asked), _environment(asked)
    reports, rerun_marker = Reports(asked.job_id or unused_id(), unused_id(), manager.key), secrets.token_hex(8)
    command = _wrapped(asked.command or "", asked.chdir, rerun_marker)
    manager.probe()
    if dry_run:
        return {"changed": True}
    with listening(reports, manager.address, asked.callback_address, asked.callback_port, runner):
        start, lost = Start(reports.job_id, reports.task_id, command, environment, f"{reports.url}/output"), ""
        try:
            try:
                if asked.job_id:
                    manager.start_task(start, f"{reports.url}/ended")
                else:
                    manager.start_job(start, login, f"{reports.url}/ended")
            except NoAnswerError as fault:
                lost = f"{fault} The start was not repeated."
            errors = _await_end(manager, reports, asked, clock, lost)
        finally:
            # Else the job and its user's keys would stay.
            with suppress(UnreachableError, NoAnswerError):
                if not (asked.job_id or asked.keep_job):
                    manager.end_job(reports.job_id)
    output = "".join(text for order, text in sorted(reports.pieces.items()))
    status = _RUN_AGAIN if rerun_marker in output else reports.task and reports.task["ExitCode"]
    if not errors and not reports.is_whole:
        errors = [f"Some of the output from {manager.node} was lost on the way, or is past {MOST_OUTPUT >> 20} MB."]
    if status and not errors:
        errors = [f"The command exited with status {status} on {manager.node}."]
    ids = {"job_id": reports.job_id, "task_id": reports.task_id}
    return {
        "changed": True,
        **ids,
        "rc": status,
        "stdout": output.replace(rerun_marker, ""),
        "errors": errors,
        "warnings": [lost] if lost else [],
    }


def end(manager: NodeManager, asked: TaskRequest, dry_run: bool) -> dict[str, Any]:
    if dry_run:
        manager.probe()
        return {"changed": True}
    job_id, task_id = asked.job_id or 0, asked.task_id
    found = manager.end_task(job_id, task_id, asked.grace_period) if task_id else manager.end_job(job_id)
    return {"changed": found is not None}


def _await_end(manager: NodeManager, reports: Reports, asked: TaskRequest, clock: Clock, lost: str) -> list[str]:
    if any(reports.task for poll in clock.polls(asked.task_timeout, longest_pause=0.2)):
        any(reports.is_whole for poll in clock.polls(_OUTPUT_SECONDS, longest_pause=0.2))
        return []
    waited, grace = f"{asked.task_timeout:g} s", asked.grace_period
    running = manager.end_task(reports.job_id, reports.task_id, grace, f"{reports.url}/ended")
    if running is None:
        place = reports.url.split("/")[2]
        return [
            f"No report came from {manager.node} within {waited}, and it has no such task now. {lost} Check that it "
            f"reaches {place}, and that its nodemanager.json has no TaskCompletionUri."
        ]
    if not running.get("Exited"):
        any(reports.task for poll in clock.polls(grace + _OUTPUT_SECONDS, longest_pause=0.2))
    return [f"The task still ran on {manager.node} after {waited}, and was ended. Raise task_timeout."]


def _wrapped(command: str, folder: str | None, rerun_marker: str) -> str:
    """The command line for the agent.

    It changes folder itself, since the agent would not quote one. It prints `rerun_marker` in place of exiting with the
    status at which the agent runs a command again.
    """
    if not command.strip() or "\0" in command:
        raise MusterError("command is empty, or has a NUL, and the agent would never report. Give a command.")
    move = f"cd -- {shlex.quote(folder)} && " if folder else ""
    ending = f"s=$?; [ $s != {_RUN_AGAIN} ] || {{ printf {rerun_marker}; s=1; }}; exit $s"
    return f"{move}bash -c {shlex.quote(command)}; {ending}"


def _login(asked: TaskRequest) -> Login:
    user = asked.user or ""
    if asked.admin or asked.job_id:
        return Login()
    if user.strip().lower() in _ROOT_NAMES:
        raise MusterError(f"user is {user!r}, which the agent takes for root. Name a user, or set admin: true.")
    return Login(user, asked.password or "", asked.certificate or asked.private_key or "", asked.public_key or "")


def _environment(asked: TaskRequest) -> dict[str, str]:
    environment = {str(name): str(value) for name, value in asked.environment.items()}
    for name, value in environment.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in value:
            raise MusterError(f"environment has {name!r}. Use letters, digits and _ in a name, and no NUL in a value.")
    if _ROOT_VARIABLE in environment and not asked.admin:
        raise MusterError(
            f"environment has {_ROOT_VARIABLE}, which makes the task root's. Drop it, or set admin: true."
        )
    return environment | ({_ROOT_VARIABLE: "1"} if asked.admin else {})

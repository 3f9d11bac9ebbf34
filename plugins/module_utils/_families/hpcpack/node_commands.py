"""Short commands of our own on a node, through its node manager, so that they need neither SSH nor a callback."""

from __future__ import annotations

import json
import secrets
import shlex
from contextlib import suppress
from pathlib import Path

from ..._core.clock import Clock
from ..._core.codec import DecodeError, Format
from ..._core.errors import MusterError, NoAnswerError
from ..._core.records import dataclass
from ..._drivers.hpcpack.node_manager import Login, NodeManager, Start, unused_id
from ..._host.network import connection_fault

SERVICE = "hpcagent"
# The head keeps no reason and no way out of a group, so why a node is offline is kept on the node.
MARK_PATH, REMOVED_PATH = Path("/var/lib/muster/hpcpack-hold.json"), Path("/var/lib/muster/hpcpack-removed")
_SECONDS = 60


@dataclass(frozen=True)
class Mark:
    reason: str


MARK_FORMAT = Format(Mark)


class NodeCommands:
    def __init__(self, manager: NodeManager, clock: Clock) -> None:
        self._manager, self._clock = manager, clock

    def read_mark(self) -> str:
        text = self._run(f"cat {MARK_PATH} 2>/dev/null").strip()
        try:
            mark = json.loads(text or "{}")
            return MARK_FORMAT.decode(mark, MARK_PATH).reason if mark.get("format") == MARK_FORMAT.version else ""
        except (ValueError, DecodeError, AttributeError):
            raise MusterError(f"{MARK_PATH} on {self._manager.node} is damaged. Delete it.") from None

    def write_mark(self, reason: str) -> None:
        """Stores on the node why it is offline. Empty text clears the mark."""
        text, staged = shlex.quote(json.dumps(MARK_FORMAT.encode(Mark(reason)))), f"{MARK_PATH}.new"
        write = f"mkdir -p {MARK_PATH.parent} && printf %s {text} > {staged} && mv {staged} {MARK_PATH}"
        if fault := self._run(f"{{ {write if reason else f'rm -f {MARK_PATH}'}; }} 2>&1").strip():
            raise MusterError(f"{MARK_PATH} on {self._manager.node} cannot be written: {fault}")

    def restart_agent(self) -> None:
        """Restarts the agent, which kills every task on the node."""
        self._run(_detached(f"systemctl restart {SERVICE}"))

    def retire_agent(self) -> None:
        self._run(
            f"rm -f {MARK_PATH}; mkdir -p {REMOVED_PATH.parent}; touch {REMOVED_PATH}; "
            + _detached(f"systemctl disable --now {SERVICE}")
        )
        if not any(
            connection_fault(self._manager.address, self._manager.port) for poll in self._clock.polls(_SECONDS, 0.5)
        ):
            raise MusterError(f"{SERVICE} on {self._manager.node} still runs, and would register again. Stop it there.")

    def _run(self, command: str) -> str:
        """Runs a shell command as root, and gives its output.

        The output of an ended task cannot be read, so ours sleeps until we end it.
        """
        delimiter, job_id, task_id = secrets.token_hex(8), unused_id(), unused_id()
        start = Start(job_id, task_id, f"echo {delimiter}; {command}; echo {delimiter}; exec sleep {_SECONDS}")
        with suppress(NoAnswerError):
            self._manager.start_job(start, Login())
        try:
            for _poll in self._clock.polls(_SECONDS):
                if len(parts := self._manager.peek(job_id, task_id).split(delimiter)) > 2:
                    return parts[1]
            raise MusterError(
                f"The node manager of {self._manager.node} ran no command within {_SECONDS} s. See its log."
            )
        finally:
            with suppress(MusterError):
                self._manager.end_job(job_id)


def _detached(command: str) -> str:
    """The command, to be run outside the agent's own processes, and only after the agent has answered."""
    return f"systemd-run --quiet --on-active=2 --timer-property=AccuracySec=100ms {command}"

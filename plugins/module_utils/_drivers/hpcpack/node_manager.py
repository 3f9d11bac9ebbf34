"""The REST API of the agent on one Linux node."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._host.network import is_ip_address
from .connection import check_host
from .transport import Transport


def unused_id() -> int:
    """An id for a job or task of ours.

    The agent knows a process by its task's id alone, so ours stay far from the head's small ones.
    """
    return 2**30 + secrets.randbelow(2**30)


@dataclass(frozen=True)
class Login:
    """The user that a task runs as. With none, it runs as root."""

    user: str = ""
    password: str = field(default="", repr=False)
    private_key: str = field(default="", repr=False)  # or a certificate, in base64
    public_key: str = ""


@dataclass(frozen=True)
class Start:
    job_id: int
    task_id: int
    command: str
    environment: Mapping[str, str] = field(default_factory=dict)
    output_url: str = ""

    def as_request(self) -> dict[str, Any]:
        start = {"commandLine": self.command, "stdout": self.output_url, "taskRequeueCount": 0, "affinity": []}
        ids = {"JobId": self.job_id, "TaskId": self.task_id}
        return {"m_Item1": ids, "m_Item2": {**start, "environmentVariables": dict(self.environment)}}


class NodeManager:
    def __init__(self, transport: Transport, node: str, address: str | None = None) -> None:
        given = transport.connection
        self.node, self.address = node, address or node
        check_host(node, "The node's name")
        check_host(self.address, f"The address of {node}")
        self.port = given.port or (40002 if given.use_tls else 40000)
        # Any other form of its name would be relayed, back to itself and without end.
        own_name = "localhost" if is_ip_address(node) else node.partition(".")[0]
        scheme = "https" if given.use_tls else "http"
        self.transport, self._url = transport, f"{scheme}://{self.address}:{self.port}/api/{own_name}"

    @property
    def key(self) -> str:
        return self.transport.connection.authentication_key

    def probe(self) -> None:
        """Checks that TLS, the key and the name are right.

        It does not use ping, which changes where the node reports.
        """
        self.peek(unused_id(), unused_id())

    def start_job(self, start: Start, login: Login, callback: str = "") -> None:
        """Starts a job with its first task. The request is never repeated, since that would run an ended task again."""
        items = (login.user, login.password, login.private_key, login.public_key)
        body = {**start.as_request(), **{f"m_Item{at}": text for at, text in enumerate(items, 3)}}
        self._post("startjobandtask", body, callback, repeatable=False)

    def start_task(self, start: Start, callback: str) -> None:
        """Starts a task in a job that has started here, as that job's user."""
        self._post("starttask", start.as_request(), callback, repeatable=False)

    def end_task(self, job_id: int, task_id: int, grace: int, callback: str = "") -> dict[str, Any] | None:
        """Ends a task. Gives its record, or None if the agent does not know it."""
        return self._record(
            self._post("endtask", {"JobId": job_id, "TaskId": task_id, "TaskCancelGracePeriod": grace}, callback)
        )

    def end_job(self, job_id: int) -> dict[str, Any] | None:
        return self._record(self._post("endjob", {"JobId": job_id}))

    def peek(self, job_id: int, task_id: int) -> str:
        return str(self._post("peektaskoutput", {"JobId": job_id, "TaskId": task_id}, changing=False) or "")

    def send_heartbeat_to(self, url: str) -> None:
        self._repoint("ping", None, url)

    def send_metrics_to(self, url: str) -> None:
        self._repoint("metric", None, url)

    def choose_counters(self, counters: Sequence[Mapping[str, Any]], url: str) -> None:
        self._repoint("metricconfig", {"MetricCounters": list(counters)}, url)

    def _repoint(self, action: str, body: Any, url: str) -> None:
        if not url:
            raise MusterError(f"{action} with no address would have {self.node} report to nobody. Give one.")
        self._post(action, body, url)

    def _post(self, action: str, body: Any, callback: str = "", repeatable: bool = True, changing: bool = True) -> Any:
        headers = {"AuthenticationKey": self.key, **({"CallbackURI": callback} if callback else {})}
        who = f"The node manager of {self.node}"
        return self.transport.send(
            who, f"{self._url}/{action}", body, repeatable=repeatable, changing=changing, headers=headers
        )

    @staticmethod
    def _record(reply: Any) -> dict[str, Any] | None:
        return reply if isinstance(reply, dict) else None

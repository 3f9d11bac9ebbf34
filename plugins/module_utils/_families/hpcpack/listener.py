"""Where one task's output and its end are reported. It takes nothing else."""

from __future__ import annotations

import hmac
import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._host.tls import JsonServer, make_certificate, server_context

MOST_OUTPUT = 64 * 2**20


@dataclass
class Reports:
    job_id: int
    task_id: int
    key: str = field(repr=False)
    url: str = ""
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)
    task: dict[str, Any] | None = None
    pieces: dict[int, str] = field(default_factory=dict)
    last: int | None = None  # the order of the piece that ends the output

    @property
    def is_whole(self) -> bool:
        return self.last is not None and self.pieces.keys() >= set(range(self.last + 1))

    def take(self, path: str, key: str, body: Any) -> bool:
        token, _slash, kind = path[1:].partition("/")
        if not hmac.compare_digest(token.encode(), self.token.encode()):
            return False
        if kind == "output":
            # Each piece has at most 1023 bytes.
            if 0 <= (order := int(body["Order"])) < MOST_OUTPUT // 1023:
                self.pieces[order] = str(body.get("Content") or "")
            self.last = order if body.get("Eof") else self.last
            return True
        ours = (body["JobId"], body["TaskInfo"]["TaskId"]) == (self.job_id, self.task_id)
        if accepted := ours and kind == "ended" and hmac.compare_digest(key.encode(), self.key.encode()):
            self.task = self.task or {**body["TaskInfo"], "ExitCode": int(body["TaskInfo"]["ExitCode"])}
        return accepted


@contextmanager
def listening(
    reports: Reports, node_address: str, own_address: str | None, port: int, runner: Runner
) -> Iterator[None]:
    """Takes the task's reports meanwhile.

    It uses TLS, since a report carries the cluster's key. The agent verifies no certificate, so any will do.
    """

    def answer(address: str, path: str, headers: Any, body: Any) -> tuple[int, None]:
        return 200 if reports.take(path, headers.get("AuthenticationKey", ""), body) else 403, None

    try:
        with tempfile.TemporaryDirectory(prefix="muster-") as folder, socket.socket(type=socket.SOCK_DGRAM) as route:
            make_certificate(runner, f"{folder}/key", f"{folder}/certificate")
            route.connect((node_address, 1))
            context = server_context(f"{folder}/certificate", f"{folder}/key")
            server = JsonServer((route.getsockname()[0], port), answer, lambda: context)
    except OSError as error:
        raise MusterError(
            f"Cannot listen for {node_address} on port {port}: {error}. Check node and callback_port."
        ) from None
    reports.url = f"https://{own_address or server.socket.getsockname()[0]}:{server.server_port}/{reports.token}"
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()

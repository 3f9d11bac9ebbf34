"""A collector's port. Its figures need the login, and only how the collector itself fares does not."""

from __future__ import annotations

import json
import threading
from typing import Any

from ..._host.tls import TlsServer
from .collector import Collector
from .config import HEALTH_PATH, Config
from .login import lets_in


def serve_meanwhile(collector: Collector, config: Config) -> None:
    from prometheus_client import CollectorRegistry, MetricsHandler

    class Handler(MetricsHandler):
        registry = CollectorRegistry()

        def do_GET(self) -> None:
            if self.path == HEALTH_PATH:
                self._reply(200, json.dumps(collector.failing_parts()))
            elif lets_in(self.headers.get("Authorization", ""), config.password_digest):
                super().do_GET()
            else:
                self._reply(401, "This needs telemetry's login.\n")

        def _reply(self, status: int, text: str) -> None:
            self.send_response_only(status)
            if status == 401:
                self.send_header("WWW-Authenticate", "Basic")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

    registered: Any = collector
    Handler.registry.register(registered)
    threading.Thread(target=TlsServer((config.address, config.port), Handler).serve_forever, daemon=True).start()

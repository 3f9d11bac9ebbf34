"""A small TLS server of our own, and a certificate for it that signs itself."""

from __future__ import annotations

import json
import ssl
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .._core.runner import Runner

_MOST_BYTES, _SECONDS = 65536, 20


def make_certificate(runner: Runner, key_path: str, certificate_path: str) -> None:
    """Makes a key and a self-signed certificate.

    It is trusted as that very certificate or not at all, so it does not run out.
    """
    request = ["openssl", "req", "-x509", "-nodes", "-days", "36500", "-subj", "/CN=muster", "-newkey", "ec"]
    runner.output([*request, "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", key_path, "-out", certificate_path])


class JsonServer(ThreadingHTTPServer):
    """Takes small POSTs. `answer` gets the caller's address, the path, the headers and the body's JSON."""

    request_queue_size = 1024

    def __init__(
        self,
        place: tuple[str, int],
        certificate_path: str,
        key_path: str,
        answer: Callable[[str, str, Message, Any], tuple[int, Any]],
    ) -> None:
        self.answer, self._context = answer, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificate_path, key_path)
        super().__init__(place, _Handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # In the request's own thread, so that a slow handshake holds up nobody.
        request.settimeout(_SECONDS)
        with suppress(OSError), self._context.wrap_socket(request, server_side=True) as channel:
            _Handler(channel, client_address, self)


class _Handler(BaseHTTPRequestHandler):
    server: JsonServer

    def do_POST(self) -> None:
        try:
            body = self.rfile.read(min(max(int(self.headers["Content-Length"]), 0), _MOST_BYTES))
            parsed = json.loads(body.decode(errors="replace"), strict=False)
            status, answer = self.server.answer(self.client_address[0], self.path, self.headers, parsed)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            status, answer = 400, {"error": "The request is not the JSON that is expected."}
        text = json.dumps(answer).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

"""This host's key and certificates, and small TLS servers and clients on them."""

from __future__ import annotations

import json
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from email.message import Message
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from .._core.errors import MusterError, NoAnswerError
from .._core.runner import Runner
from .tls_files import AUTHORITY, CERTIFICATE, KEY

_MOST_BYTES, _SECONDS = 65536, 20
Context = Callable[[], ssl.SSLContext]


def make_certificate(runner: Runner, key_path: str, certificate_path: str) -> None:
    """Makes a key and a self-signed certificate, for a client that verifies none."""
    request = ["openssl", "req", "-x509", "-nodes", "-days", "36500", "-subj", "/CN=muster", "-newkey", "ec"]
    runner.output([*request, "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", key_path, "-out", certificate_path])


def server_context(certificate: object = CERTIFICATE, key: object = KEY) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.load_cert_chain(str(certificate), str(key))
    return context


def client_context() -> ssl.SSLContext:
    """It trusts the cluster's authority, and no other."""
    return ssl.create_default_context(cafile=AUTHORITY)


def connect(address: str, port: int, name: str, timeout: float, source_port: int = 0) -> HTTPConnection:
    """To a server that has a certificate for that name, whatever its address is called."""
    channel = HTTPConnection(address, port, timeout)
    plain = socket.create_connection((address, port), timeout, ("", source_port) if source_port else None)
    with plain:
        channel.sock = client_context().wrap_socket(plain, server_hostname=name)
    return channel


def ask(place: tuple[str, int], name: str, path: str, asked: Mapping[str, Any], source_port: int = 0) -> Any:
    """The answer of a JsonServer. Raises NoAnswerError if there is none, and MusterError if it refuses."""
    try:
        with closing(connect(*place, name, 120, source_port)) as channel:
            channel.request("POST", path, json.dumps(asked))
            answer = json.loads(channel.getresponse().read())
    except (OSError, HTTPException, ValueError) as error:
        raise NoAnswerError(f"{place[0]}, port {place[1]}, gave no answer: {error}.") from None
    if "error" in answer:
        raise MusterError(f"{place[0]} says: {answer['error']}")
    return answer


class TlsServer(ThreadingHTTPServer):
    """`context` is called for each connection, so that a renewed certificate needs no restart."""

    request_queue_size = 1024

    def __init__(self, place: tuple[str, int], handler: Any, context: Context = server_context) -> None:
        self._context, self._handler = context, handler
        has_both = not place[0] and socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if has_both or ":" in place[0] else socket.AF_INET
        super().__init__(place, handler)

    def server_bind(self) -> None:
        """HTTPServer's own asks DNS for this host's name, which may take long."""
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def finish_request(self, request: Any, client_address: Any) -> None:
        # In the request's own thread, so that a slow handshake holds up nobody.
        request.settimeout(_SECONDS)
        with suppress(OSError), self._context().wrap_socket(request, server_side=True) as channel:
            self._handler(channel, client_address, self)


class JsonServer(TlsServer):
    """Takes small POSTs. `answer` gets the caller's address, the path, the headers and the body's JSON."""

    def __init__(
        self,
        place: tuple[str, int],
        answer: Callable[[str, str, Message, Any], tuple[int, Any]],
        context: Context = server_context,
    ) -> None:
        self.answer = answer
        super().__init__(place, _Handler, context)


class _Handler(BaseHTTPRequestHandler):
    server: JsonServer

    def do_POST(self) -> None:
        try:
            body = self.rfile.read(min(max(int(self.headers["Content-Length"]), 0), _MOST_BYTES))
            parsed = json.loads(body.decode(errors="replace"), strict=False)
            address = self.client_address[0].removeprefix("::ffff:")
            status, answer = self.server.answer(address, self.path, self.headers, parsed)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            status, answer = 400, {"error": "The request is not the JSON that is expected."}
        text = json.dumps(answer).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

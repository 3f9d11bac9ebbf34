"""What the head and the agent share. It needs only the standard library."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener


class Refusal(Exception):
    """A status and a text. With the status None, the connection is closed without an answer."""


def post(url, body, **headers):
    """As the agent does: 10 s, and no certificate is verified."""
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl._create_unverified_context()))
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json", **headers})
    with opener.open(request, timeout=10) as reply:
        return reply.read()


def serve(answer, address, port, certificate, key=None, client_authority=None):
    """`answer` gets the handler and the body."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_POST(self):
            try:
                status, text = (
                    200,
                    json.dumps(answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))),
                )
            except Refusal as refusal:
                status, text = refusal.args
            if status:
                self.send_response(status)
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

        do_GET = do_POST

    server = ThreadingHTTPServer((address, port), Handler)
    server.handle_error = lambda *ignored: None
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        if client_authority:
            context.verify_mode = ssl.CERT_OPTIONAL
            context.load_verify_locations(client_authority)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server

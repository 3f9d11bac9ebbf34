"""A session's one port toward the cluster. It speaks TLS, and hands each connection to the app on loopback.

The name that a client asks for says what it wants: the app, a desktop's VNC, or the session's password.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError, NoAnswerError
from ..._core.files import write_atomically
from ..._core.runner import Runner
from ..._drivers import munge
from ..._host import tls, x509
from ..._host.tls_files import session_domain
from ..certificates.service import ask_for_a_session
from .prefix import Prefix, without_prefix
from .session import Connection, Session

WEB, VNC, _LOGIN = "web", "vnc", "login"
_SECONDS, _SECONDS_FOR_THE_HEAD = 30, 900
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def name_of(service: str) -> str:
    return f"{service}.{session_domain(os.getuid())}"


def connect_to(found: Connection, service: str, timeout: float) -> HTTPConnection:
    return tls.connect(found.host, found.door or 0, name_of(service), timeout)


def ask_for_secrets(session: Session, found: Connection, runner: Runner) -> dict[str, str]:
    """As the session's user. They are in the job's memory only, since the shared folder may cross the network."""
    credential = munge.credential(runner, _login_payload(session))
    try:
        channel = connect_to(found, _LOGIN, _SECONDS)
        with channel.sock as door, door.makefile("rb") as stream:
            door.sendall(f"{credential}\n".encode())
            answer = json.loads(stream.readline())
    except (OSError, ValueError) as error:
        raise NoAnswerError(f"{found.host}, port {found.door}, gives no answer: {error}. Try again.") from None
    if "error" in answer:
        raise MusterError(f"The session says: {answer['error']}")
    return dict(answer["secrets"])


def _login_payload(session: Session) -> str:
    return f"muster session login {session.metadata.job_name}"


class Door:
    """It runs in a thread of the session's job. `secrets` gives what its user needs to log in."""

    def __init__(self, session: Session, runner: Runner, secrets: Callable[[], Mapping[str, str]]) -> None:
        self._session, self._runner, self._secrets = session, runner, secrets
        # Set while the app is ready.
        self.leads_to: Connection | None = None
        self.prefix = Prefix()

    def open(self, port: int, private_folder: Path, clock: Clock) -> None:
        has_both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if has_both else socket.AF_INET
        listener = socket.create_server(("", port), family=family, dualstack_ipv6=has_both)
        context = self._context(private_folder / "door.pem", clock)
        threading.Thread(target=asyncio.run, args=(self._serve(listener, context),), daemon=True).start()

    def _context(self, path: Path, clock: Clock) -> ssl.SSLContext:
        key = x509.new_key()
        write_atomically(path, (key + self._certificate(x509.public_key_of(key), clock)).encode(), 0o600)
        context = tls.server_context(path, path)
        path.unlink()

        def note_service(channel: Any, name: str | None, context: object) -> None:
            channel.service = (name or "").partition(".")[0]

        context.sni_callback = note_service
        return context

    def _certificate(self, public_key: str, clock: Clock) -> str:
        for _poll in clock.polls(_SECONDS_FOR_THE_HEAD, longest_pause=10):
            try:
                return ask_for_a_session(public_key, self._runner)
            except NoAnswerError as error:
                fault = str(error)
        raise MusterError(f"it got no certificate, since {fault} Tell your admin")

    async def _serve(self, listener: socket.socket, context: ssl.SSLContext) -> None:
        # A stranger's failed handshake is nothing for the session's output.
        asyncio.get_running_loop().set_exception_handler(lambda loop, details: None)
        server = await asyncio.start_server(self._admit, sock=listener, ssl=context, ssl_handshake_timeout=_SECONDS)
        await server.serve_forever()

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        service, found = getattr(writer.get_extra_info("ssl_object"), "service", ""), self.leads_to
        with suppress(OSError, ValueError, asyncio.TimeoutError):
            if found and service == _LOGIN:
                credential = await asyncio.wait_for(reader.readline(), _SECONDS)
                answer = await asyncio.to_thread(self._answer, credential.decode())
                writer.write(f"{json.dumps(answer)}\n".encode())
                await writer.drain()
            elif found and (port := {WEB: found.port, VNC: found.vnc_port}.get(service)):
                await relay((reader, writer), await _to_the_app(found.host, port), self.prefix)
        writer.close()

    def _answer(self, credential: str) -> dict[str, Any]:
        try:
            if munge.opened(self._runner, credential) != (os.getuid(), _login_payload(self._session)):
                raise MusterError("It is not yours.")
            return {"secrets": self._secrets()}
        except MusterError as fault:
            return {"error": str(fault)}


async def _to_the_app(address: str, port: int) -> Stream:
    try:
        return await asyncio.open_connection("localhost", port)
    except OSError:
        # A site's own app may listen only on the node's address. That does not leave the node either.
        return await asyncio.open_connection(address, port)


async def relay(client: Stream, server: Stream, prefix: Prefix | None = None) -> None:
    """Until either side closes, since TLS cannot close one direction alone."""

    async def pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, prefix: Prefix) -> None:
        with suppress(OSError):
            async for data in without_prefix(reader, prefix):
                writer.write(data)
                await writer.drain()
        writer.close()

    await asyncio.gather(pass_on(client[0], server[1], prefix or Prefix()), pass_on(server[0], client[1], Prefix()))

"""The login node's end of a user's `ssh -L`: private sockets, from which it goes on to the session by TLS."""

from __future__ import annotations

import asyncio
import select
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import make_folder
from ..._host import tls
from .catalogue import check_id
from .door import VNC, WEB, name_of, relay
from .session import Connection, Session

_LONGEST_SOCKET_PATH = 107
_SECONDS_BETWEEN_LOOKS = 20


def sockets_of(session: Session, found: Connection, key: str) -> dict[str, tuple[int, Path]]:
    """By service, the port on the user's own machine and the socket to which ssh takes it."""
    check_id(key, "The tunnel's key")
    ports = {WEB: found.port, VNC: found.vnc_port}
    folder = session.folder.parent / ".tunnels"
    if len(f"{folder}/{key}-{WEB}".encode()) > _LONGEST_SOCKET_PATH:
        raise MusterError(
            f"{folder} is too long a path for a socket. Ask your admin for a shorter apps_session_folder."
        )
    return {service: (port, folder / f"{key}-{service}") for service, port in ports.items() if port}


def run_tunnel(session: Session, found: Connection, key: str, output: int, when_open: Callable[[], None]) -> None:
    """Until the session ends, or nobody reads the descriptor `output` any more, which is how ssh's end shows."""
    sockets = {service: path for service, (port, path) in sockets_of(session, found, key).items()}
    make_folder(sockets[WEB].parent, 0o700)
    asyncio.run(_serve(session, found, sockets, output, when_open))


async def _serve(
    session: Session, found: Connection, sockets: dict[str, Path], output: int, when_open: Callable[[], None]
) -> None:
    context, hangup = tls.client_context(), select.poll()
    hangup.register(output, 0)

    async def pass_on(service: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError):
            door = await asyncio.open_connection(found.host, found.door, ssl=context, server_hostname=name_of(service))
            await relay((reader, writer), door)
        writer.close()

    for service, path in sockets.items():
        await asyncio.start_unix_server(partial(pass_on, service), path)
    own = {path: path.stat().st_ino for path in sockets.values()}
    when_open()
    try:
        while not await asyncio.to_thread(hangup.poll, 1000 * _SECONDS_BETWEEN_LOOKS) and not session.why_ended():
            pass
    finally:
        # The same line may have been run again meanwhile.
        for path in (path for path, inode in own.items() if path.exists() and path.stat().st_ino == inode):
            path.unlink()

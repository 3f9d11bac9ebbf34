"""Carries each WebSocket to its session's door, for as long as the login that opened it lasts.

nginx could carry it too, but could not close the terminal of someone who has logged out or was removed.
"""

from __future__ import annotations

import asyncio
import re
import socket
from contextlib import suppress

from ..._host import tls
from ..apps.door import relay
from .spec import LOGINS

_ORDER = re.compile(rb"(?im)^X-Muster-Relay: (\w+) (\S+) ([0-9]+) (\S+)\r\n")
_SECONDS, _LOOK_SECONDS = 30, 2


async def serve(listener: socket.socket) -> None:
    server = await asyncio.start_unix_server(_carry, sock=listener)
    await server.serve_forever()


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, EOFError, asyncio.TimeoutError, asyncio.LimitOverrunError):
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _SECONDS)
        if order := _ORDER.search(head):
            login, address, port, name = (each.decode() for each in order.groups())
            opening = asyncio.open_connection(address, int(port), ssl=tls.client_context(), server_hostname=name)
            door = await asyncio.wait_for(opening, _SECONDS)
            door[1].write(_ORDER.sub(b"", head))
            carrying = asyncio.ensure_future(relay((reader, writer), door))
            while (LOGINS / login).exists() and not carrying.done():
                await asyncio.wait([carrying], timeout=_LOOK_SECONDS)
            carrying.cancel()
            door[1].close()
    writer.close()

"""The /HOST/PORT in front of a path, which SCOW's proxy takes off for an app whose proxyType is relative.

Such an app may still send the browser there, as RStudio does after its login.
"""

from __future__ import annotations

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import replace

from ..._core.records import dataclass
from ..._host.network import is_ip_address
from .catalogue import PLACEHOLDER, WebLogin

_PREFIXED = re.compile(r"/([^/?]+)/([0-9]+)(?:/|(?=\?)|$)(.*)")
_REQUEST_LINE = re.compile(r"([A-Z-]+ )(\S+)( HTTP/1\.[01]\r?\n)")
_PIECE_BYTES = 65536


@dataclass(frozen=True)
class Prefix:
    """By default nothing is taken off."""

    port: str = ""
    hosts: frozenset[str] = frozenset()  # short names, in lower case
    # For an app that serves under it: put in front of a path that lacks it, as one does at the end of a tunnel.
    added: str = ""

    @classmethod
    def of(cls, login: WebLogin, variables: Mapping[str, str]) -> Prefix:
        names = (variables["HOST"], socket.gethostname())
        prefix = cls(variables["PORT"], frozenset(map(_short, names)))
        path = "/" + PLACEHOLDER.sub(lambda name: variables.get(name[1], ""), login.path).lstrip("/")
        # An app whose own link starts with the prefix serves its pages under it.
        if login.absolute:
            return replace(prefix, added=f"/{variables['HOST']}/{variables['PORT']}")
        return cls() if prefix.for_the_app(path) != path else prefix

    def for_the_app(self, target: str) -> str:
        found = _PREFIXED.fullmatch(target)
        if found and found[2] == self.port and (_short(found[1]) in self.hosts or is_ip_address(found[1])):
            return target if self.added else f"/{found[3]}"
        return self.added + target if target.startswith("/") else target


def _short(name: str) -> str:
    return name.partition(".")[0].lower()


async def without_prefix(reader: asyncio.StreamReader, prefix: Prefix) -> AsyncIterator[bytes]:
    """All that a browser sends on one connection, with the prefix off each request's path, and nothing else changed.

    A WebSocket, and whatever is not HTTP, passes as it is from there on.
    """
    try:
        # What is too long for a line stays in the reader.
        with suppress(ValueError, asyncio.LimitOverrunError):
            async for piece in _requests(reader, prefix):
                yield piece
    except asyncio.IncompleteReadError as end:
        yield end.partial
    while piece := await reader.read(_PIECE_BYTES):
        yield piece


async def _requests(reader: asyncio.StreamReader, prefix: Prefix) -> AsyncIterator[bytes]:
    while prefix.port:
        line = await reader.readuntil()
        if not (request := _REQUEST_LINE.fullmatch(line.decode("latin-1"))):
            yield line
            return
        yield f"{request[1]}{prefix.for_the_app(request[2])}{request[3]}".encode("latin-1")
        headers = {}
        async for line in _up_to_an_empty_line(reader):
            name, _colon, value = line.lower().partition(b":")
            headers[name] = value.strip()
            yield line
        if b"upgrade" in headers:
            return
        is_chunked = headers.get(b"transfer-encoding", b"").endswith(b"chunked")
        async for piece in _chunks(reader) if is_chunked else _exactly(reader, int(headers.get(b"content-length", 0))):
            yield piece


async def _up_to_an_empty_line(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    while True:
        yield (line := await reader.readuntil())
        if not line.strip():
            return


async def _chunks(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    while True:
        yield (line := await reader.readuntil())
        size = int(line.partition(b";")[0], 16)
        async for piece in _exactly(reader, size + len(b"\r\n")) if size else _up_to_an_empty_line(reader):
            yield piece
        if not size:
            return


async def _exactly(reader: asyncio.StreamReader, size: int) -> AsyncIterator[bytes]:
    while size > 0 and (piece := await reader.read(min(size, _PIECE_BYTES))):
        size -= len(piece)
        yield piece

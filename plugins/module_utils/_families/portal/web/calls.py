"""Calls to the helper, and through it to a worker. A user can debug their own worker, so its answer is their text."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any

from ...._core.errors import MusterError, NoAnswerError
from ...apps.door import Stream
from ..spec import HELPER_SOCKET

SECONDS = 110
_LONGEST_OWN, _LONGEST_SHARED = 4 << 20, 256 << 20


class NotLetInError(Exception):
    """The helper refuses. Its reason is only in the journal."""


@asynccontextmanager
async def opened(asked: dict[str, str], arguments: dict[str, Any] | None = None) -> AsyncIterator[Stream]:
    limit = _LONGEST_OWN if "ticket" in asked else _LONGEST_SHARED
    reader, writer = await asyncio.open_unix_connection(HELPER_SOCKET, limit=limit)
    try:
        writer.writelines(f"{json.dumps(each)}\n".encode() for each in (asked, arguments) if each is not None)
        yield reader, writer
    finally:
        writer.close()


async def result_of(line: Awaitable[bytes]) -> Any:
    try:
        answer = json.loads(await asyncio.wait_for(line, SECONDS))
    except (ValueError, OSError, asyncio.TimeoutError):
        raise NoAnswerError("This host gave no answer. Try again, and tell your admin if it lasts.") from None
    if "refused" in answer:
        raise NotLetInError
    if "error" in answer:
        raise MusterError(str(answer["error"]))
    return answer.get("result", answer)


async def call(asked: dict[str, str], arguments: dict[str, Any] | None = None) -> Any:
    async with opened(asked, arguments) as (reader, _writer):
        return await result_of(reader.readline())

"""A user's files. Each passes through in pieces, and none is ever shown as a page."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import quote

from ...._core.errors import MusterError
from . import calls
from .portal import Visit
from .rendering import link, redirect

if TYPE_CHECKING:
    from aiohttp import web

_PIECE_BYTES = 1 << 18


def _path(visit: Visit) -> str:
    if "\0" in (path := visit.query.get("path", "")):
        raise MusterError("That is no path.")
    return path


async def _files(visit: Visit) -> web.Response:
    listing = await visit.ask("listing", path=_path(visit))
    folder = PurePosixPath(listing["path"])
    return visit.page("files", **listing, trail=[*reversed(folder.parents), folder])


async def _download(visit: Visit) -> web.StreamResponse:
    from aiohttp import web

    name = quote(os.fsencode(PurePosixPath(_path(visit)).name), safe="")
    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
    }
    with visit.worker("download") as asked:
        async with calls.opened(asked, {"path": _path(visit)}) as (reader, _writer):
            response = web.StreamResponse(headers=headers)
            response.content_length = left = int(await calls.result_of(reader.readline()))
            await response.prepare(visit.request)
            with suppress(OSError, asyncio.TimeoutError):
                while left and (piece := await asyncio.wait_for(reader.read(min(left, _PIECE_BYTES)), calls.SECONDS)):
                    await response.write(piece)
                    left -= len(piece)
    if left:
        # So the browser knows that it is not whole.
        response.force_close()
    return response


async def _upload(visit: Visit) -> web.Response:
    """The body is the file. The answer is plain text, for the page's script to show."""
    from aiohttp import web

    if (size := visit.request.content_length) is None:
        return web.Response(status=411, text="An upload must say its length.")
    query = visit.query
    arguments = {"folder": _path(visit), "name": query.get("name", ""), "size": size, "replaces": "replace" in query}
    try:
        with visit.worker("upload") as asked:
            async with calls.opened(asked, arguments) as (reader, writer):
                answer = asyncio.ensure_future(reader.readline())
                # A worker that refuses stops reading.
                with suppress(OSError, asyncio.TimeoutError):
                    while not answer.done() and (piece := await visit.request.content.read(_PIECE_BYTES)):
                        writer.write(piece)
                        await asyncio.wait_for(writer.drain(), calls.SECONDS)
                with suppress(OSError):
                    writer.write_eof()
                await calls.result_of(answer)
    except MusterError as fault:
        return web.Response(status=400, body=str(fault).encode(errors="replace"), content_type="text/plain")
    return web.Response(status=201)


async def _new_folder(visit: Visit) -> web.Response:
    await visit.ask("new_folder", folder=_path(visit), name=(await visit.form()).get("name", ""))
    return redirect(link("/files", path=_path(visit)))


PAGES = {
    ("GET", "/files"): _files,
    ("GET", "/download"): _download,
    ("POST", "/upload"): _upload,
    ("POST", "/folder"): _new_folder,
}

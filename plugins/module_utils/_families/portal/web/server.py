"""The service behind nginx: who gets which page, and what every answer says about itself."""

from __future__ import annotations

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ...._core.errors import MusterError
from ..spec import COOKIE, PAGES, PortalSettings
from . import entrance, pages_apps, pages_cluster, pages_files, pages_jobs, routing
from .calls import NotLetInError
from .portal import BusyError, Portal, SlurmDownError, Visit
from .rendering import redirect

if TYPE_CHECKING:
    from aiohttp import web

_PAGES: dict[tuple[str, str], Callable[[Visit], Awaitable[Any]]] = {
    **pages_apps.PAGES,
    **pages_jobs.PAGES,
    **pages_files.PAGES,
    **pages_cluster.PAGES,
    ("POST", "/logout"): entrance.log_out,
}
_TYPES = {"/portal.css": "text/css", "/icon.svg": "image/svg+xml"}
_TYPES |= dict.fromkeys(("/portal.js", "/desktop.js"), "text/javascript")
_SECONDS_TO_FINISH = 5
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


async def serve(listener: socket.socket) -> None:
    from aiohttp import web

    portal, application = Portal(PortalSettings.load()), web.Application()
    application.router.add_route("*", "/{path:.*}", partial(_answer, portal))
    application.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    sweeping = asyncio.ensure_future(portal.logins.sweep())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, sweeping.cancel)
    with suppress(asyncio.CancelledError):
        await sweeping
    # Requests under way are answered. New ones wait on systemd's socket meanwhile.
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(runner.cleanup(), _SECONDS_TO_FINISH)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def is_foreign(method: str, headers: Mapping[str, str], is_upgrade: bool = False) -> bool:
    """Whether another site's page sent it. Such a page may only send the browser here, by a plain link."""
    if method not in ("GET", "HEAD") or is_upgrade:
        return headers.get("Origin") != f"https://{headers.get('Host')}"
    return headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and headers.get("Sec-Fetch-Dest") != "document"


async def _answer(portal: Portal, request: web.Request) -> web.StreamResponse:
    from aiohttp import web

    headers, place = request.headers, (request.method.replace("HEAD", "GET"), request.path)
    if request.path == "/route":
        if is_foreign(headers["X-Muster-Method"], headers, "X-Muster-Upgrade" in headers):
            return web.Response(status=403)
        return await routing.route(portal, request)
    if is_foreign(request.method, headers):
        return portal.renderer.page("message", 403, title="Refused", text="This request came from another site.")
    if request.path in _TYPES:
        return web.Response(body=(PAGES / request.path[1:]).read_bytes(), content_type=_TYPES[request.path])
    try:
        if place in entrance.PAGES:
            return await entrance.PAGES[place](portal, request)
        return await _page(Visit(portal, request, await portal.logins.of(request.cookies.get(COOKIE, ""))), place)
    except NotLetInError:
        return redirect("/login")
    except MusterError as fault:
        return portal.renderer.page("message", 400, title="That did not work", text=str(fault))


async def _page(visit: Visit, place: tuple[str, str]) -> web.StreamResponse:
    if place not in _PAGES:
        return visit.page("message", 404, title="Not found", text="There is no such page.")
    try:
        response: web.StreamResponse = await _PAGES[place](visit)
    except SlurmDownError:
        return visit.page("down", 503, is_live=place[0] == "GET")
    except MusterError as fault:
        status = 429 if isinstance(fault, BusyError) else 400
        return visit.page("message", status, title="That did not work", text=str(fault))
    return response

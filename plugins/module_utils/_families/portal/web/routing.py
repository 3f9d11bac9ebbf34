"""Where nginx may send a request for /HOST/PORT/: to the door of one of this user's own sessions, or nowhere.

The node is the one on which Slurm runs that user's job, whatever their files say. nginx then verifies that the door
has a certificate which only this user can get.
"""

from __future__ import annotations

import asyncio
import re
import socket
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...._core.errors import MusterError
from ...._core.records import dataclass
from ...._host.names import short
from ...._host.network import endpoint
from ...._host.tls_files import session_domain
from ..spec import COOKIE
from .calls import NotLetInError
from .portal import Portal, Visit

if TYPE_CHECKING:
    from aiohttp import web

_APP_URI = re.compile(r"/([\w.-]+)/([0-9]{1,5})([/?][!-~]*)?", re.ASCII)
_ROUTE_SECONDS = 15


@dataclass(frozen=True)
class Route:
    hosts: frozenset[str]  # short names, in lower case
    port: int
    address: str
    door: int
    is_desktop: bool
    login: str  # the path that logs in, with its query

    def target(self, uri: str, rest: str) -> str:
        """The door sees to a web app's prefix."""
        if self.is_desktop:
            return f"/{rest.removeprefix('/')}"
        (path, _mark, query), (login_path, _mark, login_query) = uri.partition("?"), self.login.partition("?")
        return f"{path}?{'&'.join(filter(None, [query, login_query]))}" if login_query and path == login_path else uri


def checked_routes(
    claimed: Any, jobs: Sequence[Mapping[str, Any]], addresses: Mapping[str, str], ports: Sequence[int]
) -> list[Route]:
    """`claimed` is the user's word, and `jobs` are Slurm's on what runs in their name."""
    nodes = {job["name"]: job["nodes"][0] for job in jobs if job["state"] == "RUNNING" and job["nodes"]}
    routes = []
    for each in claimed:
        node, door, login = nodes.get(each["job_name"], ""), each["door"], str(each["login"])
        if node in addresses and door in range(ports[0], ports[1] + 1) and re.fullmatch("[!-~]*", login):
            hosts = frozenset(short(str(name)).lower() for name in (node, each["host"]))
            routes.append(Route(hosts, each["port"], addresses[node], int(door), bool(each["is_desktop"]), login))
    return routes


def without_ours(cookies: str) -> str:
    return "; ".join(each for each in map(str.strip, cookies.split(";")) if not each.startswith(COOKIE))


async def route(portal: Portal, request: web.Request) -> web.Response:
    from aiohttp import web

    uri, headers = request.headers["X-Muster-Uri"], request.headers
    try:
        visit = Visit(portal, request, await portal.logins.of(request.cookies.get(COOKIE, "")))
        asked = _APP_URI.fullmatch(uri)
        if not asked or not (found := await _find(visit, short(asked[1]).lower(), int(asked[2]))):
            return web.Response(status=403)
        address = await portal.memory.get(("address", found.address), _ROUTE_SECONDS, lambda: _resolve(found.address))
    except NotLetInError:
        return web.Response(status=401)
    except (MusterError, OSError):
        return web.Response(status=403)
    name, target = f"web.{session_domain(visit.login.uid)}", found.target(uri, asked[3] or "")
    outer, inner = f"https://{headers['Host']}", f"http://localhost:{found.port}"
    is_upgrade = "X-Muster-Upgrade" in headers
    answer = {
        "Url": f"http://relay{target}" if is_upgrade else f"https://{endpoint(address, found.door)}{target}",
        "Relay": f"{visit.login.id} {address} {found.door} {name}" if is_upgrade else "",
        "Name": name,
        "Cookie": without_ours(headers.get("Cookie", "")),
        **{key: re.sub(rf"^{re.escape(outer)}(?=/|$)", inner, headers.get(key, "")) for key in ("Origin", "Referer")},
    }
    return web.Response(headers={f"X-Muster-{key}": value for key, value in answer.items()})


async def _find(visit: Visit, host: str, port: int) -> Route | None:
    portal = visit.portal

    async def fetch() -> list[Route]:
        jobs = (await portal.shared_or_last("queue"))["jobs"].get(visit.login.user, [])
        running = [job for job in jobs if job["state"] == "RUNNING" and "@" in job["name"]]
        if not (running and (catalogue := portal.catalogue)):
            return []
        addresses = (await portal.shared_or_last("cluster"))["addresses"]
        return checked_routes(await visit.ask("routes", jobs=running), running, addresses, catalogue.ports)

    # One that is not known may be new.
    for seconds in (_ROUTE_SECONDS, 1):
        for each in await portal.memory.get(("routes", visit.login.user), seconds, fetch):
            if each.port == port and host in each.hosts:
                return each  # type: ignore[no-any-return]
    return None


async def _resolve(name: str) -> str:
    return str((await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM))[0][4][0])

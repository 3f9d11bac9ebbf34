"""Usage, the cluster at a glance, and the admins' page."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import notes
from .portal import Visit

if TYPE_CHECKING:
    from aiohttp import web


async def _usage(visit: Visit) -> web.Response:
    await visit.portal.shared("queue")
    return visit.page("usage", **await visit.ask("usage"))


async def _cluster(visit: Visit) -> web.Response:
    counts, cluster = (await visit.portal.shared("queue"))["counts"], await visit.portal.shared("cluster")
    return visit.page("cluster", **cluster, counts=counts)


async def _admin(visit: Visit) -> web.Response:
    if not visit.login.is_admin:
        text = f"This page is for the groups {', '.join(visit.portal.settings.admin_groups)}."
        return visit.page("message", 403, title="For admins", text=text)
    (findings, examined), (changes, copied) = notes.read("findings"), notes.read("changes")
    return visit.page("admin", findings=findings, examined=examined, changes=changes, copied=copied)


PAGES = {("GET", "/usage"): _usage, ("GET", "/cluster"): _cluster, ("GET", "/admin"): _admin}

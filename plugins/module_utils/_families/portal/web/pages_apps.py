"""The catalogue as forms, and a user's sessions."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from ...._core.errors import MusterError
from ...apps.catalogue import App
from .pages_jobs import overview
from .portal import Visit
from .rendering import redirect

if TYPE_CHECKING:
    from aiohttp import web


async def _home(visit: Visit) -> web.Response:
    return redirect("/apps" if visit.portal.catalogue else "/jobs")


async def _apps(visit: Visit) -> web.Response:
    if not (catalogue := visit.portal.catalogue):
        text = "This cluster has no apps yet. An admin adds them with the group apps."
        return visit.page("message", title="Apps", text=text)
    jobs = [job for job in await visit.jobs() if "@" in job["name"]]
    memory, key = visit.portal.memory, (visit.login.user, "sessions", repr([(job["id"], job["state"]) for job in jobs]))

    async def look(seconds: float) -> Any:
        return await memory.get(key, seconds, lambda: visit.ask("sessions", jobs=jobs))

    sessions = await look(60 if visit.is_refresh else 0)
    if any(each["state"] == "RUNNING" and not each["ready"] for each in sessions):
        sessions = await look(2)
    reasons = (await overview(visit))["reasons"] if any(job["state"] == "PENDING" for job in jobs) else {}
    by_id = {job["id"]: job for job in jobs}
    return visit.page("apps", apps=catalogue.apps, sessions=sessions, jobs=by_id, reasons=reasons)


def _app_of(visit: Visit) -> App:
    if not (catalogue := visit.portal.catalogue):
        raise MusterError("This cluster has no apps.")
    return catalogue.app(visit.query.get("id", ""))


async def _form(visit: Visit, form: dict[str, str] | None = None, fault: str = "") -> web.Response:
    windows, places = (await visit.portal.shared("cluster"))["windows"], await visit.ask("places")
    return visit.page(
        "app", 400 if fault else 200, app=_app_of(visit), places=places, windows=windows, form=form or {}, fault=fault
    )


async def _start(visit: Visit) -> web.Response:
    form = await visit.form()
    try:
        await visit.change("start", app=_app_of(visit).id, form=form)
    except MusterError as fault:
        return await _form(visit, form, str(fault))
    return redirect("/apps")


async def _stop(visit: Visit) -> web.Response:
    await visit.change("stop", name=visit.query.get("name", ""))
    return redirect("/apps")


async def _open(visit: Visit) -> web.Response:
    name = visit.query.get("name", "")
    way = await visit.ask("way_in", name=name)
    visit.portal.memory.forget(("routes", visit.login.user))
    if "PASSWORD" in way:
        queue = await visit.portal.shared_or_last("queue")
        own = (job for job in queue["jobs"].get(visit.login.user, []) if job["name"] == way["job_name"])
        if not (node := next((job["nodes"][0] for job in own if job["nodes"]), "")):
            raise MusterError("This session has ended.")
        return visit.page("desktop", name=name, base=f"/{node}/{int(way['PORT'])}", password=way["PASSWORD"])
    if not re.fullmatch(r"/[\w.-]+/[0-9]+/[!-~]*", way["path"], re.ASCII):
        raise MusterError(f"The app's path is {way['path']!r}, which is no address. Tell your admin.")
    return redirect(way["path"]) if way["form"] is None else visit.page("onward", name=name, **way)


async def _gone(visit: Visit) -> web.Response:
    text = "None of your sessions answers at this address. It has ended, is still starting, or is not yours."
    return visit.page("message", title="No such session", text=text)


PAGES = {
    ("GET", "/"): _home,
    ("GET", "/apps"): _apps,
    ("GET", "/app"): _form,
    ("POST", "/app"): _start,
    ("POST", "/stop"): _stop,
    ("POST", "/open"): _open,
    ("GET", "/gone"): _gone,
}

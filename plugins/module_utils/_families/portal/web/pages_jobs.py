"""A user's jobs."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from ...._core.errors import MusterError
from .portal import Visit
from .rendering import link, redirect

if TYPE_CHECKING:
    from aiohttp import web


async def overview(visit: Visit) -> Any:
    """A busy user's jobs change all the time, so only a first job that waits, or a last that ends, jumps the budget."""
    jobs = await visit.jobs()
    return await visit.recall("overview", bool(jobs), with_reasons=any(job["state"] == "PENDING" for job in jobs))


async def _jobs(visit: Visit) -> web.Response:
    jobs, known = await visit.jobs(), await overview(visit)
    total, queued = (await visit.portal.shared("queue"))["totals"].get(visit.login.user, 0), {j["label"] for j in jobs}
    ended = [each for each in known["ended"] if each["label"] not in queued]
    return visit.page("jobs", jobs=jobs, total=total, reasons=known["reasons"], ended=ended)


def _label(visit: Visit) -> str:
    """The waiting tasks of an array, as in 7_[1-9], stand for the array."""
    if not (found := re.fullmatch(r"([0-9]{1,10}(?:[_+][0-9]{1,10})?)(_\[.*)?", visit.query.get("id", ""))):
        raise MusterError("That is no job's id.")
    return found[1]


async def _job(visit: Visit) -> web.Response:
    label = _label(visit)
    queued = next((job for job in await visit.jobs() if label in (job["label"], job["label"].partition("_")[0])), None)
    job = await visit.recall("job", queued and (queued["state"], queued["reason"]), label=label)

    async def read_output() -> Any:
        try:
            return await visit.ask("output", path=job["output"])
        except MusterError as fault:
            return {"fault": str(fault)}

    output, key = None, (visit.login.user, "output", label, bool(queued))
    if not (queued and queued["state"] == "PENDING"):
        output = await visit.portal.memory.get(key, 60 if visit.is_refresh and not queued else 1, read_output)
    return visit.page("job", label=label, job=job, queued=queued, output=output)


async def _form(visit: Visit, form: dict[str, str] | None = None, fault: str = "") -> web.Response:
    windows, places = (await visit.portal.shared("cluster"))["windows"], await visit.ask("places")
    return visit.page(
        "submit", 400 if fault else 200, places=places, windows=windows, form=form or visit.query, fault=fault
    )


async def _submit(visit: Visit) -> web.Response:
    form = await visit.form()
    try:
        return redirect(link("/job", id=await visit.change("submit", form=form)))
    except MusterError as fault:
        return await _form(visit, form, str(fault))


async def _cancel(visit: Visit) -> web.Response:
    await visit.change("cancel", label=_label(visit))
    return redirect("/jobs")


PAGES = {
    ("GET", "/jobs"): _jobs,
    ("GET", "/job"): _job,
    ("GET", "/submit"): _form,
    ("POST", "/submit"): _submit,
    ("POST", "/cancel"): _cancel,
}

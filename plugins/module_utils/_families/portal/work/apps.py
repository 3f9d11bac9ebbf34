"""A user's own sessions. The service hands in their jobs, so that looking at them costs slurmctld nothing."""

from __future__ import annotations

import syslog
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...._core.clock import Clock
from ...._core.codec import decode
from ...._core.errors import MusterError
from ...._core.runner import Runner
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.replies import Job
from ...apps.catalogue import Catalogue
from ...apps.connecting import web_request
from ...apps.door import ask_for_secrets
from ...apps.session import Session
from ...apps.sessions import ENDED, NotReadyError, Sessions, Status
from . import own
from .places import resources_of

_MOST_ENDED = 5


class _KnownJobs(Slurm):
    def __init__(self, known: list[Any]) -> None:
        super().__init__(own.installation())
        self._known = decode(list[Job], known)

    def jobs(self, user: str = "") -> list[Job]:
        return self._known


def _sessions(jobs: list[Any] | None = None) -> Sessions:
    return Sessions(Catalogue.load(), Slurm(own.installation()) if jobs is None else _KnownJobs(jobs), Clock())


def sessions(jobs: list[Any]) -> list[Status]:
    latest = sorted(_sessions(jobs).statuses(), key=lambda each: -(each.submit_time or 0))
    ended = [each for each in latest if each.state == ENDED]
    return [*(each for each in latest if each.state != ENDED), *ended[:_MOST_ENDED]]


def start(app: str, form: dict[str, str]) -> None:
    attributes = {key.removeprefix("set."): text for key, text in form.items() if key.startswith("set.")}
    _sessions().start(app, None, resources_of(form), attributes, dry_run=False)


def stop(name: str) -> None:
    _sessions().stop(name, dry_run=False)


def routes(jobs: list[Any]) -> list[dict[str, Any]]:
    """They come from the user's own files, so the service checks each against Slurm."""
    return list(_routes(_sessions(jobs), [job["name"] for job in jobs]))


def _routes(known: Sessions, job_names: list[str]) -> Iterator[dict[str, Any]]:
    for name in (each.rpartition("@")[0] for each in job_names if "@" in each):
        with suppress(MusterError, OSError):
            session = known.session(name)
            if (found := session.connection()) and found.door:
                route = {"job_name": session.metadata.job_name, "port": found.port, "door": found.door}
                if session.app.type == "vnc":
                    yield {**route, "host": "", "is_desktop": True, "login": ""}
                else:
                    way = _web_way_in(session)
                    yield {**route, "host": way["host"], "is_desktop": False, "login": way["query_login"]}


def way_in(name: str) -> dict[str, Any]:
    """A desktop gets a new password."""
    session = _sessions().session(name)
    if session.app.type == "web":
        return _web_way_in(session)
    return {"job_name": session.metadata.job_name, **_secrets(session)}


def _secrets(session: Session) -> dict[str, str]:
    if not (found := session.connection()) or not found.door:
        raise NotReadyError("This session is not ready, or has ended.")
    return {**ask_for_secrets(session, found, Runner(syslog.syslog)), "PORT": str(found.port)}


def _web_way_in(session: Session) -> dict[str, Any]:
    """The query of a login by GET holds the token. It is added on the way to the app, and no browser sees it."""
    variables, login = _secrets(session), session.app.connect
    target, form = web_request(login, variables)
    prefix = f"/{variables['HOST']}/{variables['PORT']}"
    target = target if target.startswith(f"{prefix}/") else prefix + target
    if login.method == "POST":
        return {"host": variables["HOST"], "path": target, "form": form, "query_login": ""}
    return {"host": variables["HOST"], "path": target.partition("?")[0], "form": None, "query_login": target}

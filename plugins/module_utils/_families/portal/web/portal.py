"""What the service holds, and one request of someone who is logged in."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from ...._core.errors import MusterError, NoAnswerError
from ...._core.records import dataclass
from ...apps.catalogue import CATALOGUE_PATH, Catalogue
from ..spec import PortalSettings
from . import calls
from .logins import Backoff, Login, Logins
from .memory import Budget, Memory
from .rendering import Renderer

if TYPE_CHECKING:
    from aiohttp import web

_SHARED_SECONDS = {"queue": 4, "cluster": 30}
# A page waits this long for Slurm, whose clients try for much longer.
_PATIENCE = 8
_REFRESH_SECONDS, _MOST_AT_ONCE = 20, 16


class SlurmDownError(NoAnswerError):
    pass


class BusyError(MusterError):
    pass


class Portal:
    def __init__(self, settings: PortalSettings) -> None:
        self.settings, self.renderer = settings, Renderer(settings)
        self.logins, self.backoff, self.memory = Logins(), Backoff(), Memory()
        # For what open pages refresh by themselves, and that asks slurmctld.
        self.refreshes = Budget(4)
        self.workers: Counter[str] = Counter()
        self.last_known: dict[str, Any] = {}
        # So that pages which refresh themselves cannot crowd the host.
        self.refreshing = asyncio.Semaphore(4)

    @property
    def catalogue(self) -> Catalogue | None:
        return Catalogue.load() if CATALOGUE_PATH.exists() else None

    async def shared(self, name: str, patience: float = _PATIENCE) -> Any:
        async def fetch() -> Any:
            self.last_known[name] = await calls.call({"do": name}, {})
            return self.last_known[name]

        try:
            return await asyncio.wait_for(self.memory.get(name, _SHARED_SECONDS[name], fetch), patience)
        except (MusterError, calls.NotLetInError, asyncio.TimeoutError):
            raise SlurmDownError from None

    async def shared_or_last(self, name: str) -> Any:
        """An open app goes on while the controller is down."""
        with suppress(SlurmDownError):
            return await self.shared(name, 1 if name in self.last_known else _PATIENCE)
        if name not in self.last_known:
            raise SlurmDownError
        return self.last_known[name]


@dataclass(frozen=True)
class Visit:
    portal: Portal
    request: web.Request
    login: Login

    @property
    def query(self) -> dict[str, str]:
        """A file's name may be any bytes."""
        return dict(parse_qsl(self.request.rel_url.raw_query_string, errors="surrogateescape"))

    @property
    def is_refresh(self) -> bool:
        return "X-Muster-Refresh" in self.request.headers

    async def form(self) -> dict[str, str]:
        return await form_of(self.request)

    def page(self, template: str, status: int = 200, **values: Any) -> web.Response:
        return self.portal.renderer.page(template, status, login=self.login, **values)

    async def jobs(self) -> list[dict[str, Any]]:
        jobs: list[dict[str, Any]] = (await self.portal.shared("queue"))["jobs"].get(self.login.user, [])
        return jobs

    @contextmanager
    def worker(self, work: str) -> Iterator[dict[str, str]]:
        """Gives what to ask of the helper."""
        workers, user = self.portal.workers, self.login.user
        if workers[user] >= _MOST_AT_ONCE:
            raise BusyError(f"You have {_MOST_AT_ONCE} requests under way. Wait for one of them.")
        workers[user] += 1
        try:
            yield {"do": work, "ticket": self.login.ticket}
        finally:
            workers[user] -= 1

    async def ask(self, work: str, **arguments: Any) -> Any:
        with self.worker(work) as asked:
            if not self.is_refresh:
                return await calls.call(asked, arguments)
            async with self.portal.refreshing:
                return await calls.call(asked, arguments)

    async def change(self, work: str, **arguments: Any) -> Any:
        """The next page shows what it did to the queue."""
        result = await self.ask(work, **arguments)
        self.portal.memory.forget("queue")
        return result

    async def recall(self, work: str, since: object, **arguments: Any) -> Any:
        """For work that asks slurmctld. A page's own refresh repeats it when `since` changes, and else on a budget."""
        memory, key = self.portal.memory, (self.login.user, work, repr(since), repr(arguments))
        is_due = not self.is_refresh or (_REFRESH_SECONDS < memory.age(key) < 1e9 and self.portal.refreshes.take())
        return await memory.get(key, 1 if is_due else 1e9, lambda: self.ask(work, **arguments))


async def form_of(request: web.Request) -> dict[str, str]:
    form = dict(parse_qsl((await request.read()).decode(errors="replace"), keep_blank_values=True))
    if any("\0" in text for text in form.values()):
        raise MusterError("A field holds a NUL character. Take it out.")
    return form

"""Answers that are kept for a moment, so that many pages cost no more than a few."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

_SECONDS_KEPT = 900


class Memory:
    """Those who ask while an answer is on its way share it. A fault is an answer too."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[float, asyncio.Future[Any]]] = {}
        self._tidied = time.monotonic()

    def age(self, key: Hashable) -> float:
        return time.monotonic() - self._kept[key][0] if key in self._kept else float("inf")

    def forget(self, key: Hashable) -> None:
        self._kept.pop(key, None)

    async def get(self, key: Hashable, seconds: float, fetch: Callable[[], Awaitable[Any]]) -> Any:
        now = time.monotonic()
        if now - self._tidied > _SECONDS_KEPT:
            self._kept = {each: kept for each, kept in self._kept.items() if kept[0] > self._tidied}
            self._tidied = now
        if key not in self._kept or (self.age(key) >= seconds and self._kept[key][1].done()):
            self._kept[key] = now, asyncio.ensure_future(fetch())
        return await asyncio.shield(self._kept[key][1])


class Budget:
    """One turn in so many seconds, for everyone together."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, 0.0

    def take(self) -> bool:
        if (now := time.monotonic()) < self._next:
            return False
        self._next = now + self._seconds
        return True

"""Time, passed in so that tests need not wait."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import datetime


class Clock:
    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def polls(self, timeout: float, longest_pause: float = 2.0) -> Iterator[None]:
        """Yields at once, then after growing pauses, and for the last time when `timeout` has passed."""
        deadline = self.monotonic() + timeout
        pause = min(0.1, longest_pause)
        yield
        while (left := deadline - self.monotonic()) > 0:
            self.sleep(min(pause, left))
            pause = min(pause * 2, longest_pause)
            yield


def local_time(text: str, form: str) -> int | None:
    try:
        return int(datetime.strptime(text, form).timestamp())
    except (ValueError, OverflowError):
        return None

"""Publishing a name on Azure can cut the connection over which that was asked for."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ..._core.clock import Clock

Result = TypeVar("Result")
# One for each publish that fits in a long wait.
_MOST_LOSSES = 10


def despite_lost_connections(
    attempt: Callable[[int], Result], lost: type[Exception], reconnect: Callable[[], bool], clock: Clock, timeout: int
) -> tuple[Result, bool] | None:
    """The result and whether a connection was lost, or None if none came back to stay.

    `attempt` is told how long it may wait. All tries share one wait, so that a publish that is lost each time still
    ends in a message.
    """
    deadline = clock.monotonic() + timeout
    for losses in range(_MOST_LOSSES):
        with suppress(lost):
            return attempt(max(0, round(deadline - clock.monotonic())) if losses else timeout), bool(losses)
        if not any(reconnect() for poll in clock.polls(timeout)):
            break
    return None


def never_came_back(timeout: int) -> str:
    return (
        f"The connection was lost while the hostname was published, and did not come back to stay within {timeout} s."
    )

"""The one question that a node answers on its port: a line that says `ready`, or what it lacks."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

READY, LACKS = "ready", "lacks: "
# A look takes up to 15 s, and some more to end a process that hangs.
ANSWER_SECONDS = 25
_CONNECT_SECONDS, _AT_ONCE, _MOST_LETTERS = 3, 256, 200
# What every scheduler takes in a reason.
_UNSAFE = re.compile(r"[^\w /.,;:@+()-]", re.ASCII)


def ask(port: int, host: str) -> str | None:
    """What that node lacks, which is empty for one that is ready. None if it does not say."""
    with suppress(OSError, UnicodeError), socket.create_connection((host, port), _CONNECT_SECONDS) as channel:
        channel.settimeout(ANSWER_SECONDS)
        with channel.makefile(encoding="ascii", errors="replace") as stream:
            line = stream.readline(_MOST_LETTERS).strip()
        if line.startswith(LACKS):
            return _UNSAFE.sub("_", line.removeprefix(LACKS))
        return "" if line == READY else None
    return None


def ask_all(port: int, hosts: Collection[str]) -> dict[str, str]:
    """Of those that answer."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        answers = dict(zip(hosts, pool.map(partial(ask, port), hosts)))
    return {host: lack for host, lack in answers.items() if lack is not None}


def answer_next(listener: socket.socket, look: Callable[[], str]) -> None:
    """Waits for callers, and answers all of them with one look."""
    listener.setblocking(True)
    callers = [listener.accept()[0], *_waiting(listener)]
    lack = look()
    # Whoever came during the look gets `ready` only from a later one.
    for caller in [*callers, *(_waiting(listener) if lack else ())]:
        with caller, suppress(OSError):
            caller.setblocking(False)
            caller.send(f"{LACKS + lack if lack else READY}\n".encode())


def _waiting(listener: socket.socket) -> list[socket.socket]:
    listener.setblocking(False)
    callers: list[socket.socket] = []
    with suppress(OSError):
        while len(callers) < _AT_ONCE:
            callers.append(listener.accept()[0])
    return callers

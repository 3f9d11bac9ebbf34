"""The job's own processes and ports. Without cgroups, Slurm loses sight of a process that detaches."""

from __future__ import annotations

import ctypes
import os
import random
import signal
import socket
from contextlib import suppress
from pathlib import Path

from ..._core.clock import Clock
from ..._core.errors import MusterError

_PR_SET_CHILD_SUBREAPER = 36
_LISTENING = "0A"
# Above those that sshd gives to forwarded displays.
_DISPLAYS = range(1100, 3000)


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            state, parent = path.read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(int(path.parent.name))
    found = [os.getpid()]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def reap() -> dict[int, int]:
    """The exit status of each child that has ended, adopted ones too."""
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


def end_descendants(clock: Clock) -> None:
    for number, seconds in ((signal.SIGTERM, 5), (signal.SIGKILL, 10)):
        for _poll in clock.polls(seconds, longest_pause=0.5):
            reap()
            if not (left := descendants()):
                return
            for pid in left:
                with suppress(OSError):
                    os.kill(pid, number)


def listeners(port: int) -> set[str]:
    """The sockets that listen on the port, as /proc/PID/fd names them."""
    tables = (
        path.read_text().splitlines()[1:] for path in map(Path, ("/proc/net/tcp", "/proc/net/tcp6")) if path.exists()
    )
    rows = (line.split() for table in tables for line in table)
    return {f"socket:[{row[9]}]" for row in rows if row[3] == _LISTENING and row[1].endswith(f":{port:04X}")}


def are_ours(sockets: set[str]) -> bool:
    held = set()
    for pid in descendants():
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    held.add(str(descriptor.readlink()))
    return sockets <= held


class Ports:
    """Hands out ports that no other session has.

    A port is claimed by a socket with its name, which the kernel frees when this process ends.
    """

    def __init__(self, first: int, last: int) -> None:
        self._range, self._claims = range(first, last + 1), list[socket.socket]()

    def claim(self) -> int:
        for port in random.sample(self._range, len(self._range)):
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0muster-app-port-{port}")
                socket.create_server(("", port)).close()
            except OSError:
                claim.close()
            else:
                self._claims.append(claim)
                return port
        raise MusterError(f"every port from {self._range[0]} to {self._range[-1]} is taken on this node")


def display_socket(number: int) -> Path:
    return Path(f"/tmp/.X11-unix/X{number}")


class Displays:
    """Hands out X displays that no other session has.

    A display is claimed by the abstract name of its socket. Clients try that name first, so no one else may have it,
    and since nothing listens there they go on to the file.
    """

    def __init__(self) -> None:
        self._claims = list[socket.socket]()

    def claim(self) -> int:
        for number in _DISPLAYS:
            if display_socket(number).exists() or Path(f"/tmp/.X{number}-lock").exists():
                continue
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0{display_socket(number)}")
            except OSError:
                claim.close()
            else:
                self._claims.append(claim)
                return number
        raise MusterError(f"every X display from {_DISPLAYS[0]} to {_DISPLAYS[-1]} is taken on this node")

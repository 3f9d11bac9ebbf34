"""Has another process stop taking connections, while it finishes those that it has."""

from __future__ import annotations

import ctypes
import os
import socket
from contextlib import suppress
from pathlib import Path

# The same on every architecture but Alpha. Python has no function for it.
_PIDFD_GETFD = 438


def shut_listeners(pid: int) -> bool:
    """From now on each new TCP connection to that process is refused. Says whether that worked.

    It needs Linux 5.6, and the right to trace the process.
    """
    try:
        owner = Path(f"/proc/{pid}").stat()
    except FileNotFoundError:
        return False
    child = os.fork()
    if not child:
        worked = False
        try:
            with suppress(OSError):
                worked = _shut(pid)
            worked = worked or _shut_as(pid, owner.st_uid, owner.st_gid)
        finally:
            os._exit(0 if worked else 1)
    return os.waitpid(child, 0)[1] == 0


def _shut_as(pid: int, uid: int, gid: int) -> bool:
    """In a container root may trace no other user's process, though that user may."""
    os.setgid(gid)
    os.setuid(uid)
    return _shut(pid)


def _shut(pid: int) -> bool:
    process, syscall, shut = os.pidfd_open(pid), ctypes.CDLL(None).syscall, False
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if not str(entry.readlink()).startswith("socket:"):
                continue
            if (copy := syscall(_PIDFD_GETFD, process, int(entry.name), 0)) < 0:
                continue
            with socket.socket(fileno=copy) as each:
                is_tcp = each.family in (socket.AF_INET, socket.AF_INET6)
                if is_tcp and each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    each.shutdown(socket.SHUT_RDWR)
                    shut = True
    return shut

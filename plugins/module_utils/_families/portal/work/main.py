"""One piece of work, as one user. It reads a line of JSON and answers with one. A file's bytes follow either line."""

from __future__ import annotations

import json
import os
from importlib import import_module
from typing import BinaryIO

from ...._core.codec import encode
from ...._core.errors import MusterError

# By name, the file beside this one that has the function.
_WORK = {
    **dict.fromkeys(("queue", "cluster"), "everyone"),
    **dict.fromkeys(("overview", "job", "output", "submit", "cancel", "usage"), "jobs"),
    **dict.fromkeys(("sessions", "routes", "start", "stop", "way_in"), "apps"),
    **dict.fromkeys(("listing", "download", "upload", "new_folder"), "files"),
    "places": "places",
}


def work(name: str, source: BinaryIO, target: BinaryIO) -> None:
    asked = json.loads(source.readline())
    if name in ("download", "upload"):
        asked["stream"] = target if name == "download" else source
    try:
        answer = {"result": encode(getattr(import_module(f"{__package__}.{_WORK[name]}"), name)(**asked))}
    except MusterError as fault:
        answer = {"error": str(fault)}
    except OSError as fault:
        answer = {"error": f"{os.fsdecode(fault.filename or '')}: {fault.strerror}.".lstrip(": ")}
    target.write(f"{json.dumps(answer)}\n".encode())
    target.flush()
    # To leave with an upload unread would break the connection before the answer is read.
    while name == "upload" and source.read(1 << 16):
        continue

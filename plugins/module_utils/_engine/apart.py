"""Calls that systemd runs on the host, so that neither a lost connection nor a killed run ends them half way."""

from __future__ import annotations

import json
import secrets
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from .._core.codec import decode, encode
from .._core.errors import MusterError
from .._core.files import make_folder, write_atomically
from .._core.records import dataclass
from .._host.systemd import Systemd
from .calls import Answer, Request, serve
from .machine import Machine
from .running.caller import Caller, Link, UnreachableError

First = TypeVar("First")

UNIT, FOLDER = "muster-apart", Path("/run/muster-apart")
# More than the time limits of the package manager and of the daemons' starts together.
_MOST_SECONDS = 3 * 3600
_SECONDS_PER_CALL, _UNREACHABLE_SECONDS = 60, 120
_MAIN = "import sys; sys.path.insert(0, sys.argv[1]); from muster._engine.apart import main; main(*sys.argv[2:])"


def apart(caller: Caller[First]) -> Caller[First]:
    """A host runs one such call at a time. It gets no secret, and must be right also after an earlier run's."""
    return replace(caller, link=cast(Link, _Waiting(replace(caller, context=None))))


@dataclass(frozen=True)
class _Waiting:
    """Takes the place of the caller's link."""

    caller: Caller[Any]

    def send(self, host: str, request: Request, unseen: bool) -> Answer:
        clock, token = self.caller.clock, secrets.token_hex(8)
        reached = clock.monotonic()
        for _poll in clock.polls(_MOST_SECONDS, longest_pause=10):
            try:
                if answer := self.caller.call(attend, token, request):
                    return answer
                reached = clock.monotonic()
            except UnreachableError as error:
                if clock.monotonic() - reached > _UNREACHABLE_SECONDS:
                    raise
                self.caller.link.say(f"{host} cannot be reached, and is tried again: {error.words}")
        raise MusterError(_overdue(host))


def attend(machine: Machine, token: str, request: Request) -> Answer | None:
    """Starts the call that has this token, unless that was done. None while it, or an earlier one, goes on."""
    folder = FOLDER / token
    complaints = machine.systemd.complaints_from_now(UNIT, ago=_SECONDS_PER_CALL)
    for _poll in machine.clock.polls(_SECONDS_PER_CALL, longest_pause=0.5):
        if _is_running(machine.systemd):
            continue
        if (folder / "answer").exists():
            return decode(Answer, json.loads((folder / "answer").read_bytes()))
        if (folder / "started").exists():
            raise MusterError(f"The unit {UNIT} ended with no answer. It said: {complaints()}. Run the playbook again.")
        _start(machine, folder, request)
    return None


def await_earlier(systemd: Systemd, host: str) -> None:
    """Waits for what a killed run has left going."""
    if all(_is_running(systemd) for poll in systemd.clock.polls(_MOST_SECONDS)):
        raise MusterError(_overdue(host))


def main(folder: str, program: str, attachments: str) -> None:
    Path(folder, "started").touch()
    answer = serve(Path(folder, "request").read_text(encoding="utf-8"), Path(program), Path(attachments))
    write_atomically(Path(folder, "answer"), answer.encode(), 0o600)


def _start(machine: Machine, folder: Path, request: Request) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    make_folder(folder, 0o700)
    write_atomically(folder / "request", json.dumps(encode(request)).encode(), 0o600)
    arguments = map(str, (machine.program.parent, folder, machine.program, machine.attachments))
    starter = ["systemd-run", "--quiet", "--collect", f"--unit={UNIT}", "--description=Muster's work on this host"]
    machine.runner.output([*starter, sys.executable, "-I", "-c", _MAIN, *arguments], changing=True)
    (folder / "started").touch()


def _is_running(systemd: Systemd) -> bool:
    unit = systemd.unit(UNIT)
    return unit.busy or not unit.failing


def _overdue(host: str) -> str:
    return f"The unit {UNIT} on {host} still runs after {_MOST_SECONDS} s. See `systemctl status {UNIT}` there."

"""A call of one of the library's functions on a host. Its annotations say how to read its arguments and its result."""

from __future__ import annotations

import importlib
import json
import socket
import syslog
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from .._core.clock import Clock
from .._core.codec import annotation, decode, decoder, encode
from .._core.errors import MusterError
from .._core.files import digest, write_atomically
from .._core.records import dataclass
from .._core.runner import Runner
from .machine import AttachmentMissingError, Machine, Origin

# Ansible's long name for module_utils on the control node, and `muster` on a host.
_LIBRARY = __name__.rpartition("._engine.")[0]


@dataclass(frozen=True)
class Request:
    function: str  # a reference
    arguments: dict[str, Any]
    # A reference to a dataclass, and its fields. Its `open(machine)` gives the function's first argument.
    context: tuple[str, Any] | None = None
    secrets: Mapping[str, str] = field(default_factory=dict)
    attachments: list[str] = field(default_factory=list)
    login: str = ""
    dry_run: bool = False
    origin: Origin | None = None


@dataclass(frozen=True)
class Answer:
    result: Any = None
    error: str = ""
    missing: str = ""  # the digest of an attachment
    clock: float = 0


def reference(named: Any) -> str:
    """To a function or a class of the library, such as `_engine.visit:probe`."""
    return f"{named.__module__.removeprefix(f'{_LIBRARY}.')}:{named.__name__}"


def resolve(named: str) -> Any:
    module, _colon, name = named.partition(":")
    return vars(importlib.import_module(f"{_LIBRARY}.{module}"))[name]


def read_as(function: Callable[..., Any], parameter: str, data: Any) -> Any:
    """`parameter` may also be "return"."""
    return decoder(annotation(function.__annotations__[parameter], function.__module__))(data)


def serve(text: str, program: Path, attachments: Path) -> str:
    """From a Request to an Answer, both as JSON. The module _call runs this."""
    request = decode(Request, json.loads(text))
    for attachment in map(str.encode, request.attachments):
        write_atomically(attachments / digest(attachment), attachment, 0o600)
    syslog.openlog("muster")
    machine = Machine(
        Runner(syslog.syslog), Clock(), program, attachments, request.secrets, request.login, request.dry_run
    )
    machine.origin = request.origin
    found = answer(request, machine)
    # Another program's words may repeat what it was given.
    for secret in filter(None, request.secrets.values()):
        found = replace(found, error=found.error.replace(secret, "********"))
    answered = json.dumps(encode(found))
    # In the result, a shorter text may also be a name or a key.
    for secret in (each for each in request.secrets.values() if len(each) >= 12):
        answered = answered.replace(json.dumps(secret)[1:-1], "********")
    return answered


def answer(request: Request, machine: Machine) -> Answer:
    function, started = resolve(request.function), machine.clock.now()
    try:
        first = decode(resolve(request.context[0]), request.context[1]).open(machine) if request.context else machine
        result = function(first, **{name: read_as(function, name, each) for name, each in request.arguments.items()})
    except AttachmentMissingError as missing:
        return Answer(missing=missing.digest)
    except PermissionError as error:
        return Answer(error=f"{socket.gethostname()}: {error}. Does the task need become: true?")
    except (MusterError, OSError) as error:
        return Answer(error=f"{socket.gethostname()}: {error}")
    return Answer(encode(result), clock=started)

"""Small JSON files, each in a `Format` of its own. They are replaced whole."""

from __future__ import annotations

import json
from pathlib import Path

from .codec import DecodeError, Format, Value
from .errors import MusterError
from .files import read_text, write_atomically

_FIX = "Restore it, or delete it."


def load(path: Path, form: Format[Value], fix: str = _FIX) -> Value | None:
    """What the file holds, or None if there is no file. `fix` tells the admin what to do about a damaged one."""
    content = read_text(path)
    return None if content is None else parse(content, form, path, fix)


def require(path: Path, form: Format[Value], fix: str) -> Value:
    """What a file holds that must be there."""
    value = load(path, form, fix)
    if value is None:
        raise MusterError(f"{path} is missing. {fix}")
    return value


def parse(content: str | bytes, form: Format[Value], where: object, fix: str = _FIX) -> Value:
    try:
        return form.decode(json.loads(content), where)
    except (DecodeError, ValueError, RecursionError) as error:
        raise MusterError(f"{where} is damaged ({error}). {fix}") from None


def text(form: Format[Value], value: Value) -> str:
    """Indented and sorted, for a file that admins read, and whose changes show in a diff."""
    return json.dumps(form.encode(value), indent=1, sort_keys=True) + "\n"


def compact(form: Format[Value], value: Value) -> str:
    """On one line, with each mapping in its own order."""
    return json.dumps(form.encode(value))


def save(path: Path, form: Format[Value], value: Value, mode: int = 0o600) -> None:
    write_atomically(path, compact(form, value).encode(), mode)

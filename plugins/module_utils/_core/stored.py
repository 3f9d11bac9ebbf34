"""Small versioned JSON files, which are replaced whole."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .errors import MusterError
from .files import read_text, write_atomically

FORMAT = 1
Record = TypeVar("Record")


def load(path: Path, fix: str = "Restore it, or delete it.") -> dict[str, Any]:
    """Empty where there is none."""
    content = read_text(path)
    try:
        stored: dict[str, Any] = {"format": FORMAT} if content is None else json.loads(content)
        version = stored.pop("format")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise MusterError(f"{path} is damaged ({error!r}). {fix}") from None
    if version != FORMAT:
        raise MusterError(f"{path} has format {version}, and this release reads {FORMAT}. Upgrade muster.hpc.")
    return stored


def text(content: Mapping[str, Any]) -> str:
    """For a file that admins read, and whose changes show in a diff."""
    return json.dumps({"format": FORMAT, **content}, indent=1, sort_keys=True) + "\n"


def save(path: Path, content: Mapping[str, Any], mode: int = 0o600) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **content}).encode(), mode)


def load_as(kind: Callable[..., Record], path: Path, fix: str) -> Record:
    """For a file that must be there, whose keys are that dataclass's fields."""
    try:
        return kind(**load(path, fix))
    except TypeError:
        raise MusterError(f"{path} is missing, or incomplete. {fix}") from None

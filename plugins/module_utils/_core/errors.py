"""The one error that the library raises for an admin to read."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class MusterError(Exception):
    """Says what failed and where, the other system's own words, and what to do. Never holds a secret."""


class NoAnswerError(MusterError):
    """What was asked may or may not have been carried out."""


class RefusedError(MusterError):
    """Nothing was changed. `result` says what would have happened, in the shape of a module's result."""

    def __init__(self, message: str, result: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.result = result


class NotYetError(MusterError):
    """The scheduler turns these nodes down for now, and will take them unaided before long."""

    def __init__(self, message: str, nodes: Iterable[str]) -> None:
        super().__init__(message)
        self.nodes = set(nodes)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75)
    return f" Did you mean {by_lower_case[close[0]]}?" if close else ""


def some_of(items: Iterable[str], most: int = 10, separator: str = ", ") -> str:
    listed = list(items)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + rest


def visible_text(text: str) -> str:
    """For a terminal: control characters are escaped."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def innermost(error: BaseException) -> str:
    """The message of the error at the bottom of a chain of causes."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) or type(error).__name__

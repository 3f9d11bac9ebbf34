"""Splits a list that is too long for one command or one search."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def batched(items: Iterable[T], size: int) -> list[list[T]]:
    """In order, and only the last may be shorter. itertools has this from Python 3.12 on."""
    listed = list(items)
    return [listed[at : at + size] for at in range(0, len(listed), size)]

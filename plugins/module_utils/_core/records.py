"""The library's `dataclass`: Python's own, less what makes it slow to import.

Python compiles six methods for each frozen dataclass whenever it is imported, and caches none. That would be over half
of the start of every call on a host. So only `__init__` is compiled here, and `frozen` is enforced by mypy alone.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]


@recursive_repr()
def _shown(record: Any) -> str:
    parts = (f"{each.name}={getattr(record, each.name)!r}" for each in dataclasses.fields(record) if each.repr)
    return f"{type(record).__qualname__}({', '.join(parts)})"


def _compare_by_value(kind: Any, frozen: bool) -> None:
    values: Callable[[Any], object] = attrgetter(
        "__class__", *(each.name for each in dataclasses.fields(kind) if each.compare)
    )

    def equals(record: Any, other: Any) -> Any:
        return values(record) == values(other) if type(other) is type(record) else NotImplemented

    kind.__eq__ = equals
    kind.__hash__ = (lambda record: hash(values(record))) if frozen else None


def _dataclass(kind: Any = None, *, frozen: bool = False, eq: bool = True) -> Any:
    if kind is None:
        return partial(_dataclass, frozen=frozen, eq=eq)
    # Else Python works out a signature to put there.
    kind.__doc__ = kind.__doc__ or kind.__name__
    dataclasses.dataclass(kind, repr=False, eq=False)
    kind.__repr__ = vars(kind).get("__repr__", _shown)
    if eq and "__eq__" not in vars(kind):
        _compare_by_value(kind, frozen)
    return kind


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass

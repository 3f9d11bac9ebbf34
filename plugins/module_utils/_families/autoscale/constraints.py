"""CycleCloud's constraint expressions. They are data: nothing in one is evaluated."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from ..._core.errors import MusterError
from .model import Size, Values
from .properties import property_key, value_of

Constraint = Callable[[Values], bool]
MAX_NESTING = 20


def literal(value: Any, where: str) -> Any:
    """A value of an expression, where text such as memory::4g becomes a size."""
    if not (isinstance(value, str) and value.startswith(("memory::", "size::"))):
        return value
    if (size := Size.parse(value.partition("::")[2])) is None:
        raise MusterError(f"{where} has {value!r}, which is no size. Write one such as memory::4g.")
    return size


def parsed(text: str) -> Any:
    """The expression in a command's argument: JSON, or key=v1,v2."""
    if pair := re.fullmatch(r"\s*([\w.-]+)\s*=(.*)", text, re.DOTALL):
        words = [word.strip() for word in pair[2].split(",")]
        typed = [json.loads(w) if re.fullmatch(r"true|false|(0|[1-9][0-9]{0,17})(\.[0-9]+)?", w) else w for w in words]
        return {pair[1]: typed if len(typed) > 1 else typed[0]}
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise MusterError(
            f'The constraint {text[:80]!r} is neither JSON, such as {{"ncpus": 2}}, nor key=v1,v2.'
        ) from None


def from_text(text: str) -> Constraint:
    return compiled(parsed(text), "The constraint")


def compiled(expression: Any, where: str, depth: int = 0) -> Constraint:
    if depth > MAX_NESTING:
        raise MusterError(f"{where} is nested over {MAX_NESTING} deep. Flatten it.")
    if isinstance(expression, list):
        parts = [compiled(each, where, depth + 1) for each in expression]
    elif isinstance(expression, dict):
        parts = [_part(str(key), value, where, depth + 1) for key, value in expression.items()]
    else:
        raise MusterError(f'{where} has {expression!r}. Give an object such as {{"ncpus": 2}}, or a list of them.')
    return lambda values: all(part(values) for part in parts)


def _part(key: str, value: Any, where: str, depth: int) -> Constraint:
    if key in ("and", "or", "xor"):
        if not isinstance(value, list):
            raise MusterError(f"{where} has {key}: {value!r}. Give a list.")
        parts = [compiled(each, where, depth) for each in value]
        enough = {"and": {len(parts)}, "or": set(range(1, len(parts) + 1)), "xor": {1}}[key]
        return lambda values: sum(part(values) for part in parts) in enough
    if key == "not":
        inner = compiled(value, where, depth)
        return lambda values: not inner(values)
    if key == "never":
        return lambda values: False
    if key in ("exclusive", "exclusive-task", "exclusive_task"):
        return lambda values: not (value and values.get("node.job_ids"))
    if key == "in-a-placement-group":
        return lambda values: bool(values.get("node.placement_group")) == bool(value)
    if key == "capacity-failure-backoff":
        recent = _part("node.last_capacity_failure", None, where, depth), _at_least("node.last_capacity_failure", value)
        return lambda values: any(test(values) for test in recent)
    return _comparison(property_key(key, where) if key.startswith("node.") else key, value, where)


def _comparison(key: str, value: Any, where: str) -> Constraint:
    choices = [literal(each, where) for each in (value if isinstance(value, list) else [value])]
    if any(isinstance(each, (list, dict)) for each in choices):
        raise MusterError(f"{where} has {key}: {value!r}. Give a value, or a list of values.")
    if not isinstance(value, list) and not key.startswith("node.") and _is_number(choices[0]):
        return _at_least(key, choices[0])
    if key == "node.vm_family":
        return lambda values: any(_same(str(values.get(key)).lower(), str(each).lower()) for each in choices)
    return lambda values: any(_same(value_of(values, key), each) for each in choices)


def _at_least(key: str, least: Any) -> Constraint:
    return lambda values: isinstance(has := value_of(values, key), (int, float)) and _is_number(least) and has >= least


def _same(has: Any, wanted: Any) -> bool:
    if isinstance(wanted, str):
        return has is not None and fnmatchcase(str(has), wanted)
    if wanted is None:
        return has in (None, "")
    return bool(has == wanted)


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)

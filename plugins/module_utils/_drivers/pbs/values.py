"""PBS's types: a value as qmgr must be given it, and as it is to be understood."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass

TYPES = ("boolean", "float", "long", "size", "string", "string_array")
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)\s*([kmgtp]?)([bw]?)", re.IGNORECASE)
_UNITS = "kmgtp"
_TRUE, _FALSE = ("true", "t", "y", "yes", "on", "1"), ("false", "f", "n", "no", "off", "0")


@dataclass(frozen=True)
class Resource:
    type: str
    flag: str = ""
    custom: bool = True


def size_in_bytes(text: str) -> int | None:
    match = _SIZE.fullmatch(text.strip())
    if not match:
        return None
    unit = 1024 ** (_UNITS.index(match[2].lower()) + 1 if match[2] else 0) * (8 if match[3].lower() == "w" else 1)
    return int(Decimal(match[1]) * unit)


def understood(text: str, kind: str) -> Any:
    """A resource's text as a Python value. A size is its bytes. What does not fit the type stays text."""
    if kind == "size":
        return text if (size := size_in_bytes(text)) is None else size
    if kind == "boolean" and text.lower() in (*_TRUE, *_FALSE):
        return text.lower() in _TRUE
    if kind == "long" and re.fullmatch(r"[-+]?[0-9]{1,19}", text):
        return int(text)
    if kind == "float" and re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text):
        return float(text) if math.isfinite(float(text)) else text
    return [item.strip() for item in text.split(",") if item.strip()] if kind == "string_array" else text


def written(value: Any, kind: str) -> str:
    """A value as qmgr takes it for a resource of that type. Empty text unsets the resource."""
    if value is None or value == "":
        return ""
    if isinstance(value, list) and kind == "string_array":
        if any("," in str(item) for item in value):
            raise MusterError("an entry of a list cannot hold a comma")
        value = ",".join(map(str, value))
    if isinstance(value, (list, dict)):
        raise MusterError(f"it is to be one {kind}")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if kind.startswith("string"):
        return quotable(text)
    meant = understood(text.strip(), kind)
    if isinstance(meant, str):
        raise MusterError(
            f"it is to be a {kind}" + {"size": ", such as 1536mb", "long": ", a whole number"}.get(kind, "")
        )
    if kind == "size":
        power = next(power for power in range(len(_UNITS), -1, -1) if meant % 1024**power == 0 and (meant or not power))
        return f"{meant // 1024**power}{_UNITS[power - 1] if power else ''}b"
    return str(meant).lower()


def same(old: str, new: str, kind: str) -> bool:
    first, second = understood(old, kind), understood(new, kind)
    if isinstance(first, float) and isinstance(second, float):
        # PBS prints a float with six digits.
        return math.isclose(first, second, rel_tol=1e-5)
    return bool(first == second)


def as_listed(text: str) -> str:
    """The text without the spaces after its commas, which qmgr drops where it wraps a line."""
    return re.sub(r",\s+", ",", text)


def quotable(text: str) -> str:
    """The text, if qmgr can take it in quotes.

    qmgr has no escape, and any line break starts a new directive, even inside quotes.
    """
    if not re.fullmatch(r"[ -~]*", text) or "&" in text or text.startswith("@") or ("'" in text and '"' in text):
        raise MusterError("qmgr cannot take a line break, &, a leading @, both kinds of quote, or other than ASCII")
    return text


def quoted(text: str) -> str:
    return f"'{quotable(text)}'" if '"' in text else f'"{quotable(text)}"'

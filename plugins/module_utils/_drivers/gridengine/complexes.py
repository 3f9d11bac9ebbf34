"""Grid Engine's complexes: their table, and values of their types."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from decimal import Decimal
from functools import cached_property
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass

COLUMNS = ("name", "shortcut", "type", "relop", "requestable", "consumable", "default", "urgency")
NUMERIC = ("INT", "DOUBLE", "MEMORY", "TIME")
_NUMBER = re.compile(r"([-+]?(?:\d{1,20}\.?\d{0,20}|\.\d{1,20}))([kmgtKMGT]?)", re.ASCII)


@dataclass(frozen=True)
class Complex:
    name: str
    shortcut: str
    type: str
    relop: str
    requestable: str  # YES, NO or FORCED
    consumable: str  # NO, YES (per slot) or JOB
    default: str
    urgency: str
    more: dict[str, str] = field(default_factory=dict)  # the columns of other vendors


@dataclass(frozen=True)
class ComplexTable:
    columns: tuple[str, ...]
    by_name: dict[str, Complex]

    @classmethod
    def parse(cls, printed: str) -> ComplexTable:
        lines = [line.strip() for line in printed.lstrip("\ufeff").splitlines() if line.strip()]
        columns = next(
            (tuple(line[1:].lower().split()) for line in lines if re.match(r"#\s*name\s", line, re.I)), COLUMNS
        )
        found = {}
        for words in (line.split() for line in lines if not line.startswith("#")):
            if len(words) != len(columns) or not set(COLUMNS) <= set(columns):
                raise MusterError(f"The complex {' '.join(words)!r} does not have the columns {' '.join(columns)}.")
            row = dict(zip(columns, words))
            row |= {key: row[key].upper() for key in ("type", "relop", "requestable", "consumable")}
            fields: dict[str, Any] = {key: row.pop(key) for key in COLUMNS}
            found[fields["name"]] = Complex(**fields, more=row)
        return cls(columns, found)

    @cached_property
    def consumables(self) -> dict[str, Complex]:
        return {name: each for name, each in self.by_name.items() if each.consumable != "NO" and each.relop != "EXCL"}

    def find(self, word: str) -> Complex | None:
        return self.by_name.get(word) or next((each for each in self.by_name.values() if each.shortcut == word), None)

    def text(self, complexes: Iterable[Complex]) -> str:
        """The complexes as qconf reads them.

        A column of another vendor's gets its usual value where a new complex has none.
        """
        usual: Mapping[str, str] = {"aapre": "NO", "do_report": "YES", "is_static": "NO"}
        rows = ({**each.more, **vars(each)} for each in complexes)
        return "".join(" ".join(row.get(key, usual.get(key, "0")) for key in self.columns) + "\n" for row in rows)


def understood(text: str, kind: str) -> Any:
    """A complex's text as a Python value.

    MEMORY is bytes, and TIME seconds. NONE is None, and what does not fit the type stays text.
    """
    if text.upper() == "NONE":
        return None
    if kind == "BOOL":
        return {"true": True, "1": True, "false": False, "0": False}.get(re.sub(r"\.0+$", "", text.lower()), text)
    if kind == "TIME" and re.fullmatch(r"([0-9]{0,9}:){2,3}[0-9]{0,9}", text):
        return sum(int(part or 0) * size for part, size in zip(reversed(text.split(":")), (1, 60, 3600, 86400)))
    match = _NUMBER.fullmatch(text) if kind in NUMERIC else None
    if not match:
        return text
    number, suffix = Decimal(match[1]), match[2]
    if suffix:
        base = 1024 if suffix.isupper() else 1000
        number *= base ** ("kmgt".index(suffix.lower()) + 1)
    return float(number) if kind == "DOUBLE" or (kind == "INT" and number % 1) else int(number)


def written(value: Any, kind: str) -> str:
    """A value as Grid Engine takes it for a complex of that type. Raises if it does not fit."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, (list, dict)) or not re.fullmatch(r"[!-~]+", text) or set(text) & set(",=;\"'\\[]#"):
        raise MusterError("Grid Engine takes one word here, in ASCII and without any of , = ; \" ' \\ [ ] #")
    meant = understood(text, kind)
    if (
        kind in (*NUMERIC, "BOOL")
        and text.upper() != "INFINITY"
        and (meant is None or isinstance(meant, str) or (kind == "INT" and meant % 1))
    ):
        raise MusterError(
            f"it is to be a {kind}" + {"MEMORY": ", such as 1.5G", "TIME": ', such as "1:30:00"'}.get(kind, "")
        )
    return text

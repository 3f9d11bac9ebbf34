"""Rows as a table, JSON or CSV. Users' text stays text in a terminal and in a spreadsheet."""

from __future__ import annotations

import csv
import json
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

FORMATS = ("table", "json", "csv")


def write_rows(out: TextIO, form: str, fields: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    if form == "json":
        out.write(json.dumps(rows, indent=2) + "\n")
    elif form == "csv":
        # Text is quoted, since some spreadsheets split at a semicolon too.
        writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows([fields, *([_spreadsheet_safe(row[field]) for field in fields] for row in rows)])
    else:
        lines = [[field.upper() for field in fields], *([visible(row[field]) for field in fields] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines)]
        if form == "table_headerless":
            del lines[0]
        out.writelines("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def _spreadsheet_safe(value: Any) -> Any:
    """The value as a CSV cell. Text that starts like a formula gets a leading ', since a spreadsheet would run it."""
    if not isinstance(value, str):
        return value
    text = visible(value) if value else ""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def visible(value: Any) -> str:
    """The value as text for a terminal, with control characters escaped."""
    value = ",".join(value) if isinstance(value, list) else value
    if value is None or value == "":
        return "-"
    text = f"{value:.2f}" if isinstance(value, float) else str(value)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)

"""Values as admins type them.

An INI inventory, `-e` and an AWX survey give everything as text, and YAML makes a number of a name such as 3090. Each
function gives back unchanged what it cannot read, so that its caller names the fault.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .errors import MusterError

MAX_NESTING, MAX_VALUES = 32, 1_000_000
# The words that Ansible takes.
_SWITCHES = {
    **dict.fromkeys(("y", "yes", "on", "1", "true", "t"), True),
    **dict.fromkeys(("n", "no", "off", "0", "false", "f"), False),
}
_UNITS = "KMGTP"
# A comma inside brackets belongs to a host list, as in c[01,05].
_ENTRY = re.compile(r"(?:\[[^\[\]\n]*\]|[^,\n])+")


def is_blank(value: Any) -> bool:
    """A survey gives empty text for a question that was left open."""
    return value is None or (isinstance(value, str) and not value.strip())


def is_unlimited(value: Any) -> bool:
    return str(value).strip().lower() in ("-1", "unlimited", "infinite")


def as_switch(value: Any) -> Any:
    return _SWITCHES.get(str(value).strip().lower(), value) if isinstance(value, (str, int)) else value


def as_number(value: Any) -> Any:
    if not (isinstance(value, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,18}(\.[0-9]{1,18})?\s*", value)):
        return value
    return float(value) if "." in value else int(value)


def as_name(value: Any) -> Any:
    return str(value) if _is_whole_number(value) else value


def as_amount(value: Any, in_megabytes: bool = False) -> Any:
    """A number with a unit, such as 64G, 64 GB or 1.5TiB. Each unit is 1024 of the last, as in Slurm."""
    pattern = rf"\s*([0-9]{{1,18}}(?:\.[0-9]+)?)\s*([{_UNITS}])(?:i?B)?\s*"
    size = re.fullmatch(pattern, value, re.IGNORECASE | re.ASCII) if isinstance(value, str) else None
    if not size:
        return as_number(value)
    return round(float(size[1]) * 1024 ** (_UNITS.index(size[2].upper()) + (-1 if in_megabytes else 1)))


def as_list(value: Any, of_lines: bool = False) -> Any:
    """Text has an entry on each line. Commas part entries too, unless they are `of_lines`, which may hold commas."""
    if _is_whole_number(value):
        return [value]
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.startswith("- ") or (text.startswith("[") and text.endswith("]") and not of_lines):
        return _from_yaml(text, list)
    return [entry.strip() for entry in (text.split("\n") if of_lines else _ENTRY.findall(text)) if entry.strip()]


def as_mapping(value: Any) -> Any:
    return _from_yaml(value, dict) if isinstance(value, str) else value


def with_names_as_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {as_name(key): with_names_as_keys(each) for key, each in value.items()}
    return [with_names_as_keys(each) for each in value] if isinstance(value, list) else value


def check_size(value: Any, where: str) -> None:
    """YAML's aliases let a few lines stand for billions of values, so each shared part is counted only once."""
    counts: dict[int, int] = {}

    def count(part: Any, depth: int) -> int:
        if not isinstance(part, (Mapping, list, tuple)):
            return 1
        if depth > MAX_NESTING:
            raise MusterError(f"{where} is nested over {MAX_NESTING} deep. Flatten it.")
        if id(part) not in counts:
            inner = part.values() if isinstance(part, Mapping) else part
            counts[id(part)] = 1 + sum(count(each, depth + 1) for each in inner)
        if counts[id(part)] > MAX_VALUES:
            raise MusterError(f"{where} stands for over {MAX_VALUES:,} values. Look for aliases of aliases in it.")
        return counts[id(part)]

    count(value, 0)


def _from_yaml(text: str, kind: type) -> Any:
    """Only the control node reads such text."""
    import yaml

    try:
        value = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError):
        return text
    return value if isinstance(value, kind) else text


def _is_whole_number(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)

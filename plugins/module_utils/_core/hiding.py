"""Keeps the passwords among other systems' settings, such as JobCompPass, out of all that a run prints."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

HIDDEN = "(hidden)"
# A shorter text is likely to be part of other words too.
_SHORTEST = 4
_NAME_OF_A_PASSWORD = re.compile(r"(?i)[a-z]+pass")
_IN_A_FILE = re.compile(r'(?i)(\b(?:JobComp|Storage|AccountingStorage|ProfileInfluxDB)Pass\s*=\s*)(?:"[^"\n]*"|\S+)')
_IN_A_URL = re.compile(r"(://[^\s/:@]+:)[^\s/@]+(?=@)")


def passwords_in(value: Any) -> Iterator[str]:
    """The values of the settings whose names end in Pass, at any depth."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            if isinstance(each, (str, int)) and _NAME_OF_A_PASSWORD.fullmatch(str(key)):
                yield str(each)
            else:
                yield from passwords_in(each)
    elif isinstance(value, list):
        yield from (found for each in value for found in passwords_in(each))


def hidden(value: Any, secrets: Collection[str]) -> Any:
    """The value, with the passwords in each of its texts replaced."""
    if isinstance(value, Mapping):
        return {key: hidden(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [hidden(each, secrets) for each in value]
    if not isinstance(value, str):
        return value
    # A message shows a value as Python writes it, and Slurm's files have a backslash before # and itself.
    forms = {
        form
        for secret in map(str.strip, secrets)
        if len(secret) >= _SHORTEST
        for form in (secret, repr(secret)[1:-1], re.sub(r"[\\#]", r"\\\g<0>", secret))
    }
    for form in sorted(forms, key=len, reverse=True):
        value = value.replace(form, HIDDEN)
    return _IN_A_URL.sub(rf"\1{HIDDEN}", _IN_A_FILE.sub(rf"\1{HIDDEN}", value))

"""Keeps secrets out of the timeline, which outlives them and is pasted into tickets."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from ..._core.hiding import HIDDEN, hidden
from .job_scripts import marked_in

_VALUE = r'"[^"\n]*"|(?:\\.|[^\s\\])+'
# In this order. The first group of each stays.
_IN_ANY_FILE = (
    re.compile(
        rf"(?i)((?:pass|passw(?:or)?d|passphrase|pwd|token|secret|credentials?|(?:api|access)[_-]?key)\s*=\s*)({_VALUE})"
    ),
    re.compile(r"(://)([^\s/]+)(?=@)"),
    re.compile(r"(://[^\s?]*\?)(\S+)"),
)
_COMMENT = re.compile(r"((?<!\\)#)(.+)")
# Each plugin has arguments of its own, so any may be a secret.
_PLUGINS_ARGUMENTS = re.compile(r"(?im)^([ \t]*(?:required|optional)[ \t]+\S+[ \t]+)((?:.*\\\n)*.+)")
_LUA_STRING = re.compile(r""""([^"\n]*)"|'([^'\n]*)'""")
# A shorter one is more likely a word of Slurm's own message.
_SHORTEST_LUA_SECRET = 8


def is_withheld(name: str) -> bool:
    """A program may hold a secret anywhere, so none of its lines is kept."""
    return name.endswith(".lua")


def masked_lines(text: str) -> list[str]:
    """As many lines as the text has."""
    text = _PLUGINS_ARGUMENTS.sub(lambda found: found[1] + HIDDEN + "\n" * found[2].count("\n"), text)
    return [line if marked_in(line) else masked(_COMMENT.sub(rf"\1 {HIDDEN}", line)) for line in text.split("\n")]


def masked(text: str, secrets: Collection[str] = ()) -> str:
    text = hidden(text, secrets)
    for pattern in _IN_ANY_FILE:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def secrets_in(files: Mapping[str, str]) -> Iterator[str]:
    """What a daemon's message might repeat from these files."""
    for name, text in files.items():
        if is_withheld(name):
            strings = (each for found in _LUA_STRING.findall(text) for each in found)
            yield from (each for each in strings if len(each) >= _SHORTEST_LUA_SECRET and " " not in each)
            continue
        for pattern in _IN_ANY_FILE:
            for found in pattern.finditer(text):
                yield from (found[2].strip('"'), re.sub(r"\\(.)", r"\1", found[2].strip('"')))
        for found in _PLUGINS_ARGUMENTS.finditer(text):
            yield from (word.rpartition("=")[2] for word in found[2].split())

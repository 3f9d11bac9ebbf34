"""Settings as an admin writes them in YAML, turned into the text that Slurm reads, with the meaning kept."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..._core import typed
from ..._core.errors import MusterError
from ..._drivers.slurm.conffile import RECORD_LINES, escape, format_line, logical_lines, parse_line

# Lines that name a thing and then describe it.
_RECORD_KEYS = {"nodename", "partitionname", *RECORD_LINES}
# One line with commas. A list under any other key repeats the line.
_COMMA_LIST = re.compile(
    r".*(parameters|params?|flags|types|plugins|tres|enforce|governors|exclude|except|limits|frequency|externalhost)"
    r"|taskplugin|privatedata|licenses|preemptmode|healthchecknodestate|suspendexc.*|requeueexit.*|authinfo"
    r"|logtimeformat|metricsauthusers|gpufreqdef|namespacetype|jobcontainertype|enableextracontrollers"
)
_YES_OR_NO = re.compile(
    r"(constrain|archive(?!dir|script)|disable|ignore|track|exclusive).+|default|hidden|lln|reqresv|rootonly|usepam"
    r"|oversubscribe|shared|powerdownonidle|priorityfavorsmall|allowspecresourcesusage|allownodefacct"
    r"|allresourcesabsolute|cgroupautomount|cgroupjobidpaths|enablecontrollers|signalchildrenprocesses"
    r"|memorylimitenforcement|enforcepartlimits"
)
_FREE_TEXT = ("reason", "comment", "extra")
_MEGABYTES = re.compile(r"realmemory|tmpdisk|memspeclimit|(def|max)memper(cpu|gpu|node)")
_FALSE_IS = {"preemptmode": "OFF", "autodetect": "OFF", "exclusive": "NO"}
_FRACTION = re.compile(r".*(percent|space|factor)")
_DURATION = re.compile(r".*(time|age|life|period|range|timelimit)")
_PLAIN_NUMBER_DESPITE_NAME = {
    *("epilogmsgtime", "gracetime", "groupupdatetime", "keepalivetime", "minjobage", "priorityweightage"),
    *("suspendtime", "waittime"),
}


class Settings:
    """Keys in any letter case, each with its values, or with None where it is to be removed."""

    def __init__(self, items: Mapping[str, Sequence[str] | None] | None = None) -> None:
        self._items = {key.lower(): (key, None if v is None else list(v)) for key, v in (items or {}).items()}

    @classmethod
    def of(cls, **values: object) -> Settings:
        """Our own settings, which need no checking. None leaves one out."""
        return cls({key: [str(value)] for key, value in values.items() if value is not None})

    @classmethod
    def from_yaml(cls, given: Any, where: str, *, one_line: bool = False) -> Settings:
        """An admin's settings, checked.

        `one_line` is for the settings of a node or a partition, where no key can repeat.
        """
        if not isinstance(given, Mapping):
            raise MusterError(f"{where} is {given!r}. Give a mapping of Slurm's settings, such as {{Weight: 10}}.")
        settings = cls()
        for key, value in given.items():
            if not isinstance(key, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.]*", key):
                raise MusterError(f"{where} has the key {key!r}, which is no Slurm setting. Write Key: value.")
            if key in settings:
                raise MusterError(f"{where} gives {key} twice, in different letter case. Keep one.")
            settings._items[key.lower()] = (key, _values(key, value, f"{where}: {key}", one_line))
        return settings

    def __contains__(self, key: str) -> bool:
        """Whether the key is given, also if it is to be removed."""
        return key.lower() in self._items

    def get(self, key: str, default: str = "") -> str:
        values = self._items.get(key.lower(), (key, None))[1]
        return values[-1] if values else default

    def over(self, base: Settings) -> Settings:
        merged = Settings(base.as_dict())
        for lower, (key, values) in self._items.items():
            merged._items[lower] = (base._items.get(lower, (key, None))[0], values)
        return merged

    def without(self, *keys: str) -> Settings:
        dropped = {key.lower() for key in keys}
        return Settings({key: values for lower, (key, values) in self._items.items() if lower not in dropped})

    def including(self, key: str, needed: Iterable[str]) -> Settings:
        """The comma list under `key`, with what we depend on added. An admin's own `name=value` wins."""
        listed = [item for item in self.get(key).split(",") if item]
        names = {item.partition("=")[0].lower() for item in listed}
        listed += [item for item in needed if item.partition("=")[0].lower() not in names]
        return Settings({key: [",".join(listed)]}).over(self) if listed else self

    def pairs(self) -> Iterator[tuple[str, str]]:
        return ((key, value) for key, values in self._items.values() for value in values or ())

    def lines(self) -> Iterator[str]:
        for key, value in self.pairs():
            if key.lower() == "include":
                yield f"Include {escape(value)}"
            else:
                yield f"{key}={value}" if key.lower() in _RECORD_KEYS else format_line([(key, value)])

    def as_dict(self) -> dict[str, list[str] | None]:
        """Plain data that `from_yaml` reads back unchanged."""
        return dict(self._items.values())


def lines_from_yaml(given: Sequence[Any], where: str) -> list[Settings]:
    """The lines of gres.conf or topology.conf. Each entry is a mapping, or the line as Slurm reads it."""
    lines = []
    for number, entry in enumerate(given, 1):
        here = f"{where}, entry {number}"
        entries = [dict(_parsed(line, here)) for line in logical_lines(entry)] if isinstance(entry, str) else [entry]
        lines += [Settings.from_yaml(each, here, one_line=True) for each in entries]
    return lines


def _parsed(line: str, where: str) -> list[tuple[str, str]]:
    try:
        return parse_line(line)
    except MusterError as error:
        raise MusterError(f"{where}: {error}") from None


def _values(key: str, value: Any, where: str, one_line: bool) -> list[str] | None:
    lower = key.lower()
    items = value if isinstance(value, list) else [value]
    if value is None or not items:
        return None
    if lower in _RECORD_KEYS and not one_line:
        return [line for item in items for line in _record_lines(key, item, where)]
    if (one_line and lower not in _FREE_TEXT) or _COMMA_LIST.fullmatch(lower):
        # Slurm would take a space for part of the entry that follows it.
        items = [re.sub(r"\s*[,\n]\s*", ",", item.strip()) if isinstance(item, str) else item for item in items]
    if _MEGABYTES.fullmatch(lower):
        items = [typed.as_amount(item, in_megabytes=True) for item in items]
    texts = [text for item in items for text in _texts(lower, item, where)]
    return [",".join(texts)] if one_line or isinstance(value, Mapping) or _COMMA_LIST.fullmatch(lower) else texts


def _record_lines(key: str, item: Any, where: str) -> Iterator[str]:
    """What follows `Key=` on each line, from that very text or from {name: {settings}}."""
    if not isinstance(item, Mapping):
        if not isinstance(item, str) or not item.isprintable():
            raise MusterError(f"{where} is {item!r}. Give one line of text, or {{name: {{Setting: value}}}}.")
        yield format_line(_parsed("".join(logical_lines(f"{key}={item}")), where)).partition("=")[2]
        return
    for name, given in item.items():
        described = Settings.from_yaml(given or {}, f"{where} {name}", one_line=True)
        yield format_line([(key, _text(key.lower(), name, where)), *described.pairs()]).partition("=")[2]


def _texts(key: str, item: Any, where: str) -> list[str]:
    if not isinstance(item, Mapping):
        return [_text(key, item, where)]
    # {bf_continue: true, bf_window: 1440} is bf_continue,bf_window=1440.
    return [
        _text("", name, where) + ("" if value is True else f"={_text('', value, f'{where} {name}')}")
        for name, value in item.items()
        if value is not False and value is not None
    ]


def _text(key: str, value: Any, where: str) -> str:
    if isinstance(value, bool):
        if _YES_OR_NO.fullmatch(key):
            return "YES" if value else "NO"
        if key in _FALSE_IS and not value:
            return _FALSE_IS[key]
        words = "on, yes and true" if value else "off, no and false"
        raise MusterError(f"{where} is {value}, which is how YAML reads {words}. Put the word in quotes.")
    if isinstance(value, int):
        if value >= 60 and _DURATION.fullmatch(key) and key not in _PLAIN_NUMBER_DESPITE_NAME:
            start = f"{value // 3600}:{value // 60 % 60:02}" if value >= 3600 else f"{value // 60}"
            raise MusterError(
                f"{where} is the number {value}, which is also how YAML reads {start}:{value % 60:02}. "
                f'Put it in quotes: "{start}:{value % 60:02}", or "{value}" for that many minutes.'
            )
        return str(value)
    if isinstance(value, float) and _FRACTION.fullmatch(key):
        return f"{value:f}".rstrip("0").rstrip(".")
    if not isinstance(value, str):
        raise MusterError(f"{where} is {value!r}, a {type(value).__name__} to YAML. Put the value in quotes.")
    text = value.strip()
    if '"' in text or not text.replace("\t", " ").isprintable():
        raise MusterError(
            f"{where} is {value!r}. Slurm cannot read a double quote or a line break in a value: drop it."
        )
    return text

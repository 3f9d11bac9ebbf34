"""The settings of associations, QOS and users, each in one form whether an admin typed it or sacctmgr printed it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping

from ..._core import typed
from ..._core.records import dataclass


def _count(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError("Give a whole number")
    return str(int(text))


def _share(text: str) -> str:
    return "parent" if text.lower() == "parent" else _count(text)


def _factor(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text):
        raise ValueError("Give a number")
    return f"{float(text):f}".rstrip("0").rstrip(".")


def _seconds_in(text: str) -> int:
    match = re.fullmatch(r"(?:([0-9]{1,5})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)
    if not match:
        raise ValueError('Give a time, such as "2-12:00:00"')
    parts = [int(part) for part in match[2].split(":")]
    sizes = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(part * size for part, size in zip(parts, sizes))


def _wall(text: str) -> str:
    days, minutes = divmod(math.ceil(_seconds_in(text) / 60), 1440)
    return f"{days}-{minutes // 60:02}:{minutes % 60:02}:00"


def _seconds(text: str) -> str:
    return str(_seconds_in(text)) if ":" in text else _count(text)


def _words(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(\s*,\s*\w[\w.-]*)*", text, re.ASCII):
        raise ValueError("Give a list of names")
    return ",".join(sorted({word.strip().lower() for word in text.split(",")}))


def _resources(text: str) -> str:
    amounts = {}
    for item in text.split(","):
        name, _equals, given = (part.strip() for part in item.lower().partition("="))
        if typed.is_unlimited(given):
            continue
        # Memory counts in megabytes, and all else in ones.
        amount = typed.as_amount(given, in_megabytes=name == "mem")
        if isinstance(amount, str) or amount < 0 or not re.fullmatch(r"[\w/:.@-]+", name, re.ASCII):
            raise ValueError("Give amounts, such as {cpu: 64, mem: 100G, gres/gpu: 2}")
        amounts[name] = round(amount)
    return ",".join(f"{name}={amount}" for name, amount in sorted(amounts.items()))


def amounts(text: str) -> dict[str, int]:
    """A list of resources as numbers, with memory in megabytes. Empty for what is no such list, such as N/A."""
    try:
        return {name: int(amount) for name, amount in re.findall(r"([^,=]+)=([0-9]+)", _resources(text))}
    except ValueError:
        return {}


def minutes(wall: str) -> int:
    return _seconds_in(wall) // 60


def minutes_or_none(text: str) -> int | None:
    """None for what is no time, such as UNLIMITED."""
    try:
        return minutes(text)
    except ValueError:
        return None


def _text(text: str) -> str:
    # sacctmgr reads through readline, to which any other byte is a key press.
    if not (text.isascii() and text.isprintable()) or set(text) & set("\"'|\\") or len(text) > 200:
        raise ValueError("Give up to 200 ASCII characters, with no quote, backslash or |")
    return text.lower()


def _admin_level(text: str) -> str:
    levels = {"none": "None", "operator": "Operator", "admin": "Administrator", "administrator": "Administrator"}
    if text.lower() not in levels:
        raise ValueError("Give None, Operator or Administrator")
    return levels[text.lower()]


@dataclass(frozen=True)
class Kind:
    read: Callable[[str], str]
    unset: str = ""  # what it reads as where nobody has set it
    clear: str | None = "-1"  # what sacctmgr takes to unset it, if anything

    def assignment(self, key: str, old: str, new: str) -> str:
        if self.read is _resources:
            # sacctmgr changes only the resources that are named.
            kept = {item.partition("=")[0] for item in new.split(",")}
            dropped = [f"{name}=-1" for item in old.split(",") if item and (name := item.partition("=")[0]) not in kept]
            return f"{key}={','.join(filter(None, [new, *dropped]))}"
        if self.read is _text:
            return f'{key}="{new}"'
        return f"{key}={self.clear if new == self.unset and self.clear is not None else new}"


COUNT, WALL, RESOURCES = Kind(_count), Kind(_wall), Kind(_resources)
FLAGS = Kind(_words)
NAMES, TEXT = Kind(_words, clear=""), Kind(_text, clear=None)
_SHARED = {
    **dict.fromkeys(("GrpJobs", "GrpJobsAccrue", "GrpSubmitJobs"), COUNT),
    **dict.fromkeys(("GrpWall", "MaxWall"), WALL),
    **dict.fromkeys(("GrpTRES", "GrpTRESMins", "GrpTRESRunMins"), RESOURCES),
    **dict.fromkeys(("MaxTRESPerJob", "MaxTRESPerNode", "MaxTRESMinsPerJob"), RESOURCES),
}
ASSOCIATION: Mapping[str, Kind] = {
    "Fairshare": Kind(_share, "1", "1"),
    **dict.fromkeys(("Priority", "MaxJobs", "MaxJobsAccrue", "MaxSubmitJobs"), COUNT),
    **_SHARED,
    "QOS": NAMES,
    "DefaultQOS": Kind(_words),
}
QOS: Mapping[str, Kind] = {
    "Priority": Kind(_count, "0", "0"),
    "GraceTime": Kind(_seconds, "0", "0"),
    "UsageFactor": Kind(_factor, "1", "1"),
    "Preempt": NAMES,
    "PreemptMode": Kind(_words, "cluster", "cluster"),
    "Flags": FLAGS,
    **_SHARED,
    "MinTRESPerJob": RESOURCES,
    **{f"Max{what}Per{whom}": COUNT for what in ("Jobs", "JobsAccrue", "SubmitJobs") for whom in ("User", "Account")},
    **dict.fromkeys(("MaxTRESPerUser", "MaxTRESPerAccount"), RESOURCES),
    "Description": TEXT,
}
ACCOUNT: Mapping[str, Kind] = {"Organization": TEXT, "Description": TEXT}
USER: Mapping[str, Kind] = {
    "DefaultAccount": Kind(_words, clear=None),
    "AdminLevel": Kind(_admin_level, "None", "None"),
}
# sacctmgr's other names for them.
SYNONYMS = {
    **{"share": "Fairshare", "shares": "Fairshare", "qoslevel": "QOS", "maxwalldurationperjob": "MaxWall"},
    **{"grpsubmit": "GrpSubmitJobs", "maxsubmit": "MaxSubmitJobs", "maxtresmins": "MaxTRESMinsPerJob"},
    **{"maxtres": "MaxTRESPerJob", "mintres": "MinTRESPerJob"},
    **{key.replace("PerUser", "PU").replace("PerAccount", "PA").lower(): key for key in QOS},
}

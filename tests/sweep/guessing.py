"""Values for a setting that the table does not know, from its name and its manual's text."""

import re

from .values import Entry, Value

# What else a line needs, where the setting does not start it.
_COMPANIONS = {
    "DownNodes": {"DownNodes": "<free>", "State": "UNKNOWN"},
    "NodeSet": {"NodeSet": "guessed", "Nodes": "<free>"},
    "gres.conf": {"Name": "gpu", "Type": "lab", "File": "/dev/sweep/gpu[0-1]"},
}


def guess(setting):
    also = {setting.section: _COMPANIONS[setting.section]} if setting.section in _COMPANIONS else {}
    harmless, hostile = _values(setting.name, setting.text)
    # A guessed timeout is a few seconds, and slurmctld looks at limits every 30.
    watch = 45 if re.search("Time|Limit|Interval|Wait|Age", setting.name) else 0
    return Entry(Value(harmless, also=also), Value(hostile, also=also, watch=watch))


def _values(name, text):
    default = re.search(r"(?i)\bdefault(?: value)?(?: is|:)? +\"?([\w/.-]*\w)", text)
    word = default[1] if default else ""
    if re.search(r"(Program|Prog|Prolog|Epilog)$", name):
        return "/opt/sweep/ok", "/opt/sweep/fail"
    if re.search(r"(?i)yes\|no|\"?yes\"? or \"?no\b", text) or word.lower() in ("yes", "no"):
        return ("yes", "no") if word.lower() == "yes" else ("no", "yes")
    if word.isdecimal():
        return word, "0" if word == "1" else "1"
    if re.search(r"(File|Dir|Location|Path)$", name) or word.startswith("/"):
        return "/opt/sweep/dir/guessed", "/opt/sweep/missing/guessed"
    if plugin := re.search(r"\b([a-z_]+)/[a-z]\w+", text) if re.search(r"(Types?|Plugins?)$", name) else None:
        return word if "/" in word else plugin[0], f"{plugin[1]}/missing"
    if re.search(r"(?i)\b(number|count|seconds|minutes|megabytes|percent)", text):
        return "100", "1"
    return "guessed", "0"

"""The attributes of queues and parallel environments: as the inventory gives them, and what their values mean.

A queue's attribute may have overrides, as in `1:0:0,[@big=2:0:0]`. Each is an attribute of its own here, `h_rt[@big]`,
so that Muster can own one and the site another.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from ..._core.errors import MusterError, did_you_mean
from ..._drivers.gridengine.complexes import ComplexTable, understood
from ..._drivers.gridengine.replies import listed, overrides
from ..._host.names import short

_LIMITS = {"TIME": ("rt", "cpu"), "MEMORY": ("fsize", "data", "stack", "core", "rss", "vmem")}
_ACCESS = dict.fromkeys(("user_lists", "xuser_lists"), "LIST")
QUEUE_KINDS = {
    **{f"{how}_{what}": kind for kind, limited in _LIMITS.items() for what in limited for how in "sh"},
    **dict.fromkeys(("suspend_interval", "min_cpu_interval", "notify"), "TIME"),
    **dict.fromkeys(("seq_no", "nsuspend", "slots"), "COUNT"),
    **dict.fromkeys(("hostlist", "ckpt_list", "pe_list", "owner_list", "projects", "xprojects"), "LIST"),
    **dict.fromkeys(("load_thresholds", "suspend_thresholds", "complex_values"), "VALUES"),
    **dict.fromkeys(("tmpdir", "shell", "prolog", "epilog", "processors", "calendar"), "TEXT"),
    **{f"{what}_method": "TEXT" for what in ("starter", "suspend", "resume", "terminate")},
    **_ACCESS,
    "priority": "NICE",
    "rerun": "BOOL",
    "qtype": "QTYPE",
    "shell_start_mode": "START_MODE",
    "initial_state": "STATE",
    "subordinate_list": "SUBORDINATES",
}
ENVIRONMENT_KINDS = {
    **dict.fromkeys(("start_proc_args", "stop_proc_args", "qsort_args"), "TEXT"),
    **dict.fromkeys(("control_slaves", "job_is_first_task", "accounting_summary"), "BOOL"),
    **_ACCESS,
    "slots": "COUNT",
    "allocation_rule": "RULE",
    "urgency_slots": "URGENCY",
}
_KINDS = {**QUEUE_KINDS, **ENVIRONMENT_KINDS}
_NAME = r"[A-Za-z][\w.-]*"
_RESERVED = ("NONE", "ALL", "TEMPLATE")
_MAYBE_COUNTED = rf"{_NAME}(=\d+)?"
_SLOTWISE = rf"{_NAME}(:\d+(:[sl]r)?)?"
# By kind: what Grid Engine takes, and that in words.
_FORMS = {
    "TIME": (r"(?i:infinity)|\d{1,9}|\d{0,9}:\d{0,9}:\d{0,9}", 'seconds, "HH:MM:SS" or INFINITY'),
    "MEMORY": (r"(?i:infinity)|\d{1,20}(\.\d{1,20})?[kmgtKMGT]?", "a size such as 1.5G, or INFINITY"),
    "COUNT": (r"\d{1,7}", "a whole number of up to 7 digits"),
    "NICE": (r"-?(1?\d|20)", "-20 to 20"),
    "BOOL": (r"(?i:true|false)", "true or false"),
    "LIST": (r"@?[\w.-]+([, ]+@?[\w.-]+)*", "a list of names"),
    "VALUES": (rf"(?i:none)|{_NAME}=[^\s,=]+([, ]+{_NAME}=[^\s,=]+)*", "a mapping of complexes to their values"),
    "QTYPE": (r"(?i:none|(batch|interactive)([, ]+(batch|interactive))?)", "BATCH, INTERACTIVE, both or NONE"),
    "START_MODE": (
        r"NONE|unix_behavior|posix_compliant|script_from_stdin",
        "unix_behavior, posix_compliant or script_from_stdin",
    ),
    # With enabled, a drained host would take jobs again whenever its daemon starts.
    "STATE": (r"default|disabled", "default or disabled, since enabled would lift a drain"),
    "SUBORDINATES": (
        rf"{_MAYBE_COUNTED}([, ]+{_MAYBE_COUNTED})*|slots=\d+\({_SLOTWISE}([, ]+{_SLOTWISE})*\)",
        "queues as in low.q=4, or slots=8(low.q:0:sr)",
    ),
    "RULE": (r"\$(pe_slots|fill_up|round_robin)|[1-9]\d{0,6}", "$pe_slots, $fill_up, $round_robin or a number"),
    "URGENCY": (r"min|max|avg|\d{1,7}", "min, max, avg or a number"),
    "TEXT": (r"[^\\\[\]]+", "one line of ASCII without \\ [ ]"),
}
_OVERRIDE = r"\s*,\s*\[(@?[\w.-]+)=([^\[\]]*)\]"


def declared_queues(given: Mapping[Any, Any], where: str, is_debians: bool) -> dict[str, dict[str, str]]:
    found = {}
    for name, attributes in given.items():
        place = f"{name} in {where}"
        texts = _texts(name, {} if attributes is None else attributes, where, QUEUE_KINDS, is_debians)
        if "slots" in texts:
            raise MusterError(f"{place} has slots, which each host gets as it joins. Set gridengine_slots for those.")
        if not all(re.fullmatch(f"@{_NAME}", each) for each in listed(texts.get("hostlist", ""))):
            raise MusterError(
                f"{place} has the hostlist {texts['hostlist']!r}. Give host groups such as @big, and put the hosts "
                "into them with gridengine_hostgroups."
            )
        found[name] = {key: part for each in texts.items() for key, part in _parts(*each, place).items()}
    return found


def declared_environments(given: Mapping[Any, Any], where: str, is_debians: bool) -> dict[str, dict[str, str] | None]:
    found: dict[str, dict[str, str] | None] = {}
    for name, attributes in given.items():
        texts = _texts(name, {} if attributes is None else attributes, where, ENVIRONMENT_KINDS, is_debians)
        for key, text in texts.items():
            _check_value(key, text, f"{name} in {where}")
        found[name] = None if attributes is None else texts
    return found


def check_known(keys: Collection[str], known: Collection[str], place: str) -> None:
    for key in (attribute_of(each) for each in keys):
        if key not in known or key in ("qname", "pe_name"):
            hint = did_you_mean(key, known) or " See Grid Engine's manual for queue_conf or sge_pe."
            raise MusterError(f"{place} has {key!r}, which is no attribute that can be set.{hint}")


def _texts(name: Any, given: Any, where: str, kinds: Collection[str], is_debians: bool) -> dict[str, str]:
    if not isinstance(name, str) or not re.fullmatch(_NAME, name, re.ASCII) or name.upper() in _RESERVED:
        raise MusterError(
            f"{where} has the name {name!r}. Start with a letter, go on with letters, digits, _ . and -, and avoid "
            f"{', '.join(_RESERVED)}."
        )
    if not isinstance(given, Mapping):
        raise MusterError(f"{name} in {where} is {given!r}. Give a mapping of attributes.")
    words = [key for key in map(str, given) if re.fullmatch(r"\w+", key, re.ASCII)]
    if odd := [key for key in map(str, given) if key not in words]:
        raise MusterError(f"{name} in {where} has {odd[0]!r}. Give an attribute's name, and overrides in its value.")
    check_known(words, kinds if is_debians else words, f"{name} in {where}")
    return {str(key): _text(value) for key, value in given.items() if value is not None}


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_text(each)}" for key, each in value.items()) or "NONE"
    if isinstance(value, list):
        return " ".join(map(_text, value)) or "NONE"
    return str(value).upper() if isinstance(value, bool) else str(value).strip(" ")


def _parts(key: str, text: str, place: str) -> dict[str, str]:
    """The default and the overrides. Without a default, the queue keeps the one that it has."""
    default, bracket, rest = text.partition("[")
    rest = f",{bracket}{rest}" if bracket else ""
    own = re.findall(_OVERRIDE, rest, re.ASCII)
    parts = {override_key(key, where): value.strip(" ") for where, value in own}
    if re.sub(_OVERRIDE, "", rest, flags=re.ASCII) or len(parts) < len(own):
        raise MusterError(f"{place} has the {key} {text!r}. Write overrides as in 10,[@big=20],[n1=30], each once.")
    if default or not bracket:
        parts[key] = default.rstrip(", ") if bracket else default
    for value in parts.values():
        _check_value(key, value, place)
    return parts


def _check_value(key: str, text: str, place: str) -> None:
    pattern, words = _FORMS[_KINDS.get(key, "TEXT")]
    if not (re.fullmatch(r"[ -Z^-~]+", text) and re.fullmatch(pattern, text)):
        raise MusterError(f"{place} has the {key} {text!r}. Give {words}.")


def override_key(attribute: str, place: str) -> str:
    """A host goes by its short name, since the master stores a name as it resolves."""
    return f"{attribute}[{place if place.startswith('@') else short(place)}]"


def attribute_of(key: str) -> str:
    return key.partition("[")[0]


def place_of(key: str) -> str:
    return key.partition("[")[2][:-1]


def flattened(queue: Mapping[str, str]) -> dict[str, str]:
    """A queue with its overrides as attributes, and with only the groups of its hostlist."""
    found = {}
    for key, text in queue.items():
        own = overrides(text)
        found[key] = re.sub(r",?\s*\[.*", "", text) if own else text
        found |= {override_key(key, place): value for place, value in own.items()}
    return {**found, "hostlist": " ".join(name for name in listed(queue["hostlist"]) if name[0] == "@") or "NONE"}


def assembled(flat: Mapping[str, str], earlier: Mapping[str, str], hosts: Collection[str]) -> dict[str, str]:
    """The queue as qconf reads it. It keeps the hosts that `earlier` lists by name, and their full names."""
    known = (*hosts, *(place for text in earlier.values() for place in overrides(text)))
    full = {short(name): name for name in known if not name.startswith("@")}
    found = {key: text for key, text in flat.items() if not place_of(key)}
    for key, text in flat.items():
        if place := place_of(key):
            found[attribute_of(key)] += f",[{full.get(place, place)}={text}]"
    direct = [name for name in listed(earlier.get("hostlist", "")) if name[0] != "@"]
    return {**found, "hostlist": " ".join([*listed(flat["hostlist"]), *direct]) or "NONE"}


def meaning(key: str, text: str, table: ComplexTable) -> object:
    """Equal for two values that Grid Engine takes for the same."""
    kind = _KINDS.get(attribute_of(key), "TEXT")
    if text.upper() in ("NONE", "INFINITY") or kind == "BOOL":
        return text.upper()
    if kind in ("TIME", "MEMORY", "COUNT", "NICE", "URGENCY"):
        return understood(text, kind if kind in _LIMITS else "INT")
    if kind in ("LIST", "QTYPE"):
        return set(listed(text.upper() if kind == "QTYPE" else text))
    if kind == "VALUES":
        return values_of(text, table)
    if kind == "SUBORDINATES":
        # The master fills in each queue's sequence number and action.
        return listed(re.sub(r"(:0)?(:sr)?(?=[,\s)])", "", text))
    return text.split()


def values_of(text: str, table: ComplexTable) -> dict[str, Any]:
    """`name=value,...` by the complexes' full names."""
    found = {}
    for word, value in (each.partition("=")[::2] for each in listed(text)):
        known = table.find(word)
        found[known.name if known else word] = understood(value, known.type) if known else value
    return found


def names_in(key: str, text: str) -> list[str]:
    """The other objects that a value refers to."""
    if _KINDS.get(attribute_of(key)) == "SUBORDINATES":
        text = re.sub(r"^slots=\d+\(|\)$", "", text)
    return [re.split("[=:]", each)[0] for each in listed(text)]

"""What qmgr, pbsnodes and qstat print. Every value is read as text, since PBS guesses types from the looks."""

from __future__ import annotations

import json
import re
from dataclasses import field, replace
from typing import Any

from ..._core.clock import local_time
from ..._core.errors import MusterError
from ..._core.records import dataclass
from .values import as_listed

_RECORD = re.compile(r'^ {8}"([^"\n]+)":\{\n(.*?)^ {8}\},?$', re.MULTILINE | re.DOTALL)
_SCALAR = re.compile(r'^(\s*(?:"[^"\n]*":)?)("(?:.*)"|[^\s"{}\[\],][^,\n]*)(,?)$', re.MULTILINE)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", '"': '"', "\\": "\\", "/": "/"}
_TIME_FORM = "%a %b %d %H:%M:%S %Y"
_LIMIT = re.compile(r"\[\s*([ougp])\s*:\s*([^=\]]+?)\s*=\s*([^\]]+?)\s*\]")
_LIMIT_KINDS = {"o": "overall", "u": "user", "g": "group", "p": "project"}


@dataclass(frozen=True)
class Vnode:
    name: str
    host: str
    states: tuple[str, ...] = ()
    comment: str = ""
    queue: str = ""
    jobs: tuple[str, ...] = ()
    available: dict[str, str] = field(default_factory=dict)
    assigned: dict[str, str] = field(default_factory=dict)
    reservations: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    user: str
    state: str
    queue: str
    comment: str
    is_array: bool
    hosts: tuple[str, ...]
    chunks: tuple[tuple[int, dict[str, str]], ...]
    resources: dict[str, str]
    account: str = ""
    submit_time: int | None = None
    start_time: int | None = None
    select: str = ""
    group: str = ""
    project: str = ""
    most_subjobs: int = 0
    submit_host: str = ""

    @property
    def is_placed(self) -> bool:
        """It runs, is ending, or is suspended."""
        return self.state in ("R", "E", "S", "U")


def json_records(printed: str, section: str) -> tuple[dict[str, Any], list[str]]:
    """The records by name, and the names of those that could not be read. One odd record hides no other."""
    try:
        found = _loads(printed).get(section, {})
        if isinstance(found, dict) and all(isinstance(each, dict) for each in found.values()):
            return found, []
    except (ValueError, AttributeError, RecursionError):
        pass
    blocks = _RECORD.findall(printed)
    if not blocks or not printed.rstrip().endswith("\n}"):
        raise MusterError(f"PBS printed no whole list of {section.lower()}: {printed[:200]!r}")
    records, unreadable = {}, []
    for name, body in blocks:
        try:
            records[name] = _loads("{" + _SCALAR.sub(_repaired, body) + "}")
        except (ValueError, RecursionError):
            unreadable.append(name)
    return records, unreadable


def _loads(text: str) -> Any:
    return json.loads(text, parse_int=str, parse_float=str, parse_constant=str, strict=False)


def _repaired(line: re.Match[str]) -> str:
    """One line as valid JSON.

    PBS prints bare words such as 00 and nan, backslashes that escape nothing, and unescaped quotes.
    """
    key, value, comma = line.groups()
    if value.startswith('"'):
        value = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), value[1:-1])
    return f"{key}{json.dumps(value)}{comma}"


def parse_vnodes(printed: str) -> list[Vnode]:
    records, unreadable = json_records(printed, "nodes")
    if unreadable:
        # Such a node might be taken for absent, or for empty.
        raise MusterError(f"What pbsnodes prints for {', '.join(unreadable)} cannot be read. Clear its comment.")
    return [
        Vnode(
            name=name,
            host=str(record.get("Mom", name)).partition(",")[0],
            states=tuple(str(record.get("state", "")).split(",")),
            comment=str(record.get("comment", "")),
            queue=str(record.get("queue", "")),
            jobs=tuple(dict.fromkeys(re.findall(r"\d+(?:\[\d*\])?\.[\w.-]+", str(record.get("jobs", ""))))),
            available=_texts(record.get("resources_available")),
            assigned=_texts(record.get("resources_assigned")),
            reservations=tuple(re.findall(r"\w[\w.@-]*", str(record.get("resv", "")))),
        )
        for name, record in records.items()
        if "Error" not in record
    ]


def with_listed_resources(vnode: Vnode, listed: dict[str, str]) -> Vnode:
    """The vnode with its resources as qmgr has `listed` them, where pbsnodes has made something else of their text."""
    available = {
        name: text if as_listed(text) == as_listed(exact := listed.get(f"resources_available.{name}", text)) else exact
        for name, text in vnode.available.items()
    }
    return replace(vnode, available=available)


def parse_jobs(printed: str) -> tuple[list[Job], list[str]]:
    records, unreadable = json_records(printed, "Jobs")
    jobs = [
        Job(
            id=name,
            name=str(record.get("Job_Name", "")),
            user=str(record.get("Job_Owner", "")).partition("@")[0],
            state=str(record.get("job_state", "")),
            queue=str(record.get("queue", "")),
            comment=str(record.get("comment", "")),
            is_array="[]" in name,
            hosts=tuple(dict.fromkeys(re.findall(r"([^+/]+)/[^+]*", str(record.get("exec_host", ""))))),
            chunks=parse_chunks(str(record.get("schedselect", ""))),
            resources=_texts(record.get("Resource_List")),
            account=str(record.get("Account_Name", "")),
            submit_time=local_time(str(record.get("qtime", "")), _TIME_FORM),
            start_time=local_time(str(record.get("stime", "")), _TIME_FORM),
            select=str(record.get("schedselect", "")),
            group=str(record.get("egroup", "")),
            project=str(record.get("project", "")),
            most_subjobs=int(most) if (most := str(record.get("max_run_subjobs"))).isdecimal() else 0,
            submit_host=str(record.get("Job_Owner", "")).partition("@")[2],
        )
        for name, record in records.items()
    ]
    return jobs, unreadable


def parse_job_resources(printed: str) -> dict[str, dict[str, str]]:
    """By job, its Resource_List, from `qstat -f -w`."""
    found: dict[str, dict[str, str]] = {}
    resources: dict[str, str] = {}
    for line in printed.split("\n"):
        if line.startswith("Job Id: "):
            resources = found[line.removeprefix("Job Id: ").strip()] = {}
        elif pair := re.fullmatch(r" {4}Resource_List\.(\S+) = (.*)", line):
            resources[pair[1]] = pair[2]
    return found


def parse_chunks(select: str) -> tuple[tuple[int, dict[str, str]], ...]:
    """The chunks of a select statement, each as a count and what one chunk needs."""
    chunks = []
    for chunk in re.findall(r"""(?:"[^"]*"|'[^']*'|[^+])+""", select):
        count = re.match(r"[0-9]{1,9}(?=:|$)", chunk)
        needs = re.findall(r"""([\w-]+)=("[^"]*"|'[^']*'|[^:]*)""", chunk)
        chunks.append((int(count[0]) if count else 1, {key: value.strip("\"'") for key, value in needs}))
    return tuple(chunks)


def parse_listing(printed: str) -> dict[str, dict[str, dict[str, str]]]:
    """qmgr's `list`, as kind to name to attributes. The entries of a repeated key are joined by commas."""
    found: dict[str, dict[str, dict[str, str]]] = {
        kind: {} for kind in ("Server", "Sched", "Queue", "Resource", "Node", "Hook")
    }
    attributes: dict[str, str] = {}
    for line in printed.replace("\n\t", "").split("\n"):
        kind, space, name = line.partition(" ")
        if kind in found and space:
            attributes = found[kind][name] = {}
        elif pair := re.fullmatch(r" {4}(\S+) = (.*)", line):
            attributes[pair[1]] = f"{attributes[pair[1]]},{pair[2]}" if pair[1] in attributes else pair[2]
    return found


def parse_limits(attributes: dict[str, str]) -> list[dict[str, str]]:
    return [
        {
            "limit": key.partition(".")[0],
            "resource": key.partition(".")[2],
            "kind": _LIMIT_KINDS[kind],
            "name": name,
            "value": value,
        }
        for key, text in attributes.items()
        if key.startswith(("max_", "queued_jobs_threshold"))
        for kind, name, value in _LIMIT.findall(text)
    ]


def _texts(found: Any) -> dict[str, str]:
    return {key: str(value) for key, value in found.items()} if isinstance(found, dict) else {}

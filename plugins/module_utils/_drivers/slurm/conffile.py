"""The syntax of Slurm's configuration files."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import field

from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._core.records import dataclass

MAX_INCLUDE_DEPTH = 10
_PAIR = re.compile(r'\s*([A-Za-z0-9_.]+)\s*[-*+/]?=\s*(?:"([^"]*)"(?=\s|$)|(\S*))')
_BEFORE_COMMENT = re.compile(r"(?:[^\\#]|\\.?)*")
INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE)
# Lines that name a thing and then describe it, besides those of nodes and partitions.
RECORD_LINES = ("nodeset", "downnodes", "frontendname", "poweraction")
# Of any other key that is given twice, the last value counts.
_REPEATABLE = ("slurmctldhost", "prolog", "epilog", "prologslurmctld", "epilogslurmctld")
# Two names for one setting of a node or a partition. Where both are given, also by a DEFAULT line, the first counts.
_PREFERRED = (("cpus", "procs"), ("oversubscribe", "shared"))
SYNONYMS = (*_PREFERRED, ("features", "feature"))

Pairs = list[tuple[str, str]]


def escape(text: str) -> str:
    return re.sub(r"[\\#]", r"\\\g<0>", text)


def format_line(pairs: Iterable[tuple[str, str]]) -> str:
    """One line of Key=Value pairs.

    Slurm has no escape for a double quote or a line break, so callers refuse those first.
    """
    return " ".join(
        f"{key}={escape(value)}" if re.fullmatch(r"\S+", value) else f'{key}="{escape(value)}"' for key, value in pairs
    )


def logical_lines(text: str) -> Iterator[str]:
    """The file's lines, with continuations joined, and without comments, escapes and blank lines."""
    pending = ""
    for line in [*text.lstrip("\ufeff").split("\n"), ""]:
        code = _BEFORE_COMMENT.findall(line)[0].rstrip()
        if (len(code) - len(code.rstrip("\\"))) % 2:
            pending += code[:-1]
            continue
        whole, pending = re.sub(r"\\(.)", r"\1", pending + code).strip(), ""
        if whole:
            yield whole


def parse_line(line: str) -> Pairs:
    pairs, at = [], 0
    while at < len(line):
        match = _PAIR.match(line, at)
        if not match:
            raise MusterError(f"Cannot read {line[at:].strip()[:60]!r} in the line {line[:120]!r}. Write Key=Value.")
        pairs.append((match[1], match[2] or match[3] or ""))
        at = match.end()
    return pairs


def gres_entries(gres: str) -> list[tuple[str, str, int]]:
    """Name, type and count of each entry of a Gres= value. A count with a suffix, such as 4G, reads as 0."""
    entries = []
    # scontrol adds the sockets, as in gpu:4(S:0,1).
    for entry in filter(None, re.sub(r"\(.*?\)", "", gres).split(",")):
        name, *rest = (part for part in entry.split(":") if part != "no_consume")
        count = rest.pop() if rest and re.fullmatch(r"\d+[KMGTP]?", rest[-1], re.IGNORECASE) else "1"
        entries.append((name, rest[0] if rest else "", int(count) if count.isdecimal() else 0))
    return entries


def included_name(name: str, slurm_conf: str) -> str:
    """The file that an Include names. Slurm puts the cluster's name, in lower case, in the place of %c."""
    cluster = re.findall(r"^[ \t]*ClusterName\s*=\s*([\w.-]+)", slurm_conf, re.IGNORECASE | re.MULTILINE)
    return name.replace("%c", "".join(cluster[-1:]).lower())


def flattened(text: str, read_included: Callable[[str], str | None], depth: int = 0) -> Iterator[str]:
    """The logical lines, with those of each included file in the place of its Include."""
    for line in logical_lines(text):
        included = INCLUDE.fullmatch(line)
        if not included:
            yield line
        elif depth == MAX_INCLUDE_DEPTH:
            raise MusterError(f"Include {included[1]} is nested over {MAX_INCLUDE_DEPTH} deep. Does it include itself?")
        else:
            yield from flattened(read_included(included[1]) or "", read_included, depth + 1)


def parse(text: str, read_included: Callable[[str], str | None] = lambda name: None) -> Iterator[Pairs]:
    return map(parse_line, flattened(text, read_included))


def _under_one_name(settings: dict[str, str]) -> dict[str, str]:
    for name, other in _PREFERRED:
        if other in settings:
            settings.setdefault(name, settings.pop(other))
    return settings


@dataclass
class SlurmConf:
    """What a slurm.conf means. Keys are in lower case."""

    settings: dict[str, list[str]] = field(default_factory=dict)
    nodes: dict[str, dict[str, str]] = field(default_factory=dict)
    partitions: dict[str, dict[str, str]] = field(default_factory=dict)

    def get(self, key: str, default: str = "") -> str:
        return self.settings.get(key.lower(), [default])[-1]

    def slurmd_port(self, node: str) -> str:
        return self.nodes.get(node, {}).get("port") or self.get("SlurmdPort", "6818")

    @classmethod
    def parse(cls, text: str, read_included: Callable[[str], str | None] = lambda name: None) -> SlurmConf:
        conf = cls()
        defaults: dict[str, dict[str, str]] = {"nodename": {}, "partitionname": {}}
        for pairs in parse(text, read_included):
            kind, name = pairs[0][0].lower(), pairs[0][1]
            rest = {key.lower(): value for key, value in pairs[1:]}
            if kind == "nodename" and "feature" in rest:
                rest["features"] = rest.pop("feature")
            if kind in defaults and name.upper() == "DEFAULT":
                defaults[kind].update(rest)
            elif kind == "nodename":
                conf._add_nodes(name, _under_one_name({**defaults[kind], **rest}))
            elif kind == "partitionname":
                conf.partitions[name] = _under_one_name({**defaults[kind], **rest})
            elif kind in RECORD_LINES:
                described = sorted(rest.items()) if kind == "nodeset" else list(rest.items())
                conf.settings.setdefault(kind, []).append(format_line([(kind, name), *described]))
            else:
                for key, value in pairs:
                    earlier = conf.settings.get(key.lower(), []) if key.lower() in _REPEATABLE else []
                    conf.settings[key.lower()] = [*earlier, value]
        conf._rename_controllers()
        return conf

    def _rename_controllers(self) -> None:
        """Turns ControlMachine and BackupController, which Slurm still reads, into SlurmctldHost."""
        hosts = []
        for name_key, address_key in (("controlmachine", "controladdr"), ("backupcontroller", "backupaddr")):
            (name,), (address,) = (self.settings.pop(key, [""]) for key in (name_key, address_key))
            if name:
                hosts.append(f"{name}({address})" if address else name)
        if hosts:
            self.settings.setdefault("slurmctldhost", hosts)

    @property
    def controllers(self) -> list[tuple[str, str]]:
        """Each one's host name and address."""
        named = (host.rstrip(")").partition("(") for host in self.settings.get("slurmctldhost", []))
        return [(name, address or name) for name, bracket, address in named]

    @property
    def partition_qos(self) -> set[str]:
        lists = (each.get(key, "") for each in self.partitions.values() for key in ("qos", "allowqos", "denyqos"))
        return {name for listed in lists for name in listed.lower().split(",")} - {"", "all"}

    def _add_nodes(self, hostlist: str, shared: dict[str, str]) -> None:
        names = expand(hostlist)
        listed = {
            key: expand(shared[key]) for key in ("nodeaddr", "nodehostname", "bcastaddr", "port") if key in shared
        }
        for at, name in enumerate(names):
            if name in self.nodes:
                raise MusterError(f"Node {name} is defined twice. Drop the NodeName line that repeats it.")
            own: dict[str, str] = {key: values[at] for key, values in listed.items() if len(values) >= len(names)}
            self.nodes[name] = {**shared, **own}

"""The settings that Slurm's manuals describe."""

import gzip
import re
from dataclasses import dataclass
from pathlib import Path

MANUALS = ("slurm.conf", "cgroup.conf", "gres.conf")
_FOLDER = Path("/usr/share/man/man5")
# Lines of slurm.conf that name a thing and then describe it, by their heading less "CONFIGURATION".
_LINES = {
    "NODE": "node",
    "PARTITION": "partition",
    "DOWN NODE": "DownNodes",
    "NODESET": "NodeSet",
    "FRONTEND NODE": "frontend",
    "POWERACTION": "PowerAction",
}


@dataclass(frozen=True)
class Setting:
    section: str
    name: str
    text: str


def installed():
    return {name: gzip.decompress((_FOLDER / f"{name}.5.gz").read_bytes()).decode() for name in MANUALS}


def settings_in(manual, roff):
    """A setting is a tagged paragraph that is not indented. Those that are indented are its values."""
    found = {}
    for part in re.split(r"(?m)^\.SH\b", roff)[1:]:
        heading, *lines = part.split("\n")
        if section := _section(manual, _plain(heading).strip(' "')):
            for paragraph in _paragraphs(lines):
                if tag := re.fullmatch(r"([A-Z][A-Za-z0-9_]*)\s*(=.*)?", "".join(paragraph[:1]).strip()):
                    text = " ".join(" ".join([tag[2] or "", *paragraph[1:]]).split())
                    found.setdefault((section, tag[1]), Setting(section, tag[1], text))
    return list(found.values())


def _paragraphs(lines):
    """The text of each outermost tagged paragraph. An indent that never ends, as 26.05's manual has, is none."""
    opened, indented = [], set()
    for at, line in enumerate(lines):
        if line.startswith(".RS"):
            opened.append(at)
        elif line.startswith(".RE") and opened:
            indented.update(range(opened.pop(), at))
    paragraphs = []
    for at, line in enumerate(lines):
        if line.startswith(".TP") and at not in indented:
            paragraphs.append([])
        elif paragraphs and not line.startswith("."):
            paragraphs[-1].append(_plain(line))
    return paragraphs


def _section(manual, heading):
    if manual != "slurm.conf":
        return None if re.search("EXAMPLE|NOTES|COPYING|SEE ALSO", heading) else manual
    if heading.endswith(" CONFIGURATION"):
        kind = heading.removesuffix(" CONFIGURATION")
        return _LINES.get(kind, kind.title().replace(" ", ""))
    return manual if heading == "PARAMETERS" else None


def _plain(roff):
    return re.sub(r"\\f[A-Z]|\\&", "", roff).replace("\\-", "-")

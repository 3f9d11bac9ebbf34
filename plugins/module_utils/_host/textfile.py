"""Figures for Prometheus from programs that serve none: a file that this host's node exporter reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from .._core.files import write_atomically
from .paths import ids_of

FOLDER = Path("/var/lib/prometheus/node-exporter")
_READER = "prometheus"
# A metric's name after muster_, its labels, and its value.
Figure = tuple[str, Mapping[str, str], float]


def path_of(name: str) -> Path:
    return FOLDER / f"muster-{name}.prom"


def publish(name: str, figures: Iterable[Figure]) -> None:
    """Nothing happens on a host with no node exporter. Only that can read the file, since a label may name a user."""
    if FOLDER.is_dir() and ids_of(_READER):
        write_atomically(path_of(name), as_text(figures).encode(), 0o400, _READER)


def as_text(figures: Iterable[Figure]) -> str:
    lines = []
    for name, labels, value in sorted(figures, key=lambda figure: figure[0]):
        pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in labels.items())
        lines.append(f"muster_{name}{{{pairs}}} {value}\n")
    return "".join(lines)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

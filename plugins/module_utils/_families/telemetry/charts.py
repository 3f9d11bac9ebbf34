"""Charts as inline SVG, with no script."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from html import escape
from itertools import groupby

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 960, 96, 48, 12, 28
_PLOT_WIDTH = _WIDTH - _LEFT - _RIGHT
_PLOT_HEIGHT = 150
_ROW = 22

# A start, an end and a value.
Step = tuple[int, int, float]


class TimeAxis:
    def __init__(self, since: int, until: int, gaps: Sequence[tuple[int, int]]) -> None:
        self._since, self._until, self._gaps = since, until, gaps

    def x(self, moment: float) -> float:
        share = (moment - self._since) / max(self._until - self._since, 1)
        return round(_LEFT + _PLOT_WIDTH * min(max(share, 0), 1), 1)

    def band(self, start: int, end: int, top: float, height: float, kind: str, title: str) -> str:
        width = max(self.x(end) - self.x(start), 2)
        shape = f'class="{kind}" x="{self.x(start)}" y="{top}" width="{width:.1f}" height="{height}"'
        return f"<rect {shape}><title>{escape(title)}</title></rect>"

    def frame(self, height: int) -> str:
        span = self._until - self._since
        form = "%b %d %H:%M" if span > 86400 else "%H:%M" if span > 900 else "%H:%M:%S"
        ticks = (self._since + span * at / 4 for at in range(5))
        labels = (
            _text(self.x(moment), _TOP + height + 18, datetime.fromtimestamp(moment).strftime(form), "middle")
            for moment in ticks
        )
        bands = (self.band(start, end, _TOP, height, "gap", "No samples") for start, end in self._gaps)
        return "".join((*bands, *labels))


def lines(title: str, axis: TimeAxis, series: Mapping[str, Sequence[Step]]) -> str:
    top = _round_up(max((value for steps in series.values() for start, end, value in steps), default=0))
    parts = [axis.frame(_PLOT_HEIGHT)]
    for share in (0, 0.5, 1):
        y = _TOP + _PLOT_HEIGHT * (1 - share)
        parts += [f'<path class="grid" d="M{_LEFT} {y}h{_PLOT_WIDTH}"/>', _text(_LEFT - 8, y + 4, f"{top * share:g}")]
    for number, steps in enumerate(series.values()):
        path = ""
        for (start, end, value), earlier in zip(steps, [None, *steps]):
            y = round(_TOP + _PLOT_HEIGHT * (1 - value / top), 1)
            path += f"{'L' if earlier and earlier[1] == start else 'M'}{axis.x(start)} {y}H{axis.x(end)}"
        parts.append(f'<path class="line s{number}" d="{path}"/>')
    keys = {f"s{number}": name for number, name in enumerate(series)}
    return _figure(title, _PLOT_HEIGHT, parts, keys)


def timeline(title: str, axis: TimeAxis, stretches: Sequence[tuple[str, int, int, str, str]]) -> str:
    """A chart of spans of time, in rows. Each stretch is a row's name, a start, an end, a kind and a description."""
    rows = [(name, list(own)) for name, own in groupby(sorted(stretches), key=lambda stretch: stretch[0])]
    parts = [axis.frame(len(rows) * _ROW)]
    for number, (name, own) in enumerate(rows):
        y = _TOP + number * _ROW
        parts.append(_text(_LEFT - 8, y + 15, name[-13:]))
        parts += [axis.band(start, end, y + 3, _ROW - 6, kind, words) for row, start, end, kind, words in own]
    return _figure(title, len(rows) * _ROW, parts, {kind: kind for kind in sorted({each[3] for each in stretches})})


def bars(title: str, entries: Sequence[tuple[str, float, str]]) -> str:
    """A bar chart. Each entry is a name, a value and the value in words."""
    top = max((value for name, value, words in entries), default=0) or 1
    parts = []
    for number, (name, value, words) in enumerate(entries):
        y, width = _TOP + number * _ROW, max(round((_PLOT_WIDTH - 60) * value / top, 1), 1)
        parts.append(_text(_LEFT - 8, y + 15, name[-13:]))
        parts.append(f'<rect class="s0" x="{_LEFT}" y="{y + 3}" width="{width}" height="{_ROW - 6}"/>')
        parts.append(_text(_LEFT + width + 8, y + 15, words, "start"))
    return _figure(title, len(entries) * _ROW - _BOTTOM // 2, parts, {})


def _figure(title: str, height: int, parts: Sequence[str], keys: Mapping[str, str]) -> str:
    legend = "".join(f'<span class="key {kind}">{escape(name)}</span>' for kind, name in keys.items())
    frame = f'viewBox="0 0 {_WIDTH} {_TOP + height + _BOTTOM}" role="img" aria-label="{escape(title)}"'
    return (
        f"<figure><figcaption><b>{escape(title)}</b>{legend}</figcaption><svg {frame}>{''.join(parts)}</svg></figure>"
    )


def _text(x: float, y: float, words: str, anchor: str = "end") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def _round_up(value: float) -> float:
    """The top of an axis: an even figure, so that the middle line is a whole number too."""
    unit = 10 ** math.floor(math.log10(max(value, 2) / 2))
    return float(max(math.ceil(value / unit / 2), 1) * 2 * unit)

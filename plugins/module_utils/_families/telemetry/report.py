"""One HTML page that needs no other file, and runs no script."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from html import escape

from ..._core.errors import MusterError
from ..insight.usage import ended_jobs, use_rows, waste_rows
from ..insight.view import View
from . import charts, queries
from .queries import Row
from .store import Store

_STEPS = 240
_MOST_ROWS = 25
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2530; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin-top: 2rem; border-bottom: 1px solid #d5dbe1 } figure { margin: 1rem 0 }
.note, dt { color: #55626f } svg { width: 100% } text { font-size: 12px; fill: #55626f }
dl { display: flex; flex-wrap: wrap; gap: 1rem 3rem } dd { margin: 0; font-size: 1.6rem; font-weight: 600 }
table { border-collapse: collapse; width: 100% } .number { text-align: right }
th, td { text-align: left; padding: .25rem .6rem; border-bottom: 1px solid #e6eaee; overflow-wrap: anywhere }
.s0 { --c: #0072b2 } .s1, .down { --c: #d55e00 } .s2 { --c: #8a96a3 } .drained { --c: #e69f00 }
.draining { --c: #f0d264 } .gap { --c: #eceff2 } rect { fill: var(--c) } .grid { stroke: #d5dbe1 }
.line { fill: none; stroke: var(--c); stroke-width: 2 } .key { margin-left: 1.2rem; font-size: 13px }
.key::before { content: ""; display: inline-block; width: .8em; height: .8em; margin-right: .4em; background: var(--c) }
"""


def page(store: Store, since: int, until: int, interval: int, view: View | None = None) -> str:
    """With a `view` of Slurm, it has waste and budgets too."""
    # Two intervals, so that a step with no sample is a real gap.
    step = max((until - since) // _STEPS + 1, 2 * interval)
    totals, gaps = queries.totals(store, since, until, step), queries.gaps(store, since, until, interval)
    waits, trouble = queries.waits(store, since, until), queries.trouble(store, since, until)
    users = queries.usage(store, "user", since, until)
    axis = charts.TimeAxis(since, until, [(gap["start"], gap["end"]) for gap in queries.outages(store, since, until)])

    def chart(title: str, **columns: str) -> str:
        starts = [since + row["step"] * step for row in totals]
        series = {
            name: [(start, start + step, row[column]) for start, row in zip(starts, totals)]
            for name, column in columns.items()
        }
        return charts.lines(title, axis, series)

    cpus = sum(row["cpus"] for row in totals)
    headline = {
        "CPUs allocated": f"{sum(row['allocated_cpus'] for row in totals) / cpus:.0%}" if cpus else "no samples",
        "Jobs": str(sum(row["jobs"] for row in users)),
        "Median wait": _duration(_quantile(sorted(w for each in waits.values() for w in each), 0.5))
        if waits
        else "none",
        "Nodes in trouble": str(len({row["node"] for row in trouble})),
    }
    title = escape(f"Cluster {store.cluster}")
    parts = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f'<meta name="viewport" content="width=device-width"><title>{title}</title><style>{_STYLE}</style></head>',
        f'<body><h1>{title}</h1><p class="note">{_moment(since)} to {_moment(until, zone=True)}</p>',
        f"<dl>{''.join(f'<div><dt>{name}</dt><dd>{value}</dd></div>' for name, value in headline.items())}</dl>",
        "<h2>Utilisation</h2>",
        chart("CPUs", allocated="allocated_cpus", unavailable="unavailable_cpus", total="cpus"),
        chart("GPUs", allocated="allocated_gpus", total="gpus") if any(row["gpus"] for row in totals) else "",
        _table(users, "No job ran."),
        *(
            f'<p class="note">Jobs may be missing from {_moment(gap["start"])} to {_moment(gap["end"])}. '
            f"{escape(gap['reason'])}</p>"
            for gap in queries.missing_jobs(store, since, until, interval)[:_MOST_ROWS]
        ),
        *(_accounts(view, since, until) if view else ()),
        "<h2>Queue waits</h2>",
        chart("Jobs", running="running_jobs", pending="pending_jobs"),
        *_waits(waits),
        "<h2>Node trouble</h2>",
        *_trouble(store, axis, trouble, interval),
        "<h2>Gaps</h2>",
        _table(gaps[::-1], "None."),
        "</body></html>",
    ]
    return "\n".join(filter(None, parts)) + "\n"


def _accounts(view: View, since: int, until: int) -> list[str]:
    try:
        jobs, refilling = ended_jobs(view, since, until), view.refilling()
        budgets = [row for row in use_rows(view, "root", ["root"]) if row["budget_hours"]]
    except MusterError as fault:
        return ["<h2>Waste</h2>", f'<p class="note">Slurm was not read. {escape(str(fault))}</p>']
    parts = ["<h2>Waste</h2>"]
    for owner in ("user", "account"):
        rows = waste_rows(jobs, owner)
        idle = [(row[owner], row["idle_cpu_hours"], f"{row['idle_cpu_hours']:,.1f}") for row in rows[:_MOST_ROWS]]
        parts += [charts.bars(f"Idle CPU hours by {owner}", idle) if rows else "", _table(rows, "No job ended.")]
    shares = [(row, 1 - row["left_hours"] / row["budget_hours"]) for row in budgets[:_MOST_ROWS]]
    used = [(row["user"] or row["account"], share, f"{share:.0%}") for row, share in shares]
    parts += ["<h2>Budgets</h2>", charts.bars("Used", used) if used else "", _table(budgets, "No account has one.")]
    return [*parts, f'<p class="note">{refilling}</p>' if budgets else ""]


def _waits(waits: dict[str, list[int]]) -> list[str]:
    medians = [(name, _quantile(each, 0.5)) for name, each in waits.items()]
    rows: list[Row] = [
        {
            "partition": name,
            "runs": len(each),
            **{key: _duration(_quantile(each, at)) for key, at in (("median", 0.5), ("9 in 10", 0.9), ("longest", 1))},
        }
        for name, each in waits.items()
    ]
    chart = charts.bars("Median wait", [(name, wait, _duration(wait)) for name, wait in medians[:_MOST_ROWS]])
    return [chart if waits else "", _table(rows, "No wait is known.")]


def _trouble(store: Store, axis: charts.TimeAxis, trouble: list[Row], interval: int) -> list[str]:
    if not trouble:
        return ['<p class="note">No node was seen down or drained.</p>']
    latest = trouble[::-1][:_MOST_ROWS]
    shown = {row["node"] for row in latest}
    stretches = [
        (row["node"], row["start"], row["end"] + interval, row["state"], row["reason"])
        for row in trouble
        if row["node"] in shown
    ]
    runs: dict[tuple[str, int], Row] = {
        (run["job"], run["start"]): {key: run[key] for key in ("job", "name", "user", "state", "start", "end", "nodes")}
        for row in latest
        for run in queries.jobs_on_node(store, row["node"], store.last_poll(row["start"]) or row["start"], row["start"])
    }
    return [
        charts.timeline("Nodes", axis, stretches),
        _table(trouble[::-1], ""),
        "<h3>Jobs that were on those nodes</h3>",
        _table(list(runs.values()), "None."),
    ]


def _table(rows: Sequence[Row], when_empty: str) -> str:
    if not rows:
        return f'<p class="note">{when_empty}</p>'
    kinds = {
        key: ' class="number"' if isinstance(value, (int, float)) and key not in ("start", "end") else ""
        for key, value in rows[0].items()
    }
    head = "".join(f"<th{kind}>{key.replace('_', ' ')}</th>" for key, kind in kinds.items())
    body = "".join(
        f"<tr>{''.join(f'<td{kinds[key]}>{_cell(key, value)}</td>' for key, value in row.items())}</tr>"
        for row in rows[:_MOST_ROWS]
    )
    rest = f'<p class="note">And {len(rows) - _MOST_ROWS} more.</p>' if len(rows) > _MOST_ROWS else ""
    return f"<table><tr>{head}</tr>{body}</table>{rest}"


def _cell(key: str, value: object) -> str:
    if key in ("start", "end") and isinstance(value, int):
        return _moment(value)
    return f"{value:,.2f}" if isinstance(value, float) else escape("" if value is None else str(value))


def _moment(seconds: int, zone: bool = False) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M %Z" if zone else "%Y-%m-%d %H:%M")


def _quantile(ordered: Sequence[int], share: float) -> int:
    return ordered[min(int(len(ordered) * share), len(ordered) - 1)]


def _duration(seconds: int) -> str:
    size, unit = next(each for each in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")) if max(seconds, 1) >= each[0])
    return f"{seconds / size:.3g} {unit}"

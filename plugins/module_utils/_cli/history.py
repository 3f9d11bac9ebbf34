"""muster history"""

from __future__ import annotations

import argparse
from datetime import datetime
from typing import Any, TextIO

from .._families.telemetry import queries
from .._families.telemetry.store import Store, opened
from . import arguments
from .output import FORMATS, write_rows

Answer = tuple[tuple[str, ...], list[queries.Row]]


def add_to(commands: Any) -> None:
    questions = commands.add_parser("history", help="ask what ran where and when").add_subparsers(
        required=True, metavar="QUESTION"
    )

    def question(name: str, meaning: str, answer: Any, since: str | None) -> Any:
        parser = questions.add_parser(name, help=meaning, description=meaning)
        parser.set_defaults(run=run, answer=answer, at=None)
        parser.add_argument("--format", choices=FORMATS, default="table")
        arguments.add_collector(parser)
        if since:
            arguments.add_window(parser, since)
        return parser

    node = question("node", "the jobs on a node, at one time or in a window", _node, "24h")
    node.add_argument("node")
    node.add_argument("--at", type=arguments.moment, metavar="TIME", help="one time, in place of the window")
    question("job", "a job's runs, their nodes, and the load there", _job, None).add_argument("job")
    question("usage", "what was allocated", _usage, "30d").add_argument("--by", choices=queries.OWNERS, default="user")
    question("trouble", "when nodes were down or drained, and their jobs then", _trouble, "7d").add_argument(
        "node", nargs="?"
    )
    question("gaps", "when samples or jobs are missing, and why", _gaps, "30d")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    config, lists_jobs = arguments.config_of(given), given.answer in (_node, _usage)
    with opened(config, writing=False) as store:
        fields, rows = given.answer(store, given)
        last = store.last_poll()
        missing = queries.missing_jobs(store, *_window(given), config.interval) if lists_jobs else []
    if missing:
        start, end = (_shown(missing[0][key], "table") for key in ("start", "end"))
        more = f" `muster history gaps` shows {len(missing) - 1} more." if len(missing) > 1 else ""
        err.write(f"muster: warning: jobs may be missing from {start} to {end}. {missing[0]['reason']}{more}\n")
    if not last or last < arguments.moment("now") - max(10 * config.interval, 60):
        seen = f"ends at {_shown(last, 'table')}" if last else "is empty"
        err.write(f"muster: warning: the history {seen}. See journalctl -u {config.service}.\n")
    for row in rows:
        row.update({key: _shown(row[key], given.format) for key in ("start", "end") if row.get(key)})
    write_rows(out, given.format, fields, rows)


def _node(store: Store, given: argparse.Namespace) -> Answer:
    queries.check_node(store, given.node)
    return queries.RUN_FIELDS, queries.jobs_on_node(store, given.node, *_window(given))


def _job(store: Store, given: argparse.Namespace) -> Answer:
    return queries.JOB_FIELDS, queries.nodes_of_job(store, given.job)


def _usage(store: Store, given: argparse.Namespace) -> Answer:
    return (given.by, *queries.USAGE_FIELDS), queries.usage(store, given.by, *arguments.window(given))


def _trouble(store: Store, given: argparse.Namespace) -> Answer:
    if given.node:
        queries.check_node(store, given.node)
    return queries.TROUBLE_FIELDS, queries.trouble(store, *arguments.window(given), given.node)


def _gaps(store: Store, given: argparse.Namespace) -> Answer:
    return queries.GAP_FIELDS, queries.gaps(store, *arguments.window(given), arguments.config_of(given).interval)


def _window(given: argparse.Namespace) -> tuple[int, int]:
    return arguments.window(given) if given.at is None else (given.at, given.at)


def _shown(seconds: int, form: str) -> str:
    local = datetime.fromtimestamp(seconds)
    return local.isoformat(" ") if form == "table" else local.astimezone().isoformat()

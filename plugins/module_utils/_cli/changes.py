"""muster changes"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.codec import encode
from .._core.errors import MusterError, some_of
from .._core.files import SLURM_LOCK, locked, read_text
from .._families.slurm import timeline
from .._families.slurm.record import HOME
from .._families.slurm.timeline import Entry
from .._families.slurm.units import unit_path
from . import arguments
from .output import FORMATS, visible, write_rows

_FIELDS = ("id", "when", "who", "from", "what", "ending")
_FATES = {"ends": "end", "vanishes": "vanish", "waits": "wait for good", "exposed": "be open to preemption"}


def add_to(commands: Any) -> None:
    meaning = "show who changed Slurm's configuration or accounts, when, and how it ended"
    parser = commands.add_parser("changes", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("id", nargs="?", type=int, help="show this change in full, with its diff")
    parser.add_argument("--format", choices=FORMATS, default="table")
    parser.add_argument("--since", type=arguments.moment, default=0, metavar="TIME", help=arguments.TIME_HELP)
    parser.add_argument("--home", type=Path, metavar="FOLDER", help=f"{HOME}/ in Slurm's state folder, or a copy of it")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    home = given.home or _home()
    # Unlike a search for the entries, this fails for one who may not read them.
    next(home.iterdir(), None)
    numbers = timeline.numbers_in(home)
    if given.id is not None and given.id not in numbers:
        raise MusterError(f"There is no change {given.id}. `muster changes` lists those that are kept.")
    entries = dict(_entries(home, numbers if given.id is None else [given.id], err))
    if given.id is not None and not entries:
        raise MusterError(f"Change {given.id} cannot be shown.")
    if numbers and (last := entries.get(numbers[-1])) and not last.ended and not given.home and _is_locked():
        last.ending = "under way"
    if given.id is None:
        entries = {number: entry for number, entry in entries.items() if entry.began >= given.since}
    if given.format == "json":
        whole = [_as_data(number, entry) for number, entry in entries.items()]
        out.write(json.dumps(whole if given.id is None else whole[0], indent=2) + "\n")
    elif given.id is None or given.format == "csv":
        write_rows(out, given.format, _FIELDS, [_row(*each, given.format) for each in entries.items()])
    else:
        out.writelines(f"{line and visible(line)}\n" for line in _in_full(given.id, entries[given.id]))


def _home() -> Path:
    """slurmctld's unit names it on every controller, wherever Slurm is installed."""
    named = re.search(rf"(?m)^ExecStartPre=.* -d (/.*/{HOME})$", read_text(Path(unit_path("slurmctld"))) or "")
    if not named:
        raise MusterError("This host is no Slurm controller of Muster's. Run this on the head.")
    return Path(named[1])


def _entries(home: Path, numbers: list[int], err: TextIO) -> Iterator[tuple[int, Entry]]:
    for number in numbers:
        try:
            if entry := timeline.read(home, number):
                yield number, entry
        except MusterError as fault:
            err.write(f"muster: warning: {fault}\n")


def _is_locked() -> bool:
    try:
        with locked(SLURM_LOCK, Clock(), 0):
            return False
    except MusterError:
        return True


def _time(seconds: int, form: str) -> str:
    local = datetime.fromtimestamp(seconds)
    return local.isoformat(" ") if form == "table" else local.astimezone().isoformat()


def _as_data(number: int, entry: Entry) -> dict[str, Any]:
    times = {"began": _time(entry.began, "json"), "ended": entry.ended and _time(entry.ended, "json")}
    return {"id": number, **encode(entry), **times}


def _source(entry: Entry, letters: int | None = None) -> str:
    origin = entry.origin
    commit = origin.commit[:letters] + ("+edits" if origin.dirty else "")
    return ", ".join(filter(None, [origin.awx_job and f"AWX job {origin.awx_job}", commit]))


def _row(number: int, entry: Entry, form: str) -> dict[str, Any]:
    what = some_of(entry.names, 3) or entry.action.replace("_", " ")
    return dict(
        zip(_FIELDS, (number, _time(entry.began, form), entry.origin.user, _source(entry, 10), what, entry.ending))
    )


def _in_full(number: int, entry: Entry) -> Iterator[str]:
    origin = entry.origin
    facts = {
        "Change": f"{number}, of the {entry.subject}",
        "When": _time(entry.began, "table") + (f", for {entry.ended - entry.began} s" if entry.ended else ""),
        "Who": origin.user + (f" on {origin.host}" if origin.host else ""),
        "From": _source(entry),
        "Action": entry.action.replace("_", " "),
        "Ending": entry.ending,
        "Why": entry.message,
        "Proof": entry.proof,
    }
    for label, text in facts.items():
        yield from (f"{'' if at else label + ':':8}{line}" for at, line in enumerate(text.splitlines()))
    for jobs in entry.jobs:
        fate = ", ".join(filter(None, [_FATES.get(jobs.fate, jobs.fate), jobs.reason]))
        more = f" and {jobs.count - len(jobs.labels[:20])} more" if jobs.count > len(jobs.labels[:20]) else ""
        yield f"Jobs:   {', '.join(jobs.labels[:20])}{more}: would {fate}"
    if entry.diff:
        yield from ("", *entry.diff.removesuffix("\n").split("\n"))

"""The timeline of changes: a file for each, beside the record. `muster changes` shows it."""

from __future__ import annotations

import difflib
import os
import pwd
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.files import make_folder
from ..._core.records import dataclass
from ..._engine.machine import Origin
from . import stranded
from .head import Head
from .job_scripts import marked_in
from .rehearsal.findings import AffectedJob
from .render import FILE_NAMES
from .timeline_secrets import is_withheld, masked, masked_lines, secrets_in

FOLDER = "changes"
MOST_ENTRIES, MOST_BYTES = 1000, 16 << 20
_MOST_DIFF, _MOST_MESSAGE, _MOST_JOBS = 64_000, 4000, 20_000
APPLIED, REFUSED, ROLLED_BACK, FAILED, INTERRUPTED = "applied", "refused", "rolled back", "failed", "interrupted"


class RolledBackError(MusterError):
    """A change was made, failed, and was taken back."""


@dataclass(frozen=True)
class Diff:
    text: str = ""
    names: list[str] = field(default_factory=list)  # of the settings or files
    secrets: list[str] = field(default_factory=list, repr=False)  # to hide in the entry's messages


@dataclass(frozen=True)
class Jobs:
    """Those with one fate, for one reason."""

    fate: str
    reason: str
    labels: list[str]
    count: int  # which is more than the labels where those were too many


@dataclass
class Entry:
    began: int
    origin: Origin
    subject: str  # configuration, accounts or slurmdbd
    action: str = ""
    names: list[str] = field(default_factory=list)
    diff: str = ""
    ended: int | None = None
    # It is written before the change too, so this is what a run that is killed leaves.
    ending: str = INTERRUPTED
    message: str = ""
    proof: str = ""
    jobs: list[Jobs] = field(default_factory=list)


CHANGE_FORMAT = Format(Entry)


def files_diff(before: Mapping[str, str], after: Mapping[str, str]) -> Diff:
    """The lines are compared before they are masked, so that a new password shows as a change."""
    lines: list[str] = []
    names: list[str] = []
    for name in (each for each in {**after, **before} if before.get(each) != after.get(each)):
        old, new = before.get(name, ""), after.get(name, "")
        matcher = difflib.SequenceMatcher(None, old.split("\n"), new.split("\n"))
        blocks = [block[1:] for block in matcher.get_opcodes() if block[0] != "equal"]
        old_lines, new_lines = masked_lines(old), masked_lines(new)
        changed = [
            f"{sign}{line}"
            for old_from, old_to, new_from, new_to in blocks
            for sign, part in (("-", old_lines[old_from:old_to]), ("+", new_lines[new_from:new_to]))
            for line in part
        ]
        if is_withheld(name):
            added = sum(line.startswith("+") for line in changed)
            changed = [f"(lines added: {added}, removed: {len(changed) - added}. They are not kept.)"]
        lines += [f"--- {name}", *changed]
        names += _names_in(line[1:] for line in changed) or [name] if name == "slurm.conf" else [name]
    secrets = {*secrets_in(before), *secrets_in(after)} if lines else set()
    return Diff(_text_of(lines), list(dict.fromkeys(names)), sorted(secrets))


def commands_diff(commands: Sequence[str]) -> Diff:
    return Diff(_text_of([masked(f"sacctmgr {command}") for command in commands]), ["accounts"])


def _names_in(lines: Iterable[str]) -> list[str]:
    return [name for line in lines for name in ([_name_of(line)] if "=" in line else marked_in(line))]


def _name_of(line: str) -> str:
    key, _equals, rest = line.partition("=")
    kind = {"partitionname": "partition", "nodename": "node"}.get(key.lower())
    return (f"{kind} {rest.partition(' ')[0]}" if kind else key)[:100]


def _text_of(lines: Sequence[str]) -> str:
    text = "".join(f"{line}\n" for line in lines)
    if len(text) <= _MOST_DIFF:
        return text
    whole = text[:_MOST_DIFF].count("\n")
    return f"{text[:_MOST_DIFF]}\n(cut here: {len(lines) - whole} more lines)\n"


@contextmanager
def recording(head: Head, subject: str, diff: Diff, action: str, jobs: Iterable[AffectedJob] = ()) -> Iterator[Entry]:
    """Records what happens within. The caller holds the lock. A timeline that cannot be written stops no change."""
    entry = Entry(int(head.clock.now()), _origin(head), subject, action, diff.names[:50], diff.text, jobs=_alike(jobs))
    number, files = max(numbers_in(head.link), default=0) + 1, _files_of(head)
    _save(head.link, number, entry, diff.secrets)
    _forget_oldest(head.link)
    try:
        yield entry
    except RolledBackError as error:
        entry.ending, entry.message = ROLLED_BACK, str(error)
        raise
    except (MusterError, OSError) as error:
        is_untouched = subject == "configuration" and isinstance(error, MusterError) and _files_of(head) == files
        entry.ending, entry.message = REFUSED if is_untouched else FAILED, str(error)
        raise
    else:
        entry.ending = REFUSED if entry.ending == REFUSED else APPLIED
        for group in (each for each in entry.jobs if each.fate == "waits" and entry.ending == APPLIED):
            # A job may have ended meanwhile.
            with suppress(MusterError):
                stranded.mark(head.slurm, group.labels, group.reason, number, entry.began)
    finally:
        if entry.ending != INTERRUPTED:
            entry.ended = int(head.clock.now())
            _save(head.link, number, entry, diff.secrets)
            _forget_oldest(head.link)


def refused(
    head: Head,
    diff: Diff,
    message: str,
    jobs: Iterable[AffectedJob] = (),
    action: str = "",
    subject: str = "configuration",
) -> None:
    with head.locked(), recording(head, subject, diff, action, jobs) as entry:
        entry.ending, entry.message = REFUSED, message


def _alike(jobs: Iterable[AffectedJob]) -> list[Jobs]:
    alike: dict[tuple[str, str], list[str]] = {}
    for job in jobs:
        alike.setdefault((job.fate, job.reason), []).append(job.label)
    groups, room = [], _MOST_JOBS
    for (fate, reason), labels in alike.items():
        groups.append(Jobs(fate, reason, labels[:room], len(labels)))
        room = max(room - len(labels), 0)
    return groups


def conclude_interrupted(head: Head, message: str) -> None:
    """Adds what became of the last change to the configuration, if its run was killed."""
    secrets = list(secrets_in(_files_of(head)))
    with suppress(MusterError):
        for number in reversed(numbers_in(head.link)):
            entry = read(head.link, number)
            if entry and entry.subject == "configuration" and entry.ending != REFUSED:
                if entry.ending == INTERRUPTED:
                    _save(head.link, number, replace(entry, message=message, ended=int(head.clock.now())), secrets)
                return


def numbers_in(home: Path) -> list[int]:
    """The oldest first."""
    return sorted(int(path.stem) for path in (home / FOLDER).glob("*.json") if path.stem.isdecimal())


def read(home: Path, number: int) -> Entry | None:
    return stored.load(_path(home, number), CHANGE_FORMAT, "Delete it.")


def _path(home: Path, number: int) -> Path:
    return home / FOLDER / f"{number:06}.json"


def _files_of(head: Head) -> dict[str, str]:
    return head.files_on_disk(dict.fromkeys(FILE_NAMES, ""))


def _origin(head: Head) -> Origin:
    """A module that is called by itself is told nothing, and knows only who became root."""
    if head.origin:
        return head.origin
    with suppress(KeyError):
        return Origin(os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name)
    return Origin()


def _save(home: Path, number: int, entry: Entry, secrets: Sequence[str]) -> None:
    message, proof = (masked(text, secrets)[:_MOST_MESSAGE] for text in (entry.message, entry.proof))
    # A first build has no home yet when it begins.
    if home.is_dir():
        with suppress(OSError):
            make_folder(home / FOLDER, 0o700)
            stored.save(_path(home, number), CHANGE_FORMAT, replace(entry, message=message, proof=proof))


def _forget_oldest(home: Path) -> None:
    total = 0
    with suppress(OSError):
        for at, number in enumerate(reversed(numbers_in(home))):
            total += _path(home, number).stat().st_size
            if at and (at >= MOST_ENTRIES or total > MOST_BYTES):
                _path(home, number).unlink()

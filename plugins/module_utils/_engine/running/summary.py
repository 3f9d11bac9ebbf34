"""The end of a run: what changed, on which hosts, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..._core.errors import some_of
from ..._core.hostlist import fold
from ..outcome import Change
from .foreseen import plan_lines
from .run import Advice, Changes, Run

_MOST_SETS_OF_HOSTS, _MOST_SUBJECTS = 40, 20


def summary(run: Run, playbook: str, stopped: bool) -> list[str]:
    everyone = run.inventory.group("all")
    changes = {host: made for host in everyone if (made := run.recall_or(Changes(), host).made)}
    if changes:
        lines = ["A run would make these changes:" if run.dry_run else "Changes made:", *change_lines(changes)]
    else:
        lines = ["No change is due." if run.dry_run and not stopped else "Nothing was changed."]
    lines += [*plan_lines(run, stopped), *_unshown_faults(run)]
    steps = list(_next_steps(run, playbook, stopped, bool(changes)))
    return [*lines, "Next:", *(f"  {each}" for each in steps)] if steps else [*lines, "Nothing is left to do."]


def change_lines(by_host: Mapping[str, Sequence[Change]]) -> Iterator[str]:
    """Each change is named once, under all the hosts that had it."""
    hosts_of: dict[Change, list[str]] = {}
    for host, changes in by_host.items():
        for change in dict.fromkeys(changes):
            hosts_of.setdefault(change, []).append(host)
    by_hosts: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for change, hosts in hosts_of.items():
        by_hosts.setdefault(tuple(hosts), {}).setdefault(change.verb, []).append(change.subject)
    listed = sorted(by_hosts.items(), key=lambda each: -len(each[0]))
    for names, subjects in listed[:_MOST_SETS_OF_HOSTS]:
        yield f"  {fold(names)}"
        yield from (f"    {verb} {some_of(each, _MOST_SUBJECTS)}" for verb, each in subjects.items())
    if others := {host for names, subjects in listed[_MOST_SETS_OF_HOSTS:] for host in names}:
        yield f"  {fold(others)} had further changes, which --diff shows."


def failed_hosts(run: Run) -> list[str]:
    alive = set(run.alive)
    return [host for host in run.began if host not in alive]


def _unshown_faults(run: Run) -> list[str]:
    """Those of the hosts that the run's last step would have failed, had it got there."""
    hosts_of: dict[str, list[str]] = {}
    for host in (host for host in run.faults if host in run.in_play):
        hosts_of.setdefault(run.faults[host], []).append(host)
    lines = [f"  {fold(hosts)}: {fault}" for fault, hosts in hosts_of.items()]
    return ["Failed before the run stopped:", *lines[:_MOST_SETS_OF_HOSTS]] if lines else []


def _next_steps(run: Run, playbook: str, stopped: bool, changed: bool) -> Iterator[str]:
    if stopped:
        yield f"The run stopped at the error above. Correct that, and run {playbook}.yml again."
        return
    if failed := failed_hosts(run):
        yield f"{fold(failed)} failed or could not be reached: see above. Correct that, and run {playbook}.yml again."
    if run.dry_run and changed:
        yield "Run it again without --check."
    yield from run.recall_or(Advice()).sentences
    hosts_of: dict[str, list[str]] = {}
    for host in run.alive:
        for sentence in dict.fromkeys(run.recall_or(Advice(), host).sentences):
            hosts_of.setdefault(sentence, []).append(host)
    yield from (sentence.replace("{hosts}", fold(hosts)) for sentence, hosts in hosts_of.items())

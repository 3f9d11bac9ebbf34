"""The controller's part in a maintenance window."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime

from ..._core.errors import MusterError, some_of
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.slurm.replies import Job
from ..._drivers.slurm.windows import Window, Windows
from ..._engine.lifecycle import MARK
from ..._host import textfile
from ..insight import words
from ..slurm.head import Head

_FIRST_WITH_COMMENTS = (23, 2)
_USUAL_DAYS = 30
# What Slurm may record for a job that has none.
_NO_LIMIT = 365 * 86400
# Slurm rounds a start, and a run takes some seconds.
_SAME_SECONDS = 60


@dataclass(frozen=True)
class Wish:
    """What is None stays as it is, in a window that exists."""

    name: str
    start: str | None = None
    seconds: int | None = None
    nodes: list[str] | None = None
    message: str | None = None
    accepts_waiting: bool = False


@dataclass(frozen=True)
class Announced:
    changed: bool
    lines: list[str] = field(default_factory=list)
    refusal: str = ""


def windows_of(head: Head) -> list[Window]:
    return Windows(head.installation).windows()


def notices(head: Head) -> str:
    """For the login nodes, in the controller's time."""
    return "".join(f"{described(each)}\n" for each in windows_of(head))


def described(window: Window) -> str:
    span = f"{words.moment(window.start)} to {words.moment(window.end)}"
    return f"Maintenance ({window.name}) on {fold(window.nodes)} from {span}. {window.message}".rstrip()


def overruns(head: Head) -> Iterator[str]:
    for window in (each for each in windows_of(head) if each.end < head.clock.now()):
        yield (
            f"The window {window.name} was to end at {words.moment(window.end)}, and keeps {fold(window.nodes)} shut. "
            "Run the playbook maintenance with step=close, or announce a longer duration."
        )


def _find(head: Head, name: str) -> Window:
    known = {each.name: each for each in windows_of(head)}
    if name not in known:
        raise MusterError(f"There is no window {name}. There is: {some_of(known) or 'none'}. Name it with -e window=.")
    return known[name]


def announce(head: Head, wish: Wish, dry_run: bool) -> Announced:
    if head.abilities().release < _FIRST_WITH_COMMENTS:
        raise MusterError("A window needs Slurm 23.02 or later. Upgrade, or make a reservation with scontrol.")
    with head.locked():
        slurm, now = Windows(head.installation), head.clock.now()
        earlier = next((each for each in slurm.windows() if each.name == wish.name), None)
        if not earlier and wish.name in (each.name for each in slurm.reservations()):
            raise MusterError(f"{wish.name} is a reservation that is not Muster's. Choose another with -e window=.")
        window = _wished(wish, earlier, [node.name for node in slurm.nodes()], now)
        jobs = slurm.jobs()
        waiting = list(_would_wait(window, jobs, slurm, now))
        lines = [*_would_run(window, jobs, now), *waiting]
        is_wider = not earlier or window.start < earlier.start or not set(window.nodes) <= set(earlier.nodes)
        if waiting and is_wider and not wish.accepts_waiting:
            fix = "To accept that, give -e accept_waiting=true."
            fix += " A DefaultTime and shorter time limits would spare many." if window.start > now + 3600 else ""
            return Announced(False, lines, f"Refused: jobs would wait from now until the window is closed. {fix}")
        if window != earlier and not dry_run:
            slurm.reserve(window, now, earlier)
            _tell_prometheus(head)
        return Announced(window != earlier, [described(window), *lines])


def cancel(head: Head, name: str, dry_run: bool) -> None:
    with head.locked():
        if _find(head, name).start <= head.clock.now():
            raise MusterError(f"The window {name} has begun, so its nodes must be tried first. Use step=close.")
        if not dry_run:
            Windows(head.installation).release(name)
            _tell_prometheus(head)


def find_begun(head: Head, name: str) -> Window:
    if (window := _find(head, name)).start > head.clock.now():
        raise MusterError(f"The window {name} begins at {words.moment(window.start)}. To drop it, use step=cancel.")
    return window


def admit(head: Head, name: str, users: list[str]) -> None:
    Windows(head.installation).admit(name, ["root", *users])


def close(head: Head, name: str, faults: Mapping[str, str]) -> None:
    """The bad nodes are drained first, so that none is ever open. A drain that one has already stays."""
    with head.locked():
        slurm = Windows(head.installation)
        for node in (each for each in slurm.nodes() if each.name in faults and each.takes_jobs):
            slurm.drain([node.name], f"{MARK}failed verify: {faults[node.name]}")
        # Slurm refuses while verify's last job is being cleaned up.
        for _poll in head.clock.polls(60):
            if not slurm.printed("squeue", "--all", "--noheader", f"--reservation={name}").strip():
                break
        slurm.release(name)
        _tell_prometheus(head)


def _tell_prometheus(head: Head) -> None:
    everything = {node.name for node in head.slurm.nodes()}
    figures: list[textfile.Figure] = []
    for window in windows_of(head):
        labels = {"window": window.name, "nodes": "all" if everything <= set(window.nodes) else "some"}
        figures.append(("window_start_timestamp_seconds", labels, window.start))
        figures.append(("window_end_timestamp_seconds", labels, window.end))
    textfile.publish("windows", figures)


def _wished(wish: Wish, earlier: Window | None, all_nodes: Sequence[str], now: float) -> Window:
    if not earlier and not (wish.start and wish.seconds):
        raise MusterError("A new window needs its times, as in -e start=2030-01-31T08:00 -e duration=8h.")
    window = earlier or Window(wish.name, 0, 0, sorted(all_nodes))
    start = _moment(wish.start, now) if wish.start else window.start
    if earlier and (abs(start - earlier.start) < _SAME_SECONDS or max(start, earlier.start) <= now):
        start = earlier.start
    elif start < now - _SAME_SECONDS:
        raise MusterError(f"start is {words.moment(start)}, and the controller's clock has {words.moment(now)}.")
    elif earlier and earlier.start <= now:
        raise MusterError(f"The window {wish.name} has begun. Change its duration, or close it and announce another.")
    nodes = window.nodes if wish.nodes is None or set(wish.nodes) == set(window.nodes) else wish.nodes
    if earlier and earlier.start <= now and (dropped := set(earlier.nodes) - set(nodes)):
        raise MusterError(f"{fold(dropped)} would leave a window that has begun, untried. Use step=close.")
    message = window.message if wish.message is None else wish.message
    return replace(
        window, start=start, end=start + (wish.seconds or window.end - window.start), nodes=nodes, message=message
    )


def _moment(text: str, now: float) -> int:
    try:
        return int(now if text.lower() == "now" else datetime.fromisoformat(text).timestamp())
    except ValueError:
        raise MusterError(f"start is {text!r}. Give now, or a time such as 2030-01-31T08:00.") from None


def _would_run(window: Window, jobs: Sequence[Job], now: float) -> Iterator[str]:
    nodes = set(window.nodes)
    late = [
        f"{job.label} ({job.user})"
        for job in jobs
        if not nodes.isdisjoint(job.nodes)
        and (job.start_time or now) + (job.time_limit_seconds or math.inf) > window.start
    ]
    if late:
        yield f"May still run when it begins, and is not ended: job {some_of(late, 20)}."


def _would_wait(window: Window, jobs: Sequence[Job], slurm: Windows, now: float) -> Iterator[str]:
    """Those that cannot end before it, and have no other nodes."""
    nodes, gap, partitions = set(window.nodes), window.start - now, slurm.partitions()
    shut = {each.name: each.max_time_seconds for each in partitions if each.nodes and nodes >= set(each.nodes)}
    queued = [
        f"{job.label} ({job.user})"
        for job in jobs
        if job.state == "PENDING"
        and (job.time_limit_seconds or math.inf) > gap
        and (shut.keys() >= set(job.partitions) or not nodes.isdisjoint(job.required_nodes))
    ]
    if queued:
        yield f"Would wait until it is closed: job {some_of(queued, 20)}."
    if not slurm.config().get("AccountingStorageType", "").endswith("slurmdbd"):
        return
    listing = ("--allusers", "--allocations", "--noheader", "--parsable2", "--format=Partition,TimelimitRaw,User")
    usual: defaultdict[tuple[str, float], list[str]] = defaultdict(list)
    for line in slurm.printed("sacct", *listing, f"--starttime=now-{_USUAL_DAYS}days").splitlines():
        partition, minutes, user = line.split("|")
        seconds = int(minutes) * 60 if minutes.isdecimal() else shut.get(partition) or math.inf
        if partition in shut and seconds > gap:
            usual[partition, seconds if seconds < _NO_LIMIT else math.inf].append(user)
    for (partition, seconds), users in sorted(usual.items(), key=lambda each: -len(each[1]))[:10]:
        limit = "no time limit" if seconds == math.inf else f"--time={words.time_option(seconds)}"
        counts = f"{words.count(len(users), 'job')} of {words.count(len(set(users)), 'user')} in {_USUAL_DAYS} days"
        yield f"Would wait too: a new job in {partition} with {limit} ({counts})."

"""Why a job finds no nodes. Slurm has the same few words for nodes that are too small, broken, reserved or busy."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..._core.errors import MusterError, some_of
from ..._core.hostlist import expand, fold, fold_by_text
from ..._drivers.slurm import limits
from ..._drivers.slurm.replies import NodeStatus, listed
from ..slurm.hardware import gpus_in
from . import words
from .view import Answer, Queued, View

# Between this answer and the scheduler's next pass.
_MARGIN_MINUTES = 2
_FACTORS = {
    "%A": "they have waited longer",
    "%F": "their owners have used less of their share",
    "%Q": "of their QOS",
    "%P": "of their partition",
    "%B": "of their account",
    "%J": "of their size",
    "%S": "of a factor of this site's",
}
_IN_LINE = ("Priority", "Resources", "None")


def explain_placing(job: Queued, view: View) -> Answer:
    """Slurm's own reason may be minutes old, so the nodes are looked at whichever it is."""
    return explain_impossible(job, view) or explain_closed(job, view) or _explain_turn(job, view)


def explain_impossible(job: Queued, view: View) -> Answer | None:
    nodes, lacks = _in_reach(job, view), []
    for wish, has in _wishes(job):
        lacks += [] if all(map(has, nodes)) else [wish]
        nodes = list(filter(has, nodes))
    # Slurm shows no node under PrivateData=nodes, and a cloud's may not exist yet.
    if not _in_reach(job, view) or _is_enough(job, nodes):
        return None
    have = f"{words.count(len(nodes), 'node')}{' with that' if lacks else ''}"
    return Answer(
        f"It can never start: it asks for {_request(job)}{' with ' if lacks else ''}{' and '.join(lacks)}, and "
        f"{job['Partition']} has {have}{f', with {sum(each.cpus for each in nodes)} CPUs' if nodes else ''}.",
        "Cancel it, and ask for less or for another partition.",
    )


def _request(job: Queued) -> str:
    return f"{words.count(job.number('NumCPUs'), 'CPU')} on {words.count(job.number('NumNodes'), 'node')}"


def _in_reach(job: Queued, view: View) -> list[NodeStatus]:
    excluded, required = job.hosts("ExcNodes"), job.hosts("ReqNodes")
    only = required if len(required) >= job.number("NumNodes") else set()
    return [
        node
        for node in view.nodes
        if set(node.partitions) & set(job.partitions) and node.name not in excluded and (not only or node.name in only)
    ]


def _wishes(job: Queued) -> Iterator[tuple[str, Callable[[NodeStatus], bool]]]:
    """What each of its nodes must have. A wish that is not plain is taken as met."""
    cpus, memory = job.number("MinCpus"), limits.amounts(f"mem={job['MinMemory']}").get("mem", 0)
    yield f"{cpus} CPUs", lambda node: node.cpus >= cpus
    yield f"{words.size(memory)} of memory", lambda node: node.memory_mb >= memory
    if found := re.search(r"gpu(:[^:=,]*[a-z][^:=,]*|)(?:[:=]([0-9]+))?", job["tres-per-node"]):
        kind, gpus = found[1], int(found[2] or 1)
        yield f"{gpus} gpu{kind}", lambda node: gpus_in(node.gres) >= gpus and kind in node.gres
    if re.fullmatch(r"[\w.-]+([&,][\w.-]+)*|[\w.-]+(\|[\w.-]+)+", wanted := job["Feature"]):
        either = [set(re.split("[&,]", each)) for each in wanted.split("|")]
        yield f"the feature {wanted}", lambda node: any(each <= set(node.features) for each in either)


def _is_enough(job: Queued, nodes: Sequence[NodeStatus]) -> bool:
    has_required = job.hosts("ReqNodes") <= {each.name for each in nodes}
    has_cpus = sum(each.cpus for each in nodes) >= job.number("NumCPUs")
    return has_cpus and len(nodes) >= job.number("NumNodes") and (has_required or _may_choose(job))


def _may_choose(job: Queued) -> bool:
    return len(job.hosts("ReqNodes")) > job.number("NumNodes")


def _capable(job: Queued, view: View) -> list[NodeStatus]:
    wishes = [has for wish, has in _wishes(job)]
    return [node for node in _in_reach(job, view) if all(has(node) for has in wishes)]


def explain_closed(job: Queued, view: View) -> Answer | None:
    capable = _capable(job, view)
    working = [node for node in capable if node.takes_jobs and "NOT_RESPONDING" not in node.flags]
    if not capable or _is_enough(job, working):
        return _explain_reserved(job, working, view) if capable else None
    names = {node.name for node in working}
    broken = {node.name: node.reason or node.state.lower() for node in capable if node.name not in names}
    listed_faults = some_of((f"{nodes} ({why})" for nodes, why in fold_by_text(broken).items()), 3)
    cause = f"Only {fold(each.name for each in capable)} could run it, and out of service is {listed_faults}."
    if job["ReqNodes"]:
        return Answer(cause, "If other nodes will do, drop --nodelist.", job.update("ReqNodeList="))
    return Answer(cause, "It starts once an admin has brought enough of them back.")


def _explain_reserved(job: Queued, nodes: Sequence[NodeStatus], view: View) -> Answer | None:
    """The first reservation that leaves it too few nodes before its time limit is up."""
    ends = float("inf") if job.seconds is None else view.now + job.seconds
    theirs = [each for each in view.reservations if each["ReservationName"] not in listed(job["Reservation"])]
    for each in sorted(theirs, key=lambda each: int(each["StartTime"])):
        start, end, held = int(each["StartTime"]), int(each["EndTime"]), set(expand(",".join(listed(each["Nodes"]))))
        if start >= ends or end <= view.now or _holds_only_cores(each, nodes, held):
            continue
        nodes = [node for node in nodes if node.name not in held]
        if _is_enough(job, nodes):
            continue
        kind = "maintenance" if "MAINT" in each.get("Flags", "") else "reservation"
        span = f"{words.moment(start)} to {words.moment(int(each.get('Planned', end)))}"
        name = "" if each["ReservationName"] == kind else f" {each['ReservationName']}"
        what = f"the {kind}{name} ({', '.join(filter(None, [span, each.get('Message')]))})"
        if start <= view.now:
            return Answer(f"The nodes that it needs are in {what}.", "It can start after that.")
        limit = "no time limit" if job.seconds is None else f"a time limit of {words.duration(job.seconds)}"
        cause, minutes = f"With {limit}, it would run into {what}.", int(start - view.now) // 60 - _MARGIN_MINUTES
        if minutes < 1:
            return Answer(cause, "It can start after that.")
        advice = f"It can start after that, or before with --time={words.time_option(minutes * 60)} or less."
        return Answer(cause, advice, job.update(f"TimeLimit={minutes}"))
    return None


def _holds_only_cores(reservation: dict[str, str], nodes: Sequence[NodeStatus], held: set[str]) -> bool:
    whole = sum(node.cpus for node in nodes if node.name in held)
    return limits.amounts(reservation.get("TRES", "")).get("cpu", whole) < whole


def _explain_turn(job: Queued, view: View) -> Answer:
    own, partitions = (job.number("PriorityLong"), -job.number("JobID")), set(job.partitions)
    ahead = [
        each
        for each in view.queue
        if each.state == "PD"
        and each.reason in _IN_LINE
        and (int(each.priority), -int(each.id)) > own
        and not partitions.isdisjoint(each.partition.split(","))
    ]
    start = f" Slurm expects it to start by {words.moment(at)}." if (at := job.number("StartTime")) > view.now else ""
    advice = "A shorter --time or a smaller request lets it use a gap sooner."
    if ahead:
        usual = sorted(ahead, key=lambda each: int(each.priority))[len(ahead) // 2]
        waiting = f"{words.count(len(ahead), 'job')} {'is' if len(ahead) == 1 else 'are'} ahead of it"
        because = _factor(job, usual.id, view) if int(usual.priority) > own[0] else "they came first"
        return Answer(f"{waiting} in {job['Partition']}, mostly because {because}.{start}", advice)
    if job["Reason"] == "Priority":
        return Answer(
            "Other jobs were ahead of it when the scheduler last looked. They have gone since, are in another "
            "partition, or are hidden from you.",
            "Ask again in a minute.",
        )
    if job["Reason"] == "None":
        return Answer("The scheduler has yet to look at it, which takes up to a minute.")
    capable = _capable(job, view)
    used, cpus = sum(each.allocated_cpus for each in capable), sum(each.cpus for each in capable)
    free = max((each.memory_mb - each.allocated_memory_mb for each in capable), default=0)
    busy = f" {fold(each.name for each in capable)} could run it: {used} of {cpus} CPUs are in use"
    busy += f", and at most {words.size(free)} is free on a node."
    return Answer(f"It is next, and waits for {_request(job)} to be free.{busy if capable else ''}{start}", advice)


def _factor(job: Queued, other: str, view: View) -> str:
    """In which part of its priority a usual job ahead leads the most."""
    if view.config.get("PriorityType") != "priority/multifactor":
        return "they came first"
    # sprio 24.11 refuses a list of jobs.
    listing = ("--noheader", f"--format=%N {' '.join(_FACTORS)}")
    with suppress(MusterError, IndexError), ThreadPoolExecutor() as pool:
        shown = pool.map(lambda each: view.slurm.printed("sprio", *listing, f"--jobs={each}"), (job["JobID"], other))
        rows = [text.splitlines()[0].split() for text in shown]
        nice, *leads = (float(theirs) - float(ours) for ours, theirs in zip(*rows))
        return max(zip([-nice, *leads], ["of --nice", *_FACTORS.values()]))[1]
    # sprio has no row for a job that has just started, or whose priority an admin has set.
    return "of their priority"

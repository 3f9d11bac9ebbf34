"""Why a job gets a node, or none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeVar

from ..._core.errors import MusterError, some_of
from ..._drivers.slurm.replies import Job
from .demand import misfit
from .model import FABRIC, Offer, Request, Shape
from .plan import Plan

Key = TypeVar("Key")


def explain(job_id: str, requests: Sequence[Request], plan: Plan) -> Iterator[str]:
    """Why a job of PBS or Grid Engine gets a node, or none.

    PBS's ids may be given without the server, and an array's without its index.
    """
    own = [each for each in requests if job_id in (each.job_id, *(each.job_id.partition(mark)[0] for mark in ".["))]
    ids = {each.job_id for each in own}
    running = [
        pair.entry.node.name
        for pair in plan.pairs
        if pair.entry and job_id in {j.partition(".")[0] for j in pair.jobs} | {*pair.jobs}
    ]
    if not (own or running):
        raise MusterError(f"There is no queued or running job {job_id}. `muster scale jobs` lists the queued ones.")
    if running:
        yield f"Job {job_id} runs on {some_of(running)}."
    for why, tasks in _sums((each.blocked, each.tasks) for each in own if each.blocked):
        yield f"Job {job_id} starts no node for {_tasks(tasks)}: {why}."
    if present := [pair.machine.name for pair in plan.pairs if pair.machine and ids.intersection(pair.machine.job_ids)]:
        yield f"Job {job_id} has room on {some_of(present)}."
    new = Counter(each.dormant.label for each in plan.demand.new if each.dormant and ids.intersection(each.job_ids))
    for label, count in new.items():
        yield f"Job {job_id} gets {count} new of {label}."
    waiting = {each.job_id: each.shape for each in own if not each.blocked}
    for shape, tasks in _sums((shape, plan.demand.unplaced.get(key, 0)) for key, shape in waiting.items()):
        yield f"Job {job_id} gets no node for {_tasks(tasks)}:"
        offers = [offer for offer in plan.offers if shape.group != FABRIC or offer.placement_group]
        reasons = dict.fromkeys(f"  {offer.label}: {_obstacle(shape, offer, plan)}" for offer in offers)
        yield from reasons or ["  no managed node array has a bucket for it"]


def explain_slurm(job_id: str, jobs: Sequence[Job], plan: Plan) -> Iterator[str]:
    """Why a job of Slurm gets a node, or none. Slurm picks the nodes, so its own reason comes first."""
    own = [job for job in jobs if job_id in (str(job.id), job.label, job.label.partition("_")[0])]
    if not own:
        raise MusterError(f"There is no queued or running job {job_id}. `squeue` lists them.")
    for job in own[:10]:
        reason = f" ({job.reason})" if job.reason else ""
        yield f"Job {job.label} is {job.state} in {','.join(job.partitions)}{reason}."
    names = {name for job in own for name in job.nodes}
    for pair in plan.pairs:
        if pair.entry and pair.note and (pair.entry.node.name in names if names else pair.entry.node.reason):
            yield f"  {pair.entry.node.name}: {pair.note}"
    for offer in plan.offers if not names else ():
        full = next((limit for limit in offer.limits if limit.room < limit.cost), None)
        yield f"  {offer.label}: {offer.closed or (f'no room in {full.name}' if full else 'has room for more VMs')}"


def _obstacle(shape: Shape, offer: Offer, plan: Plan) -> str:
    faults = [fault for chunk in shape.chunks if (fault := misfit(chunk, offer.values))]
    if binding := plan.demand.binding.get(shape, {}).get(offer):
        return f"no room in {binding.name}"
    return offer.closed or next(iter(faults), "it suits only a part of the job")


def _sums(pairs: Iterator[tuple[Key, int]]) -> list[tuple[Key, int]]:
    totals: Counter[Key] = Counter()
    for key, count in pairs:
        totals[key] += count
    return [(key, count) for key, count in totals.items() if count]


def _tasks(count: int) -> str:
    return "1 task" if count == 1 else f"{count} tasks"

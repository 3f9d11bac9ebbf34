"""Takes a job through the tasks of the role `run`, each of which names its part here.

A task costs the control node time for each host, even where it is skipped. So the steps that run once share a task, up
to the first step that is due on some host, and only from there on does each step get a task of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from threading import Event, Thread
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from .foreseen import plan_results
from .job import Job
from .run import Run
from .steps import EachHost, InTurns, Once, Step
from .summary import summary

_FIRST_NOTICE_SECONDS, _NOTICE_SECONDS = 15, 60


@dataclass(frozen=True)
class Item:
    """One turn of a loop in the role's tasks."""

    at: int  # the step's place in its list
    title: str
    host: str = ""
    tasks: str = ""  # the role's file that takes it


@dataclass(frozen=True)
class Reply:
    skipped: bool = False
    # The loops of the tasks that follow, by name.
    loops: dict[str, list[Item]] = field(default_factory=dict)
    # For whoever started the run.
    results: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    next_step: int = 0
    # A step is due on some host, so the rest is left to tasks of their own.
    needs_tasks: bool = False
    stopped: bool = False
    # Why, until a task has failed with it. A turn of a loop would show it amid Ansible's own details.
    fault: str = ""


def describe(job: Job) -> Reply:
    job.run.store.put(list(job.run.in_play), "began")
    job.run.note(Progress(stopped=True))
    job.describe()
    job.run.note(Progress())
    job.run.store.put(True, "described")
    plan = _items(job.run, job.plan())
    # The plan's last turn lists the work, so there must be one.
    return Reply(loops={"heads": _items(job.run, job.before_probe()), "plan": plan or [Item(0, "the order")]})


def ask_head(job: Job, at: int) -> Reply:
    return _take_once(job.run, job.before_probe()[at])


def probe(job: Job, host: str) -> Reply:
    if job.run.recall_or(Progress()).stopped or host in job.run.faults:
        return Reply(skipped=True)
    with _saying_what_it_waits_for(job.run, host, "the host's answer"):
        job.probe(host)
    return Reply(skipped=not job.run.outcomes)


def plan(job: Job, at: int) -> Reply:
    steps = job.plan()
    reply = _take_once(job.run, steps[at]) if steps else Reply()
    if at + 1 < len(steps):
        return reply
    work = [] if job.run.recall_or(Progress()).stopped else _work(job)
    return Reply(loops={"shared": [*_items(job.run, work), Item(len(work), "See which hosts need work")]})


def take_shared(job: Job, at: int) -> Reply:
    """Takes that step, unless an earlier one needs a task of its own. The last turn lists those that are left."""
    run, progress = job.run, job.run.recall_or(Progress())
    if progress.stopped:
        return Reply(skipped=True, loops={"left": []})
    work = _work(job)
    while not progress.needs_tasks and progress.next_step <= min(at, len(work) - 1):
        if _needs_own_task(run, work[progress.next_step]):
            progress = replace(progress, needs_tasks=True)
        else:
            progress = replace(progress, next_step=progress.next_step + 1)
    run.note(progress)
    if at == len(work):
        left = [_own_task(place, work[place]) for place in range(progress.next_step, at)]
        return Reply(loops={"left": left})
    step = work[at]
    return _take_once(run, step) if at < progress.next_step and isinstance(step, Once) else Reply(skipped=True)


def take_once(job: Job, at: int) -> Reply:
    step = _work(job)[at]
    if isinstance(step, InTurns):
        step = step.choose
    if not isinstance(step, Once):
        return Reply(skipped=True)
    reply = _take_once(job.run, step)
    if step.reveals and (fault := job.run.recall_or(Progress()).fault):
        # This task hides its result.
        job.run.link.say(fault)
    stop_if_refused(job)
    return reply


def stop_if_refused(job: Job) -> Reply:
    progress = job.run.recall_or(Progress())
    if progress.stopped:
        raise MusterError(progress.fault)
    return Reply(skipped=True)


def take_on_host(job: Job, at: int, host: str) -> Reply:
    run, step = job.run, _work(job)[at]
    if isinstance(step, InTurns):
        step = step.check
    if isinstance(step, Once):
        # If the step fails its own host, a host whose task starts later would choose itself.
        if step.host(run) != host or run.store.has("taken", str(at)):
            return Reply(skipped=True)
        run.store.put(True, "taken", str(at))
        reply = _take_once(run, step)
        stop_if_refused(job)
        return reply
    # A step whose host is chosen at its turn can stop the run, and Ansible then drops only that host.
    stop_if_refused(job)
    if not _is_due_on(run, step, host):
        return Reply(skipped=True)
    with _saying_what_it_waits_for(run, host, step.waits_for):
        step.take(run, host)
    return Reply()


def finish(job: Job) -> Reply:
    progress = job.run.recall_or(Progress())
    is_described = job.run.store.has("described")
    report = job.report() if is_described else None
    job.run.link.conclude(report or summary(job.run, job.asked.job, progress.stopped))
    return Reply(results={**job.results(), **plan_results(job.run)} if is_described else {})


def _work(job: Job) -> list[Step]:
    return [*job.steps(), _FAILING]


def _items(run: Run, steps: Sequence[Step]) -> list[Item]:
    return [
        Item(at, step.title, step.host(run))
        for at, step in enumerate(steps)
        if isinstance(step, Once) and not step.reveals
    ]


def _own_task(at: int, step: Step) -> Item:
    if isinstance(step, InTurns):
        return replace(_own_task(at, step.choose), tasks="turns.yml")
    # Which host a function gives is not known until the step's turn, too late to delegate to it.
    if isinstance(step, EachHost) or not isinstance(step.on, str):
        return Item(at, step.title, tasks="each_host.yml")
    return Item(at, step.title, step.on, "secret.yml" if step.reveals else "once.yml")


def _needs_own_task(run: Run, step: Step) -> bool:
    if isinstance(step, InTurns):
        return bool(step.due(run))
    if isinstance(step, Once):
        return step.reveals and bool(step.due(run))
    return any(_is_due_on(run, step, host) for host in run.in_play)


def _is_due_on(run: Run, step: EachHost, host: str) -> bool:
    """A host that a step has taken out of the run skips all others but the last."""
    return (step is _FAILING or host not in run.faults) and bool(step.due(run, host))


def _fail(run: Run, host: str) -> None:
    raise MusterError(run.faults[host])


_FAILING = EachHost("Fail the hosts that could not go on", _fail, lambda run, host: host in run.faults)


def _take_once(run: Run, step: Once) -> Reply:
    """A fault is only noted. The later steps are then skipped, and `stop_if_refused` raises it."""
    progress = run.recall_or(Progress())
    if progress.stopped or all(host in run.faults for host in run.in_play):
        return Reply(skipped=True)
    # Noted first, so that an error of any kind stops the run.
    run.note(replace(progress, stopped=True))
    try:
        is_due = step.due(run)
        if is_due:
            with _saying_what_it_waits_for(run, step.host(run), step.waits_for):
                step.take(run)
    except MusterError as fault:
        failing = [host for host in step.fails(run) if run.is_alive(host)] if step.fails else []
        if not failing:
            run.note(replace(progress, stopped=True, fault=str(fault)))
            return Reply()
        run.fail(dict.fromkeys(failing, str(fault)))
        is_due = True
    run.note(progress)
    return Reply(skipped=not is_due)


@contextmanager
def _saying_what_it_waits_for(run: Run, host: str, what: str) -> Iterator[None]:
    ended = Event()

    def say() -> None:
        waited, pause = 0, _FIRST_NOTICE_SECONDS
        while what and not ended.wait(pause):
            waited, pause = waited + pause, _NOTICE_SECONDS
            run.link.say(f"{host or 'The control node'}: waiting for {what}, since {waited} s.")

    thread = Thread(target=say, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

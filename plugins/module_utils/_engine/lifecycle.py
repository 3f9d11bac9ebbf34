"""The node lifecycle that every scheduler shares: join, drain, resume and remove."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from enum import Enum
from typing import Any, Protocol

from .._core.clock import Clock
from .._core.errors import MusterError, NotYetError, some_of
from .._core.hostlist import fold
from .._core.records import dataclass

# A reason that starts like this is our drain. Any other is someone else's.
MARK = "muster: "
JOIN_REASON = "muster (joining)"
ROLLING_REASON, UPGRADE_REASON = f"{MARK}rolling, ", f"{MARK}upgrade"
NOT_READY_REASON = f"{MARK}not ready: "
# Whoever set one of these lifts it again, so a drain that is asked for meanwhile replaces it.
_PASSING_REASONS = (ROLLING_REASON, UPGRADE_REASON, NOT_READY_REASON)


class Hold(Enum):
    """Why a node takes no new job."""

    NONE = "none"
    JOIN = "join"
    OURS = "ours"
    FOREIGN = "foreign"


class Step(Enum):
    """The steps of the lifecycle, in the order in which they are applied."""

    RESTORE = "restore_drain"
    HOLD = "hold"
    REPLACE = "replace"
    JOIN = "join"
    UPDATE = "update"
    RELEASE = "release"
    DRAIN = "drain"
    END_JOBS = "end_jobs"
    REMOVE = "remove"


@dataclass(frozen=True)
class Node:
    name: str
    joined: bool = True
    hold: Hold = Hold.NONE
    reason: str = ""
    jobs: tuple[str, ...] = ()
    required_by: tuple[str, ...] = ()  # queued jobs that can run nowhere else
    removed: bool = False
    refusal: str = ""  # why it may not join or be changed as asked, with the fix
    keeps: str = ""  # why it may not be removed, with the fix
    fault: str = ""  # why it cannot take jobs for now, with the fix
    releasable: bool = True
    outdated: bool = False  # its settings differ from those asked for
    stale: bool = False  # the entry is that of an earlier machine with this name
    lapsed: bool = False  # it has our mark, and the scheduler would still give it jobs

    @property
    def state(self) -> str:
        if not self.joined:
            return "absent"
        if self.hold is Hold.NONE or self.lapsed:
            return "online"
        return "draining" if self.jobs else "drained"


@dataclass(frozen=True)
class Wanted:
    state: str
    reason: str | None = None
    force: bool = False
    override_drain: bool = False

    def __post_init__(self) -> None:
        if self.reason is not None and not (self.reason.strip() and self.reason.isprintable()):
            raise MusterError(f"The reason {self.reason!r} is empty or holds a control character. Give one line.")

    @property
    def marked_reason(self) -> str:
        return MARK + (self.reason or ("being removed" if self.state == "absent" else "drained")).strip()


class Scheduler(Protocol):
    @property
    def warnings(self) -> list[str]: ...

    def observe(self, names: Sequence[str]) -> list[Node]:
        """One node per name, also for a name that the scheduler does not know."""

    def apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        """Take the step for as many nodes as it can, and raise MusterError if it failed for any.

        After a NotYetError, the step is tried again: at once for the other nodes, and at each poll for those it names.
        """


def next_step(node: Node, wanted: Wanted) -> Step | None:
    return _step_in(node, wanted) if wanted.state in ("present", "online") else _step_out(node, wanted)


def _step_in(node: Node, wanted: Wanted) -> Step | None:
    if not node.joined:
        return None if node.refusal or (node.removed and wanted.state == "present") else Step.JOIN
    if node.lapsed:
        return Step.RESTORE
    if node.refusal:
        return None
    if node.stale:
        if node.hold is Hold.NONE:
            return Step.HOLD
        return None if node.jobs else Step.REPLACE
    if node.outdated:
        return Step.UPDATE
    liftable = {Hold.JOIN} if node.releasable else set()
    if wanted.state == "online":
        liftable |= {Hold.OURS, Hold.FOREIGN} if wanted.override_drain else {Hold.OURS}
    return Step.RELEASE if node.hold in liftable else None


def _step_out(node: Node, wanted: Wanted) -> Step | None:
    if not node.joined or (node.keeps and wanted.state == "absent"):
        return None
    if node.lapsed:
        return Step.RESTORE
    needs_new_reason = wanted.reason is not None or node.reason.startswith(_PASSING_REASONS)
    reworded = node.hold is Hold.OURS and needs_new_reason and node.reason != wanted.marked_reason
    if node.hold in (Hold.NONE, Hold.JOIN) or reworded:
        return Step.DRAIN
    if wanted.state == "drained":
        return None
    if node.jobs or node.required_by:
        return Step.END_JOBS if wanted.force else None
    return Step.REMOVE


def plan(observed: Sequence[Node], wanted: Wanted) -> list[tuple[str, Step]]:
    """The steps that can be taken without waiting for a job."""
    return [(node.name, step) for node in observed for step in _predict(node, wanted)[0]]


def _predict(node: Node, wanted: Wanted) -> tuple[list[Step], Node]:
    """The steps that the node needs, and the node as it would be after them."""
    steps = []
    while step := next_step(node, wanted):
        steps.append(step)
        node = {
            Step.RESTORE: replace(node, lapsed=False),
            Step.HOLD: replace(node, hold=Hold.JOIN),
            Step.REPLACE: Node(node.name, joined=False),
            Step.JOIN: replace(node, joined=True, removed=False),
            Step.UPDATE: replace(node, outdated=False),
            Step.RELEASE: replace(node, hold=Hold.NONE, reason=""),
            Step.DRAIN: replace(node, hold=Hold.OURS, reason=wanted.marked_reason),
            Step.END_JOBS: replace(node, jobs=(), required_by=()),
            Step.REMOVE: Node(node.name, joined=False, removed=True),
        }[step]
    return steps, node


def _refusal(node: Node, wanted: Wanted) -> str:
    """Why the node cannot reach the wanted state, however long we wait."""
    if not node.joined:
        if wanted.state == "absent" or (node.removed and wanted.state != "online"):
            return ""
        if wanted.state == "drained":
            return f"Cannot drain {node.name}: the scheduler has no such node. Check the name."
    if node.refusal and wanted.state in ("present", "online"):
        return f"Cannot {'change' if node.joined else 'join'} {node.name}: {node.refusal}"
    if wanted.state == "online" and node.hold is Hold.FOREIGN:
        return (
            f"{node.name} stays drained: someone else drained it ({node.reason}). Set override_drain: true to lift it."
        )
    if wanted.state == "absent" and node.keeps:
        return f"Cannot remove {node.name}: {node.keeps}"
    if wanted.state == "absent" and node.required_by and not wanted.force:
        return (
            f"Cannot remove {node.name}: queued job {some_of(node.required_by)} requires it. The node stays drained. "
            "Change or cancel the job, or set force: true to cancel it."
        )
    return ""


def _unfinished(node: Node, wanted: Wanted, waited: float) -> str:
    """What the node still lacks, where a longer wait may help."""
    if not node.joined:
        return ""
    if node.stale:
        return (
            f"Cannot replace the earlier machine named {node.name}: it still has job {some_of(node.jobs)} after "
            f"{waited:g} s. It takes no new one. Raise wait_timeout, or remove it with force: true."
        )
    if wanted.state in ("present", "online"):
        awaited = node.fault and (node.hold in (Hold.NONE, Hold.JOIN) or not node.releasable)
        return f"{node.name} cannot take jobs after {waited:g} s: {node.fault}" if awaited else ""
    if not node.jobs and not (wanted.state == "absent" and node.required_by):
        return ""
    busy = f"job {some_of(node.jobs or node.required_by)} still runs there after {waited:g} s. The node stays drained."
    if wanted.state == "drained":
        return f"{node.name} is not empty: {busy} Raise wait_timeout, or set wait: false."
    fix = "Raise wait_timeout." if wanted.force else "Raise wait_timeout, or set force: true to kill the job."
    return f"Cannot remove {node.name}: {busy} {fix}"


@dataclass
class _Progress:
    nodes: list[Node]
    taken: dict[tuple[str, Step], str] = field(default_factory=dict)  # to the scheduler's complaint, if it made one
    failed: dict[str, str] = field(default_factory=dict)
    put_off: dict[str, str] = field(default_factory=dict)  # until the next poll


def converge(
    scheduler: Scheduler, names: Sequence[str], wanted: Wanted, clock: Clock, *, wait: float | None, dry_run: bool
) -> dict[str, Any]:
    """Bring the nodes to the wanted state, waiting `wait` seconds at most. One bad node does not stop the others."""
    before = scheduler.observe(names)
    progress = _Progress(before)
    if dry_run:
        progress.taken = dict.fromkeys(plan(before, wanted), "")
        progress.nodes = [_predict(node, wanted)[1] for node in before]
    else:
        for attempt, _poll in enumerate(clock.polls(wait or 0, longest_pause=5)):
            if attempt:
                progress.nodes = scheduler.observe(names)
            _take_steps(scheduler, progress, wanted)
            open_nodes = [n for n in progress.nodes if n.name not in progress.failed and not _refusal(n, wanted)]
            if not progress.put_off and not any(_unfinished(node, wanted, 0) for node in open_nodes):
                break
        progress.failed.update(progress.put_off)
    must_finish = (wait is not None and not dry_run) or (wanted.state == "absent" and wait is None)
    for node in progress.nodes:
        if why := _refusal(node, wanted) or ((must_finish or node.stale) and _unfinished(node, wanted, wait or 0)):
            progress.failed.setdefault(node.name, why)
    result = _result(before, progress, wanted)
    return {**result, "warnings": scheduler.warnings + result["warnings"]}


def _take_steps(scheduler: Scheduler, progress: _Progress, wanted: Wanted) -> None:
    """Takes every step that is due.

    Looks again after every step: it may have failed, or a job may have started in between.
    """
    progress.put_off.clear()
    while True:
        due: dict[Step, list[Node]] = {}
        for node in progress.nodes:
            step = next_step(node, wanted)
            if step is None or node.name in progress.failed or node.name in progress.put_off:
                continue
            if (node.name, step) not in progress.taken:
                due.setdefault(step, []).append(node)
            elif step is not Step.END_JOBS or progress.taken[node.name, step]:
                words = progress.taken.pop((node.name, step)) or "the scheduler accepted it, and nothing changed."
                progress.failed[node.name] = _failure(node, step, words)
        if not due:
            return
        step = next(step for step in Step if step in due)
        _take_step(scheduler, progress, wanted, step, due[step])


def _take_step(scheduler: Scheduler, progress: _Progress, wanted: Wanted, step: Step, nodes: list[Node]) -> None:
    names = {node.name for node in nodes}
    complaint, too_early = "", set()
    try:
        scheduler.apply(step, nodes, wanted.marked_reason)
    except NotYetError as error:
        complaint, too_early = str(error), error.nodes & names
    except MusterError as error:
        complaint = str(error)
    progress.nodes = scheduler.observe([node.name for node in progress.nodes])
    for node in (each for each in progress.nodes if each.name in names):
        if not too_early or next_step(node, wanted) is not step:
            progress.taken[node.name, step] = complaint
        elif node.name in too_early:
            progress.put_off[node.name] = _failure(node, step, complaint)


def _failure(node: Node, step: Step, words: str) -> str:
    return f"Step '{step.value}' failed for {node.name}: {words}"


def _result(before: Sequence[Node], progress: _Progress, wanted: Wanted) -> dict[str, Any]:
    left: dict[str, list[str]] = {}
    for node in progress.nodes if wanted.state == "present" else []:
        if node.removed and not node.joined:
            left.setdefault("was removed, and stays out until state: online names it", []).append(node.name)
        elif node.hold in (Hold.OURS, Hold.FOREIGN) and node.name not in progress.failed:
            left.setdefault(f"stays drained ({node.reason})", []).append(node.name)
    return {
        "changed": bool(progress.taken),
        "nodes": {n.name: {"state": n.state, "reason": n.reason, "jobs": list(n.jobs)} for n in progress.nodes},
        "changed_nodes": sorted({name for name, step in progress.taken}),
        "failed_nodes": progress.failed,
        "warnings": [f"{fold(names)} {why}." for why, names in left.items()],
        "diff": {"before": _listing(before), "after": _listing(progress.nodes)},
    }


def _listing(nodes: Sequence[Node]) -> Mapping[str, str]:
    return {node.name: f"{node.state} ({node.reason})" if node.reason else node.state for node in nodes}

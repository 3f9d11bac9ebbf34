"""The lock on a head that lets one change to its cluster run at a time. It is never held during a wait."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..._core.clock import Clock
from ..._core.errors import MusterError, NotYetError
from ..._core.files import locked, make_folder
from ..._core.hostlist import fold
from ..lifecycle import Node, Step

# A PBS server takes minutes over a large batch of nodes.
_LOCK_SECONDS = 900
_TAKE_OUT = (Step.REMOVE, Step.REPLACE)


@contextmanager
def cluster_lock(lock: Path, dry_run: bool = False) -> Iterator[None]:
    if dry_run:
        yield
        return
    make_folder(lock.parent, 0o755)
    with locked(lock, Clock(), _LOCK_SECONDS):
        yield


def apply_under_lock(
    lock: Path,
    step: Step,
    planned: Sequence[Node],
    observe: Callable[[], Sequence[Node]],
    take: Callable[[Sequence[Node]], None],
) -> None:
    """Takes one step for the planned nodes.

    Another run may have changed them since the plan, so a step that opens a node or ends something looks again first.
    """
    with cluster_lock(lock):
        if step not in (Step.RELEASE, Step.END_JOBS, *_TAKE_OUT):
            take(planned)
            return
        now = {node.name: node for node in observe()}
        changed = [node.name for node in planned if _has_changed(step, node, now[node.name])]
        kept = {node.name: why for node in planned if step in _TAKE_OUT and (why := now[node.name].keeps)}
        if due := [node for node in planned if node.name not in changed and node.name not in kept]:
            take(due)
    if kept:
        raise MusterError(" ".join(f"Cannot remove {name}: {why}" for name, why in kept.items()))
    if changed:
        raise NotYetError(f"{fold(changed)} was changed by someone else meanwhile. Run again.", changed)


def _has_changed(step: Step, planned: Node, now: Node) -> bool:
    if (planned.joined, planned.hold, planned.reason) != (now.joined, now.hold, now.reason):
        return True
    return step in _TAKE_OUT and bool(now.jobs or (step is Step.REMOVE and now.required_by))

"""What the cycle needs of a scheduler whose nodes come and go: PBS and Grid Engine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from typing import Any, Protocol

from ..._core.records import dataclass
from ..._drivers.cyclecloud.replies import Bucket, NodeArray
from ..._drivers.cyclecloud.replies import Node as Vm
from ..._engine.lifecycle import Node, Scheduler
from .buckets import Buckets
from .budget import Budget
from .model import Limit, Machine, Offer, Request

Admitted = tuple[Request, Sequence[Limit]]


@dataclass(frozen=True)
class Entry:
    """A node as the scheduler has it."""

    node: Node
    node_id: str
    machine: Machine


@dataclass
class Queue:
    entries: list[Entry]
    requests: list[Request]
    removed_ids: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    # Set while a job waits beside a free node, by a scheduler that does not notice that itself.
    wake: Callable[[], None] | None = None


class Batch(Protocol):
    name: str

    def read(self) -> Queue:
        """The scheduler's nodes and queue.

        Raises unless it has all of them. The next three methods use what it read.
        """

    def offers(self, buckets: Buckets, array: NodeArray, bucket: Bucket) -> Iterator[Offer]: ...

    def completed(self, offer: Offer, vm: Vm | None) -> Offer:
        """The offer, with the values that jobs will find on such a node."""

    def join_settings(self, offer: Offer) -> dict[str, Any]: ...

    def nodes(self, settings_of: Callable[[str], dict[str, Any]], state: str) -> Scheduler: ...

    def other_autoscalers(self) -> list[str]:
        """Another autoscaler's hooks inside the scheduler."""


def within_limits(queued: Iterable[Admitted], running: Iterable[Sequence[Limit]]) -> list[Request]:
    """The queued requests, with those over a limit marked as blocked.

    An array is split into the tasks that may start and the rest.
    """
    budget, requests = Budget(), []
    for limits in running:
        budget.charge(limits)
    for request, limits in queued:
        granted, binding = budget.grant(limits, request.tasks) if limits and not request.blocked else (0, None)
        if binding:
            if granted:
                requests.append(request._replace(tasks=granted))
            request = request._replace(tasks=request.tasks - granted, blocked=f"it is over {binding.name}")
        requests.append(request)
    return requests

"""Asks a shadow whether it would take a request, and could ever run it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from ...._core.records import dataclass
from ...._core.runner import Reply
from ...._host.paths import ids_of
from ..shadow.daemons import Shadow

_AT_ONCE = 2
_PREFIX = re.compile(r"(?:(?:sbatch|srun|error|fatal|allocation failure|Batch job submission failed): )*")
# Slurm's words for a request that the nodes or the partition cannot hold, whoever makes it.
_DOES_NOT_FIT = re.compile(
    r"(node|partition) configuration (is )?not available|Node count specification|More processors requested"
    r"|Memory specification|CPU count per node|Invalid (feature|generic resource|license|node name)"
    r"|not in this partition|Requested time limit|partition not available|PartitionDown",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Request:
    user: str
    options: tuple[str, ...] = ()  # sbatch's
    program: str = "sbatch"  # or srun

    @property
    def has_gres(self) -> bool:
        return any(each.startswith(("--gres", "--gpus")) for each in self.options)

    @property
    def has_several_partitions(self) -> bool:
        return any(each.startswith("--partition=") and "," in each for each in self.options)


def ask(copy: Shadow, requests: Iterable[Request], stopped: Collection[str] = ()) -> dict[Request, str]:
    """Slurm's words against each request. They are empty for one that could run, and for a user who is gone.

    `stopped` are the partitions that take jobs and start none.
    """
    answers = dict.fromkeys(requests, "")
    replies = _replies(copy, [each for each in answers if ids_of(each.user)], _as_a_test)
    # Slurm cannot tell when the GRES of a node that has never registered will be free. Whether it fits, it can.
    unsure = [each for each, reply in replies.items() if "node configuration" in reply.stderr and each.has_gres]
    replies |= _replies(copy, unsure, _for_tomorrow)
    for request, reply in replies.items():
        place = re.search(r" to start at .* in partition (\S+)", reply.stderr)
        is_stopped = place and place[1] in stopped and not request.has_several_partitions
        answers[request] = "PartitionDown" if is_stopped else words_of(reply)
    return answers


def _as_a_test(request: Request) -> list[str]:
    return [request.program, "--test-only", *request.options, "--wrap=true" if request.program == "sbatch" else "true"]


def _for_tomorrow(request: Request) -> list[str]:
    return ["sbatch", "--begin=now+1day", *request.options, "--wrap=true"]


def _replies(copy: Shadow, requests: list[Request], command: Callable[[Request], list[str]]) -> dict[Request, Reply]:
    batches = [requests[first::_AT_ONCE] for first in range(min(_AT_ONCE, len(requests)))]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        replies = pool.map(lambda batch: copy.run_each([(each.user, command(each)) for each in batch]), batches)
        return dict(zip(chain(*batches), chain(*replies)))


def words_of(reply: Reply) -> str:
    if not reply.status:
        return ""
    lines = (_PREFIX.sub("", line.strip(), count=1).rstrip(".") for line in reply.stderr.splitlines())
    return "; ".join(dict.fromkeys(filter(None, lines))) or reply.words


def bars_a_queued_job(words: str) -> bool:
    """Whether Slurm's scheduler would hold the same against a job that is in the queue already."""
    return does_not_fit(words) or "group not permitted" in words


def does_not_fit(words: str) -> bool:
    """Unlike a rejection for who asks, or by the site's script."""
    return bool(_DOES_NOT_FIT.search(words))

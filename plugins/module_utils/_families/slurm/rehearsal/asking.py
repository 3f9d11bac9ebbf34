"""Asks a shadow whether it would take a request, and could ever run it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ...._core.runner import Reply
from ...._host.paths import ids_of
from ..shadow.daemons import Shadow

_AT_ONCE = 4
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


def ask(copy: Shadow, requests: Iterable[Request], stopped: Collection[str] = ()) -> dict[Request, str]:
    """Slurm's words against each request. They are empty for one that could run, and for a user who is gone.

    `stopped` are the partitions that take jobs and start none.
    """

    def answer(request: Request) -> str:
        if not ids_of(request.user):
            return ""
        command = "--wrap=true" if request.program == "sbatch" else "true"
        reply = copy.run(request.program, "--test-only", *request.options, command, user=request.user)
        if "node configuration" in reply.stderr and any(
            each.startswith(("--gres", "--gpus")) for each in request.options
        ):
            # Slurm cannot tell when the GRES of a node that has never registered will be free. Whether it fits, it can.
            reply = copy.run("sbatch", "--begin=now+1day", *request.options, command, user=request.user)
        place = re.search(r" to start at .* in partition (\S+)", reply.stderr)
        has_choice = any(each.startswith("--partition=") and "," in each for each in request.options)
        return "PartitionDown" if place and place[1] in stopped and not has_choice else words_of(reply)

    distinct = list(dict.fromkeys(requests))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return dict(zip(distinct, pool.map(answer, distinct)))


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

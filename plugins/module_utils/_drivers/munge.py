"""munge's credentials, by which a user proves who they are to another host of the cluster."""

from __future__ import annotations

import re

from .._core.errors import MusterError
from .._core.runner import Runner

_DECODED = re.compile(r"STATUS: +Success \(0\)\nUID: +[^\n]*\(([0-9]+)\)\n\n(.*)", re.DOTALL)


def credential(runner: Runner, payload: str, *options: str) -> str:
    """The payload says what it is for. Slurm's own credentials cross the network in the clear."""
    reply = runner.run(["munge", *options], stdin=payload)
    if not reply.stdout.startswith("MUNGE:"):
        raise MusterError(f"munge gave no credential: {reply.words}. Tell your admin.")
    return reply.stdout.strip()


def opened(runner: Runner, text: str) -> tuple[int, str]:
    """The uid and the payload. The exit status is not used, since another thread may have reaped the process."""
    reply = runner.run(["unmunge", "--keys=STATUS,UID"], stdin=text)
    decoded = _DECODED.fullmatch(reply.stdout)
    if not decoded:
        raise MusterError(f"munge refuses the credential: {' '.join(f'{reply.stderr} {reply.stdout}'.split()[:12])}")
    return int(decoded[1]), decoded[2]

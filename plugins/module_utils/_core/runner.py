"""Runs commands with a time limit and no shell, and journals those that change something."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from .errors import MusterError, NoAnswerError
from .records import dataclass

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SECONDS_TO_DIE = 2


@dataclass(frozen=True)
class Reply:
    status: int
    stdout: str = ""
    stderr: str = ""

    @property
    def words(self) -> str:
        """What the command said, on one line."""
        return " ".join((self.stderr.strip() or self.stdout).split()) or f"exit status {self.status}"


class Runner:
    """Runs commands. Secrets go in `stdin` or `environment`, which are neither journalled nor shown by ps."""

    def __init__(self, journal: Callable[[str], object]) -> None:
        self.journal = journal

    def run(
        self,
        command: Sequence[str],
        *,
        changing: bool = False,
        stdin: str = "",
        environment: Mapping[str, str] | None = None,
        timeout: float = 60,
    ) -> Reply:
        # Nothing else is inherited: a SQUEUE_USERS in root's profile would hide other people's jobs.
        base = {"PATH": f"{os.environ.get('PATH', SYSTEM_PATH)}:{SYSTEM_PATH}", "LC_ALL": "C"}
        # With TZ, a command prints times in the zone in which they are read here.
        base.update({name: os.environ[name] for name in ("HOME", "LD_LIBRARY_PATH", "TZ") if name in os.environ})
        status: object = "no answer"
        try:
            reply = _run(command, stdin, {**base, **(environment or {})}, timeout)
            status = reply.status
        except subprocess.TimeoutExpired:
            raise NoAnswerError(f"`{shlex.join(command)[:200]}` gave no answer within {timeout:g} s.") from None
        except OSError as error:
            raise MusterError(f"Cannot run {command[0]}: {error.strerror}.") from error
        finally:
            if changing:
                self.journal(f"ran {shlex.join(command)}: exit status {status}")
        return reply

    def output(self, command: Sequence[str], *, changing: bool = False, timeout: float = 60) -> str:
        reply = self.run(command, changing=changing, timeout=timeout)
        if reply.status:
            raise MusterError(f"`{shlex.join(command)[:200]}` failed: {reply.words}")
        return reply.stdout


def _run(command: Sequence[str], stdin: str, environment: Mapping[str, str], timeout: float) -> Reply:
    """Unlike subprocess.run, it gives up on a process that no signal ends, as one that is stuck in a driver."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, encoding="utf-8", errors="replace"
    )
    try:
        stdout, stderr = process.communicate(stdin, timeout)
    except BaseException:
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_DIE)
        for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
            with suppress(OSError):
                stream.close()
        raise
    return Reply(process.returncode, stdout, stderr)

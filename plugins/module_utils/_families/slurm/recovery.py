"""Finishes or undoes a change whose run was killed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..._core.errors import MusterError
from ..._drivers.slurm.trial_job import TrialJobs
from ..._engine.lifecycle import JOIN_REASON
from . import partitions, timeline
from .activation import Activation
from .changes import Action, as_running
from .harm import Queue, check_harmless
from .head import Head, check_has_queue
from .judging import known_hazards
from .timeline import RolledBackError
from .unfinished import FILE, Switch, Unfinished

_UNPROVEN = "A run was killed before it had proven its change to the configuration."
_UNDONE = "The last good configuration was put back."


@contextmanager
def watched(activation: Activation) -> Iterator[None]:
    """Has a child undo the change at once if this process dies, since no job starts until somebody does.

    The child shares the lock, so the next run waits for it.
    """
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.close(writing)
            _detach()
            if not os.read(reading, 1):
                _settle(activation, at_once=True)
        finally:
            os._exit(0)
    os.close(reading)
    try:
        yield
    except (MusterError, OSError):
        _dismiss(child, writing, is_over=True)
        raise
    except BaseException:
        _dismiss(child, writing, is_over=False)
        raise
    _dismiss(child, writing, is_over=True)


def _detach() -> None:
    """From the signals that end a login, and from its output, for whose end sshd would wait."""
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)


def _dismiss(child: int, pipe: int, is_over: bool) -> None:
    with suppress(BrokenPipeError):
        os.write(pipe, b"x" if is_over else b"")
    os.close(pipe)
    os.waitpid(child, 0)


def settle(head: Head, left: Unfinished, timeout: float, dry_run: bool) -> list[str]:
    """For what the child could not do, as after a power cut. Gives the findings."""
    if not dry_run:
        _settle(Activation(head, head.abilities().release, timeout), at_once=False)
    return [_UNPROVEN, *([] if dry_run else left.findings)]


def _settle(activation: Activation, at_once: bool) -> None:
    head = activation.head
    left = Unfinished.read(head.link)
    is_kept = False
    if left.switch:
        is_kept, words = _end(activation, left.switch, left.closed, at_once)
        timeline.conclude_interrupted(head, words)
    if not (head.systemd.unit("slurmctld").active and head.slurm.primary_answers()):
        return
    slurm = TrialJobs(head.installation)
    slurm.close_partition()
    # A node that was redefined stays held until it joins.
    if left.held and not is_kept:
        with suppress(MusterError):
            slurm.resume(node.name for node in slurm.nodes() if node.name in left.held and node.reason == JOIN_REASON)
    Unfinished.amend(head.link, held=[])
    partitions.reopen(slurm, head.link)
    if left.switch and is_kept:
        before, after = (head.configuration(files).conf for files in (left.switch.before, left.switch.after))
        partitions.follow_declared_states(slurm, before, after)


def _end(activation: Activation, switch: Switch, closed: dict[str, str], at_once: bool) -> tuple[bool, str]:
    """Gives whether the change stays, and what became of it.

    One that has been live for a while may have jobs that need it, so it stays if it passes the proof.
    """
    head = activation.head
    if not head.systemd.unit("slurmctld").active:
        check_has_queue(Path(switch.home).parent)
    if at_once or not _is_live(activation, switch, closed):
        fault = activation.undo(switch, closed)
        return False, f"{_UNDONE} It fails too: {fault}" if fault else _UNDONE
    TrialJobs(head.installation).close_partition()
    try:
        activation.prove(switch, closed, before_going_back=lambda: _check_can_go_back(head, switch))
    except RolledBackError as fault:
        return False, str(fault)
    return True, f"The next run found it live, and kept it. {activation.proof}"


def _is_live(activation: Activation, switch: Switch, closed: dict[str, str]) -> bool:
    head = activation.head
    if head.files_on_disk({**switch.before, **switch.after}) != switch.after:
        return False
    if not head.systemd.unit("slurmctld").active and head.link.readlink() != Path(switch.home):
        # The state has moved, and the new folder may hold jobs.
        with suppress(MusterError):
            activation.load(head.configuration(switch.after).conf, Action.RESTART_CONTROLLER, closed)
    if head.systemd.await_ready("slurmctld", head.slurm.primary_answers, activation.timeout):
        return False
    # Only slurm.conf has a checksum.
    return switch.before["slurm.conf"] != switch.after["slurm.conf"] and head.slurm.runs_this_file()


def _check_can_go_back(head: Head, switch: Switch) -> None:
    live, good = as_running(head.slurm, head.configuration(switch.after)), head.configuration(switch.before)
    try:
        check_harmless(known_hazards(live, good), Queue(head.slurm))
    except MusterError as refusal:
        raise MusterError(
            f"{_UNPROVEN} It is live and fails the proof, and cannot be undone. {refusal} "
            f"To keep it as it is, delete {head.link / FILE} and check the partitions' states."
        ) from None

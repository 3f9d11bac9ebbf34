"""Why a job ended as it did."""

from __future__ import annotations

import pwd
import signal
from contextlib import suppress

from ..._drivers.slurm.spent import Spent
from . import words
from .efficiency import next_time, ran_out_of_memory, use_of
from .view import Answer

_AGAIN = "That is no fault of the job's. Submit it again."
_BY_STATE = {
    "COMPLETED": Answer("It ended with no error."),
    "BOOT_FAIL": Answer("One of its nodes did not boot.", _AGAIN),
    "PREEMPTED": Answer("It had to make room for a job of a higher QOS or partition.", _AGAIN),
    "DEADLINE": Answer("It could not end before its --deadline.", "Submit it with a later one."),
}
_EXIT_CODES = {126: ", as for a program that may not be run", 127: ", as for a command that is not found"}


def explain_ending(job: Spent) -> Answer:
    state, after = job.state.partition(" ")[0], f"after {words.duration(job.seconds)}"
    options = {option.partition("=")[0]: option for option in next_time([job])}
    if ran_out_of_memory(job):
        asked = f" It had {words.size(memory)}." if (memory := use_of(job).memory_mb) else ""
        return Answer(f"It ran out of memory {after}.{asked}", f"Submit it with {options.get('--mem', 'more --mem')}.")
    if state == "TIMEOUT":
        return Answer(f"It reached its time limit {after}.", f"Submit it with {options['--time']}.")
    if state == "NODE_FAIL":
        return Answer(f"A node failed under it {after}. It ran on {job.nodes}.", _AGAIN)
    if state == "CANCELLED":
        return Answer(f"It was cancelled{_by_whom(job.state)}, {after if job.given else 'before it started'}.")
    if state != "FAILED":
        return _BY_STATE.get(state, Answer(f"Slurm gives the state: {job.state}."))
    # A shell reports its child's signal as 128 and the number.
    if name := _signal_name(job.signal or job.exit_code - 128):
        return Answer(f"It was ended by the signal {name} {after}.", "Read the end of its output.")
    if job.signal:
        cause = f"It could not be launched on {job.nodes} (Slurm's code {job.signal})."
        return Answer(cause, "Check that its folder exists there, and that its output file can be written.")
    cause = f"It exited with the status {job.exit_code} {after}{_EXIT_CODES.get(job.exit_code, '')}."
    return Answer(cause, "Read the end of its output.")


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return f"{signal.Signals(number).name} ({signal.strsignal(number)})"
    return ""


def _by_whom(state: str) -> str:
    uid = state.rpartition(" ")[2]
    with suppress(KeyError, ValueError):
        return f" by {pwd.getpwuid(int(uid)).pw_name}"
    return f" by the user {uid}" if uid.isdecimal() else ""

"""Raises Slurm's timeouts, so that jobs wait for a daemon that a playbook has stopped, and puts them back."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial

from ...._core.errors import MusterError, some_of
from ...._core.files import read_text, write_atomically
from ...._core.hostlist import fold
from ...._drivers.slurm.steps import waiting_sruns
from ...._engine.outcome import Change, Outcome
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, Once, Step
from .. import timeouts
from ..family import FAMILY
from ..head import Head
from ..render import HEADER
from ..transaction import raise_timeouts
from . import launching
from .common import built_cluster
from .playbook import ClusterJob

# An srun that is told to wait asks again after SlurmctldTimeout, kept within these bounds, and up to 9 s more.
_LEAST_WAIT, _MOST_WAIT, _MARGIN = 60, 300, 30
_PING_SECONDS = 60


class WaitingJobs:
    def __init__(self, job: ClusterJob) -> None:
        self.job = job

    def check(self, keys: Sequence[str]) -> None:
        """For the plan."""
        self.job.on_primary().call(check, keys, self.job.nodes_of(self.job.hosts))

    def steps(self, keys: Sequence[str], undo: Callable[[Run], None] = lambda run: None) -> list[Step]:
        """Afterwards just these are raised. slurmctld's own stay as they are while it is stopped.

        `undo` is called before a refusal.
        """
        title = f"Run with {' and '.join(keys)} raised" if keys else "Put Slurm's timeouts back"
        primary, waits_for = self.job.cluster.primary, "slurmctld to take the configuration"
        steps: list[Step] = [self.copies_step(keys)]
        steps.append(Once(title, partial(self._set, keys), primary, waits_for=waits_for))
        if timeouts.MESSAGE in keys:
            title, waits_for = "See that every srun would wait for slurmctld", "earlier sruns to get their steps"
            steps.append(Once(title, partial(self._await_sruns, undo), primary, waits_for=waits_for))
        return steps

    def put_back_steps(self) -> list[Step]:
        return self.steps([])

    def copies_step(self, keys: Sequence[str]) -> EachHost:
        """For the hosts that do not get slurm.conf from slurmctld."""
        return EachHost("Set the timeouts in the copies of slurm.conf", partial(self._set_copy, keys), self._has_copy)

    def _has_copy(self, run: Run, host: str) -> bool:
        if not run.has(FAMILY, host) or host == self.job.cluster.primary:
            return False
        member = self.job.member(host)
        return not (member.configless and member.has("compute") and not member.has("backup", "rest"))

    def _set(self, keys: Sequence[str], run: Run) -> None:
        run.record(self.job.cluster.primary, self.job.on_primary().call(set_timeouts, keys))

    def _await_sruns(self, undo: Callable[[Run], None], run: Run) -> None:
        if jobs := self.job.on_primary().call(await_earlier_sruns):
            undo(run)
            self._set([], run)
            raise MusterError(
                f"Refused: job {some_of(jobs)} has an srun that waits for its step, and would fail while slurmctld "
                f"is stopped. No daemon has stopped. Run {self.job.asked.job} again when its steps have started."
            )

    def _set_copy(self, keys: Sequence[str], run: Run, host: str) -> None:
        run.record(host, self.job.on(host).call(set_in_copy, keys))


def check(head: Head, keys: Sequence[str], nodes: Sequence[str]) -> None:
    """Changes nothing. `nodes` are those that this run reaches."""
    record = built_cluster(head)[1]
    timeouts.with_raised(record.files, keys, lambda files: head.configuration(files).conf)
    if record.configless or timeouts.MESSAGE not in keys or not head.systemd.unit("slurmctld").active:
        return
    reached = set(nodes)
    outside = [job for job in head.slurm.jobs() if not reached.issuperset(job.nodes)]
    if jobs := launching.jobs_with_steps_to_come(head.slurm, outside):
        missed = {name for job in jobs for name in job.nodes} - reached
        raise MusterError(
            f"Refused: job {some_of(job.label for job in jobs)} may call srun while slurmctld is stopped, and this run "
            f"does not reach {fold(missed)} to have it wait. Nothing is changed. Include that node."
        )


def set_timeouts(head: Head, keys: Sequence[str]) -> Outcome:
    """On the primary controller."""
    with head.locked():
        files = built_cluster(head)[1].files
        wanted = timeouts.with_raised(files, keys, lambda each: head.configuration(each).conf)
        if wanted == files or not head.systemd.unit("slurmctld").active:
            return Outcome()
        if timeouts.SLURMD in timeouts.raised_in(files) - timeouts.raised_in(wanted):
            _await_pings(head)
        edit = raise_timeouts(head, keys).edit
    changes = _changes(timeouts.raised_in(files), timeouts.raised_in(edit.record.files))
    return Outcome(changes, warnings=list(edit.warnings))


def _await_pings(head: Head) -> None:
    """A node that was just resumed counts as silent until it is pinged. If one stays so, the change is refused."""
    for _poll in head.clock.polls(_PING_SECONDS):
        if all(node.responding for node in head.slurm.nodes() if node.allocated_cpus):
            return


def await_earlier_sruns(head: Head) -> list[str]:
    """An srun keeps the MessageTimeout that it began with. Gives the jobs of those that go on waiting for a step."""
    if not head.systemd.unit("slurmctld").active:
        return []
    waiting = waiting_sruns(head.slurm)
    if waiting:
        asks_after = min(max(int(head.slurm.config()["SlurmctldTimeout"].split()[0]), _LEAST_WAIT), _MOST_WAIT)
        for _poll in head.clock.polls(asks_after + _MARGIN, longest_pause=2):
            # Between two tries an srun has no record for a moment, so it must be missed twice.
            waiting &= waiting_sruns(head.slurm) | waiting_sruns(head.slurm)
            if not waiting:
                break
    return sorted({srun.job for srun in waiting})


def set_in_copy(head: Head, keys: Sequence[str]) -> Outcome:
    path = head.installation.conf_dir / "slurm.conf"
    files = {path.name: read_text(path) or ""}
    if not files[path.name].startswith(HEADER):
        return Outcome()
    wanted = timeouts.with_raised(files, keys, lambda each: head.configuration(each).conf)
    if wanted != files:
        before = path.stat()
        write_atomically(path, wanted[path.name].encode(), 0o644)
        # The reconfigure that follows has slurmd read it. A newer time would have site.yml restart slurmd too.
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return Outcome(_changes(timeouts.raised_in(files), timeouts.raised_in(wanted)))


def _changes(before: set[str], after: set[str]) -> list[Change]:
    raised = [Change("raise", key) for key in sorted(after - before)]
    return [*raised, *(Change("put back", key) for key in sorted(before - after))]

"""The steps with which an upgrade keeps a way back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Optional

from ...._core.errors import MusterError, some_of
from ...._core.records import dataclass
from ...._drivers.slurm.installation import release_of
from ...._engine.running.caller import UnreachableError
from ...._engine.running.run import Run
from ...._engine.running.steps import EachHost, Once, Step, on_one_host
from ..package_moves import Move
from . import way_back
from .playbook import ClusterJob, given
from .way_back import WayBack

MoveOf = Callable[[Run, str], Optional[Move]]
_MOST_DAYS = 3650
_WITHOUT = "To upgrade with no way back, set way_back_days: 0."


@dataclass(frozen=True)
class Wanted:
    way: WayBack | None = None  # its backup is not known yet, if it is a new one
    drops_unused: bool = False


@dataclass(frozen=True)
class NotKept:
    fault: str


class Keeping:
    def __init__(self, job: ClusterJob) -> None:
        self.job, self.run = job, job.run

    def plan(self, to: str, begins: bool) -> None:
        """`begins` is for a run in which the heads get other packages, and none has them yet."""
        run, variables = self.run, given(self.run)
        days = variables["way_back_days"]
        if not 0 <= days <= _MOST_DAYS:
            raise MusterError(f"{variables.where('way_back_days')} is {days}. Give 0 to {_MOST_DAYS} days.")
        found = self.job.on_primary().call(way_back.find)
        # One that an earlier try opened before it gave up leads nowhere yet.
        way = found.way if found.is_open and (found.has_moved or not begins) else None
        if way and release_of(way.to) != release_of(to):
            raise MusterError(
                f"Refused: the way back from Slurm {way.to} to {way.version} is open until {way.deadline}, and another "
                "upgrade would close it. Nothing is changed. Run the playbook accept_upgrade first."
            )
        if begins and not way and days:
            way = WayBack("", found.version, to, run.clock.now() + days * 86400)
        run.note(Wanted(way if days else None, drops_unused=begins and not way and found.way is not None))
        if way:
            returns = "would return" if run.dry_run else "returns"
            run.advise(
                f"The playbook go_back {returns} to Slurm {way.version} until {way.deadline}, "
                "or until you run the playbook accept_upgrade."
            )
        elif begins:
            run.warn("There will be no way back from this upgrade, since way_back_days is 0.")

    def steps(self, move_of: MoveOf, backup_name: Callable[[Run], str]) -> list[Step]:
        """For after the backup, and before anything stops. `move_of` gives None for a host whose packages stay."""
        wanted = self.run.recall(Wanted)
        if wanted.drops_unused:
            return [EachHost("Delete what an earlier try kept for the way back", self._free, move_of)]
        if not wanted.way:
            return []
        keep = partial(self._keep, wanted.way, move_of, backup_name)
        return [
            EachHost("Keep the old packages for the way back", keep, move_of, "the package manager"),
            Once("Go on only with a way back", self._confirm),
        ]

    def around_stop(self, stopping: Sequence[Step]) -> list[Step]:
        """`stopping` are the steps that stop every slurmctld of the old release."""
        if not stopping or not self.run.recall(Wanted).way:
            return list(stopping)
        title, primary = "Keep slurmctld's last state for the way back", self.job.cluster.primary
        return [*stopping, on_one_host(title, self._keep_last_state, primary, waits_for="the archive")]

    def _free(self, run: Run, host: str) -> None:
        run.record(host, self.job.on(host).call(way_back.free))

    def _keep(self, way: WayBack, move_of: MoveOf, backup_name: Callable[[Run], str], run: Run, host: str) -> None:
        job, move = self.job, move_of(run, host)
        if not move:
            return
        parts = [
            part for part, on in (("state", job.cluster.primary), ("database", job.cluster.database)) if on == host
        ]
        way, folder = replace(way, backup=way.backup or backup_name(run)), job.backup_folder(host) if parts else ""
        try:
            run.record(host, job.on(host).call(way_back.keep, way, move, folder, parts))
        except UnreachableError:
            raise
        except MusterError as fault:
            run.note(NotKept(str(fault)), host)
            run.warn()

    def _confirm(self, run: Run) -> None:
        faults = [f"{host}: {note.fault}" for host in self.job.hosts if (note := run.find(NotKept, host))]
        if faults:
            raise MusterError(
                f"Refused: there would be no way back. {some_of(faults, 3, ' ')} No daemon has stopped. {_WITHOUT}"
            )

    def _keep_last_state(self, run: Run) -> None:
        try:
            self.job.on_primary().call(way_back.keep_last_state)
        except UnreachableError:
            raise
        except MusterError as fault:
            # No reason to leave the cluster without a controller.
            run.warn(f"The way back starts from the backup, since slurmctld's last state was not kept: {fault}")

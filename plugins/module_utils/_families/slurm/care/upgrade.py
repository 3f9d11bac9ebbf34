"""The steps of an upgrade. Each looks first, so a run that was cut short is finished by the next."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...._core import stored
from ...._core.codec import OMIT_NONE, Format
from ...._core.errors import MusterError
from ...._core.files import make_folder, write_atomically
from ...._engine.lifecycle import UPGRADE_REASON
from ...._engine.outcome import Change, Outcome
from ...._host.mariadb import MariaDB
from ...._host.network import connection_fault
from ...._host.packages import Distribution
from ..database import DEFAULT_NAME
from ..head import Head
from ..host import SlurmHost
from ..packages import is_slurms, slurm_packages
from . import upgrade_path
from .cloud_vms import refuse_running_vms
from .common import Resumed, built_cluster, daemons_of, resume_own, stop
from .dump import database_conf
from .switched_off import check_no_restore, still_stopped

_SECONDS_PER_CALL = 60
_START_SECONDS = 600


@dataclass(frozen=True)
class UpgradeJournal:
    # Until when each old version ran.
    history: list[tuple[float, str]] = field(default_factory=list)
    # Of an upgrade that has not finished.
    to: str | None = field(default=None, metadata=OMIT_NONE)
    backup: str = ""
    from_: list[str] = field(default_factory=list)


UPGRADE_FORMAT = Format(UpgradeJournal)


@dataclass(frozen=True)
class Packages:
    """Slurm's packages on one host."""

    version: str  # Slurm's, as installed
    chosen: str  # the packages' version to move to
    moves: bool
    due: bool  # it moves, or its daemons have yet to run on what is installed


@dataclass(frozen=True)
class Begun:
    backup: str  # that an earlier try made, if there was one
    controllers: list[str]
    version: str  # slurmctld's


def _journal(path: Path) -> UpgradeJournal:
    return stored.load(path, UPGRADE_FORMAT) or UpgradeJournal()


def survey(head: Head, member: SlurmHost, to: str, reinstall: bool) -> Packages:
    distribution, runner = Distribution.of_this_host(), head.installation.runner
    installed = _installed(head, member)
    if not installed:
        raise MusterError(f"Slurm on {member.name} is not from packages that Muster knows. Upgrade it by hand.")
    name = next(iter(installed))
    version = upgrade_path.upstream(installed[name])
    upgrade_path.check_jump(member.name, version, to)
    offered = distribution.offered(runner, name)
    chosen = upgrade_path.newest_offer([*offered, installed[name]], to)
    if not chosen:
        raise MusterError(
            f"The repositories of {member.name} offer {name} as {', '.join(offered) or 'nothing'}, and not as {to}. "
            "Set slurm_repository, and run site.yml first."
        )
    moves = reinstall or set(installed.values()) != {chosen}
    if moves and member.has("database") and member.own_database_server:
        _check_room_to_convert(head)
    return Packages(version, chosen, moves, due=moves or bool(_stale(head, member)))


def begin(head: Head, to: str, versions: Mapping[str, str], heads_move: bool) -> Begun:
    """Changes nothing, and refuses what Slurm does not support. `versions` are those of the nodes in the run."""
    check_no_restore()
    home, record = built_cluster(head)
    journal = _journal(home / "upgrade.json")
    resumed = journal.to == to
    if head.systemd.unit("slurmctld").active:
        # A second try must be able to finish, and VMs may lag behind for that long.
        if heads_move and not resumed:
            then = "run upgrade again, make the image anew"
            refuse_running_vms(head, versions, "would keep the Slurm of its image", then)
        others = {node.name: node.version for node in head.slurm.nodes() if node.version and node.name not in versions}
        upgrade_path.check_jumps(others, upgrade_path.shown(upgrade_path.checked_target(to)))
        started = {job.label: job.start_time for job in head.slurm.jobs() if job.start_time}
        upgrade_path.check_running_steps(started, journal.history, to)
    elif not resumed and not _stopped_by_upgrade(head):
        raise MusterError("slurmctld does not run, so nobody can say which jobs there are. Run site.yml first.")
    controllers = [each.name for each in record.controllers]
    return Begun(journal.backup if resumed else "", controllers, head.installation.version_of("slurmctld") or "")


def note_backup(head: Head, to: str, backup: str, versions: Sequence[str]) -> None:
    """A later try must not back up a database that is half converted."""
    path = built_cluster(head)[0] / "upgrade.json"
    with head.locked():
        stored.save(path, UPGRADE_FORMAT, replace(_journal(path), to=to, backup=backup, from_=list(versions)))


def end(head: Head) -> Outcome:
    path = built_cluster(head)[0] / "upgrade.json"
    with head.locked():
        journal = _journal(path)
        if journal.to is not None:
            history = [*journal.history, *((head.clock.now(), version) for version in journal.from_)]
            stored.save(path, UPGRADE_FORMAT, UpgradeJournal(history))
    return Outcome() if journal.to is None else Outcome([Change("finish", f"the upgrade to {journal.to}")])


def download(head: Head, member: SlurmHost, chosen: str) -> None:
    """Beforehand, so that no daemon is down while a mirror is slow."""
    _install(head, member, chosen, download_only=True)


def hold(head: Head, nodes: Sequence[str]) -> None:
    """Drains the nodes, since a job that is sent to one while its slurmd is down is requeued."""
    if not head.systemd.unit("slurmctld").active:
        return
    wanted = set(nodes)
    with head.locked():
        free = [node.name for node in head.slurm.nodes() if node.name in wanted and node.takes_jobs]
        head.slurm.drain(free, UPGRADE_REASON)


def release(head: Head, nodes: Sequence[str]) -> Resumed:
    return resume_own(head, nodes, UPGRADE_REASON)


def install(head: Head, member: SlurmHost, packages: Packages) -> Outcome:
    """Leaves the daemons stopped, since an old one would load the new plugins. Jobs run on."""
    daemons = daemons_of(head, member)
    if not packages.moves:
        return stop(head, _stale(head, member), "upgrade")
    with head.locked():
        stop(head, daemons[::-1], "upgrade")
        try:
            with _kept_from_starting(head, daemons):
                _install(head, member, packages.chosen, download_only=False)
        except MusterError:
            if "slurmd" in daemons:
                # A node that stays silent loses its jobs.
                head.systemd.start("slurmd")
            raise
    return Outcome([Change("install", f"Slurm {upgrade_path.upstream(packages.chosen)}")])


def convert(head: Head) -> bool:
    """Starts slurmdbd, and says whether it answers yet. systemd runs it, so neither a timeout nor SSH can end it."""
    started = not head.systemd.unit("slurmdbd").active
    conf = database_conf(head)
    complaints = head.systemd.complaints_from_now(
        "slurmdbd", Path(conf.get("LogFile")) if conf.get("LogFile") else None
    )
    if started:
        with head.locked():
            head.systemd.start("slurmdbd")
    port = int(conf.get("DbdPort", "6819"))
    outcome = head.systemd.await_ready("slurmdbd", lambda: not connection_fault("localhost", port), _SECONDS_PER_CALL)
    if outcome == "exited":
        raise MusterError(f"slurmdbd exited. It said: {complaints()}. Correct that, and run upgrade again.")
    return not outcome


def start(head: Head, member: SlurmHost) -> Outcome:
    units = head.systemd.units(daemons_of(head, member))
    stopped = [name for name, unit in units.items() if not unit.active]
    for name in stopped:
        complaints = head.systemd.complaints_from_now(name)
        with head.locked():
            head.systemd.start(name)
        answers = head.slurm.primary_answers if name == "slurmctld" and member.has("primary") else lambda: True
        if outcome := head.systemd.await_ready(name, answers, _START_SECONDS):
            raise MusterError(f"{name} {outcome}. It said: {complaints()}. Correct that, and run upgrade again.")
    return Outcome([Change("start", name) for name in stopped])


def _stopped_by_upgrade(head: Head) -> bool:
    note = still_stopped(head).get("slurmctld")
    return note is not None and note.playbook == "upgrade"


def _installed(head: Head, member: SlurmHost) -> dict[str, str]:
    distribution = Distribution.of_this_host()
    return distribution.installed(head.installation.runner, [*filter(is_slurms, slurm_packages(member, distribution))])


def _install(head: Head, member: SlurmHost, chosen: str, download_only: bool) -> None:
    distribution, runner = Distribution.of_this_host(), head.installation.runner
    names = [*filter(is_slurms, slurm_packages(member, distribution))]
    held = sorted(distribution.held(runner, names))
    try:
        distribution.move_to(runner, names, chosen, download_only)
    finally:
        if held and not download_only:
            distribution.hold(runner, held)


def _stale(head: Head, member: SlurmHost) -> list[str]:
    """The daemons that are stopped, or older than their program. A package keeps a file's mtime, but not its ctime."""
    units = head.systemd.units(daemons_of(head, member))
    installed = {name: Path(head.installation.program(name)).stat().st_ctime for name in units}
    return [name for name, unit in units.items() if not unit.active or unit.started < installed[name]]


@contextmanager
def _kept_from_starting(head: Head, daemons: Sequence[str]) -> Iterator[None]:
    """A package's scripts would start them out of order. The condition lapses by itself if this process is killed."""
    drop_ins = [Path(f"/run/systemd/system/{name}.service.d/muster-upgrade.conf") for name in daemons]
    try:
        for path in drop_ins:
            make_folder(path.parent, 0o755)
            write_atomically(path, f"[Unit]\nConditionPathExists=!/proc/{os.getpid()}\n".encode(), 0o644)
        head.systemd.reload_units()
        yield
    finally:
        for path in drop_ins:
            path.unlink(missing_ok=True)
        head.systemd.reload_units()


def _check_room_to_convert(head: Head) -> None:
    """A conversion copies each table that it alters."""
    folder, size = MariaDB(head.installation.runner).footprint(database_conf(head).get("StorageLoc", DEFAULT_NAME))
    if (free := shutil.disk_usage(folder).free) < size:
        raise MusterError(
            f"Converting the database needs {size >> 20} MB free in {folder}, which has {free >> 20}. Make room."
        )

"""The steps of an upgrade. Each looks first, so a run that was cut short is finished by the next."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from pathlib import Path

from ...._core import stored
from ...._core.codec import OMIT_NONE, Format
from ...._core.errors import MusterError
from ...._core.files import make_folder, write_atomically
from ...._core.records import dataclass
from ...._engine.apart import await_earlier
from ...._engine.lifecycle import UPGRADE_REASON
from ...._engine.outcome import Change, Outcome
from ...._host.mariadb import MariaDB
from ...._host.network import connection_fault
from .. import package_moves, timeouts
from ..database import DEFAULT_NAME
from ..head import Head
from ..host import SlurmHost
from ..package_moves import Move
from . import common, launching, upgrade_hold, upgrade_path
from .cloud_vms import refuse_running_vms
from .common import Resumed, built_cluster, daemons_of, resume_own, stop
from .dump import database_conf
from .switched_off import check_no_restore, still_stopped
from .waiting_jobs import set_timeouts

_SECONDS_PER_CALL = 60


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

    move: Move
    due: bool  # they move, or its daemons have yet to run on what is installed


@dataclass(frozen=True)
class Begun:
    backup: str  # that an earlier try made, if there was one
    controllers: list[str]
    version: str  # slurmctld's. Empty if it is half installed
    runs: bool = True


@dataclass(frozen=True)
class Moved:
    outcome: Outcome = field(default_factory=Outcome)
    obstacle: str = ""  # why the host is left for later


def _journal(path: Path) -> UpgradeJournal:
    return stored.load(path, UPGRADE_FORMAT) or UpgradeJournal()


def survey(head: Head, member: SlurmHost, to: str, reinstall: bool) -> Packages:
    runner = head.installation.runner
    await_earlier(head.systemd, member.name)
    if version := package_moves.installed_version(runner, member):
        upgrade_path.check_jump(member.name, version, to)
    move = package_moves.plan(runner, member, to, reinstall)
    if move.moves and member.has("database") and member.own_database_server:
        _check_room_to_convert(head)
    return Packages(move, due=move.moves or bool(_stale(head, member)))


def begin(head: Head, to: str, versions: Mapping[str, str], heads_move: bool) -> Begun:
    """Changes nothing, and refuses what Slurm does not support. `versions` are those of the nodes in the run."""
    check_no_restore()
    home, record = built_cluster(head)
    journal = _journal(home / "upgrade.json")
    resumed = journal.to == to
    runs = head.systemd.unit("slurmctld").active
    if runs:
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
    return Begun(journal.backup if resumed else "", controllers, _version(head), runs)


def note_beginning(head: Head, to: str, backup: str, versions: Sequence[str]) -> None:
    """A later try must not back up a database that is half converted. `versions` are those that the hosts have."""
    path = built_cluster(head)[0] / "upgrade.json"
    with head.locked():
        journal = _journal(path)
        from_ = sorted({*journal.from_, *versions})
        stored.save(path, UPGRADE_FORMAT, replace(journal, to=to, backup=backup, from_=from_))


def end(head: Head) -> Outcome:
    path = built_cluster(head)[0] / "upgrade.json"
    with head.locked():
        journal = _journal(path)
        if journal.to is not None:
            history = [*journal.history, *((head.clock.now(), version) for version in journal.from_)]
            stored.save(path, UPGRADE_FORMAT, UpgradeJournal(history))
    return Outcome() if journal.to is None else Outcome([Change("finish", f"the upgrade to {journal.to}")])


def give_up(head: Head) -> Outcome:
    """On the primary controller, whose slurmctld runs the old release again. Undoes what an upgrade left half done."""
    path = built_cluster(head)[0] / "upgrade.json"
    resumed = release(head, [node.name for node in head.slurm.nodes() if node.reason == UPGRADE_REASON])
    put_back = set_timeouts(head, [])
    with head.locked():
        if (journal := _journal(path)).to is not None:
            stored.save(path, UPGRADE_FORMAT, UpgradeJournal(journal.history))
    changes = [*(Change("resume", name) for name in resumed.nodes), *put_back.changes]
    return Outcome(changes, warnings=[*resumed.failed_nodes.values(), *put_back.warnings])


def download(head: Head, move: Move) -> None:
    """Beforehand, so that no daemon is down while a mirror is slow."""
    package_moves.download(head.installation.runner, move)


def obstacle(head: Head, member: SlurmHost) -> str:
    return launching.obstacle(head, member) if _serves_jobs(head, member) else ""


def reserve(head: Head, member: SlurmHost) -> str:
    """Keeps new jobs off this host. If one that it has would not survive the install, it names that instead."""
    if not _serves_jobs(head, member):
        return ""
    node = _node_of(head, member)
    try:
        found = (upgrade_hold.hold(head, node) if node else "") or launching.obstacle(head, member)
    except MusterError:
        upgrade_hold.lift(head, node)
        raise
    if found:
        upgrade_hold.lift(head, node)
    return found


def release(head: Head, nodes: Sequence[str]) -> Resumed:
    return resume_own(head, nodes, UPGRADE_REASON)


def move_host(head: Head, member: SlurmHost, move: Move) -> Moved:
    """The whole turn of a host that is no head, so that its slurmd waits for no other host and for no playbook."""
    if found := reserve(head, member):
        return Moved(obstacle=found)
    node = _node_of(head, member)
    if node and _serves_jobs(head, member) and not _slurmctld_waits(head):
        upgrade_hold.lift(head, node)
        return Moved(obstacle="another run has put SlurmdTimeout back meanwhile")
    changes = [*install(head, member, move).changes, *start(head, member).changes]
    if node:
        upgrade_hold.await_registration(head, node, move.to)
        upgrade_hold.lift(head, node)
    return Moved(Outcome(changes))


def install(head: Head, member: SlurmHost, move: Move) -> Outcome:
    """Leaves the daemons stopped, since an old one would load the new plugins. Jobs run on."""
    daemons = daemons_of(head, member)
    if not move.moves:
        return stop(head, _stale(head, member), "upgrade")
    with head.locked():
        stop(head, daemons[::-1], "upgrade")
        try:
            with kept_from_starting(head, daemons):
                package_moves.install(head.installation.runner, move)
        except MusterError:
            if "slurmd" in daemons:
                # A node that stays silent loses its jobs.
                head.systemd.start("slurmd")
            raise
    return Outcome([Change("install", f"Slurm {move.to}")])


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
    return common.start(head, daemons_of(head, member), member.has("primary"), "upgrade")


@contextmanager
def kept_from_starting(head: Head, daemons: Sequence[str]) -> Iterator[None]:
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


def _version(head: Head) -> str:
    try:
        return head.installation.version_of("slurmctld") or ""
    except MusterError:
        return ""


def _stopped_by_upgrade(head: Head) -> bool:
    note = still_stopped(head).get("slurmctld")
    return note is not None and note.playbook == "upgrade"


def _slurmctld_waits(head: Head) -> bool:
    return timeouts.suffices(timeouts.SLURMD, head.slurm.config().get(timeouts.SLURMD, ""))


def _node_of(head: Head, member: SlurmHost) -> str:
    """Empty also for a node that was removed."""
    return member.node_name if "slurmd" in daemons_of(head, member) else ""


def _serves_jobs(head: Head, member: SlurmHost) -> bool:
    """Not where Slurm is stopped or half installed. No step can start there, and to finish is the cure."""
    own = [name for name in daemons_of(head, member) if name in ("slurmd", "sackd")]
    if not all(unit.active for unit in head.systemd.units(["munge", *own]).values()):
        return False
    try:
        return head.installation.version_of("squeue") is not None and not head.slurm.syntax_fault()
    except MusterError:
        return False


def _stale(head: Head, member: SlurmHost) -> list[str]:
    """The daemons that are stopped, or older than their program. A package keeps a file's mtime, but not its ctime."""
    units = head.systemd.units(daemons_of(head, member))
    installed = {name: Path(head.installation.program(name)).stat().st_ctime for name in units}
    return [name for name, unit in units.items() if not unit.active or unit.started < installed[name]]


def _check_room_to_convert(head: Head) -> None:
    """A conversion copies each table that it alters."""
    folder, size = MariaDB(head.installation.runner).footprint(database_conf(head).get("StorageLoc", DEFAULT_NAME))
    if (free := shutil.disk_usage(folder).free) < size:
        raise MusterError(
            f"Converting the database needs {size >> 20} MB free in {folder}, which has {free >> 20}. Make room."
        )

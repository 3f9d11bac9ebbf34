"""What the playbook go_back does on every host: its packages, its files, and the jobs that cannot stay."""

from __future__ import annotations

import os
import re
import shutil
import signal
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import field
from pathlib import Path

from ...._core.errors import MusterError
from ...._core.files import read_text, write_atomically
from ...._core.records import dataclass
from ...._drivers.slurm.installation import running_job_ids
from ...._engine.apart import await_earlier
from ...._engine.outcome import Change, Outcome
from ...._host import processes
from ...._host.mariadb import MariaDB
from ...care import daemons
from .. import package_moves
from ..head import Head
from ..host import SlurmHost
from ..render import HEADER
from ..stages import for_node
from . import common, upgrade, way_back
from .backup import verified
from .common import daemons_of, stop
from .way_back import WayBack

PLAYBOOK = "go_back"
_STEP = re.compile(rb"slurmstepd: \[([0-9]+)")
_PASSWORD = re.compile(rb"(?im)^StoragePass\s*=.*\n?")


@dataclass(frozen=True)
class JobsHere:
    jobs: list[int] = field(default_factory=list)
    # Those with a slurmstepd of the newer release, which the old daemons cannot talk to.
    newer: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Seen:
    """One host, before anything changes."""

    version: str
    way: WayBack | None = None
    moves: bool = False
    has_daemons: bool = True
    running: JobsHere = field(default_factory=JobsHere)


def look(head: Head, member: SlurmHost, clusters: WayBack | None) -> Seen:
    """`clusters` is the primary controller's record. A host's own is left out if it is of another upgrade."""
    await_earlier(head.systemd, member.name)
    runner, way = head.installation.runner, way_back.load()
    if way and clusters and way.backup != clusters.backup:
        way = None
    version = package_moves.installed_version(runner, member)
    moves = way is not None and package_moves.kept() is not None and not package_moves.is_back(runner)
    return Seen(version, way, moves, bool(daemons_of(head, member)), _jobs_here(head, member, way))


def check_database(head: Head, database: str, own_server: bool) -> None:
    way = way_back.load()
    if not way or not way.copy:
        raise MusterError("This host has not kept the database for the way back, so there is none.")
    verified(Path(way.copy), "database")
    if own_server and head.systemd.unit("mariadb").active:
        # A dump with no indexes, and compressed, is several times smaller than the tables.
        needed = MariaDB(head.installation.runner).footprint(database)[1] // 4
        if (free := shutil.disk_usage(way.copy).free) < needed:
            raise MusterError(
                f"Keeping the newer database needs about {needed >> 20} MB in {Path(way.copy).parent}, which has "
                f"{free >> 20}. Make room."
            )


def claim(head: Head, member: SlurmHost) -> JobsHere:
    """From now on, what is kept here outlasts its time. Gives the jobs once more, now that none can start."""
    way_back.keep_from_expiring()
    return _jobs_here(head, member, way_back.load())


def go_back(head: Head, member: SlurmHost, has_kept: bool, ending: Sequence[int], spool: str) -> Outcome:
    """Leaves the daemons stopped. The jobs `ending` are killed, if slurmctld could not end them."""
    runner, way, names = head.installation.runner, way_back.load(), daemons_of(head, member)
    with head.locked():
        changes = list(stop(head, names[::-1], PLAYBOOK).changes)
        if ended := _kill(set(ending)):
            changes.append(Change("kill", f"job {', '.join(map(str, ended))}"))
        move = package_moves.kept()
        if not (has_kept and way and move):
            return Outcome(changes)
        was_back = package_moves.is_back(runner)
        warnings = [
            f"Job {job} has a step under the newer Slurm, which runs on, but whose end Slurm may not learn of."
            for job in _jobs_here(head, member, way).newer
        ]
        # Before the packages, since afterwards a second try could not tell that they are due.
        if way.is_behind(package_moves.installed_version(runner, member)):
            changes += put_files_back(head, way)
            if member.has("compute"):
                # The old slurmd would take the newer layout for its own.
                Path(for_node(spool, member) or "/var/spool/slurmd", "cred_state").unlink(missing_ok=True)
        with upgrade.kept_from_starting(head, names):
            package_moves.go_back(runner)
    if not was_back:
        changes.append(Change("install", f"Slurm {move.to}"))
    return Outcome(changes, warnings=warnings)


def start(head: Head, member: SlurmHost) -> Outcome:
    return common.start(head, daemons_of(head, member), member.has("primary"), PLAYBOOK)


def catch_up(head: Head, member: SlurmHost, spool: str) -> Outcome:
    """For a host that was left out when the cluster went back."""
    gone = go_back(head, member, True, _jobs_here(head, member, way_back.load()).newer, spool)
    return Outcome([*gone.changes, *start(head, member).changes], warnings=gone.warnings)


def _jobs_here(head: Head, member: SlurmHost, way: WayBack | None) -> JobsHere:
    jobs = sorted(running_job_ids())
    if not (jobs and way and way.is_behind(package_moves.installed_version(head.installation.runner, member))):
        return JobsHere(jobs)
    since = way.newer_since or way_back.installed_at(head)
    return JobsHere(jobs, sorted({job for pid, job in _steps().items() if _start_of(pid) > since}))


def _steps() -> dict[int, int]:
    """The job of each slurmstepd."""
    found = {}
    for folder in processes.PROC.glob("[0-9]*"):
        with suppress(OSError):
            # A user can give a process any name.
            if (match := _STEP.match((folder / "cmdline").read_bytes())) and _real_uid(folder) == os.getuid():
                found[int(folder.name)] = int(match[1])
    return found


def _real_uid(folder: Path) -> int | None:
    match = re.search(r"(?m)^Uid:\s+([0-9]+)", (folder / "status").read_text(errors="replace"))
    return int(match[1]) if match else None


def _start_of(pid: int) -> float:
    """0 for a process that has gone."""
    with suppress(OSError):
        ticks = int((processes.PROC / f"{pid}/stat").read_text(errors="replace").rpartition(") ")[2].split()[19])
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
    return 0


def _kill(jobs: Collection[int]) -> list[int]:
    """Each slurmstepd of these jobs, and all that descends from it."""
    steps = {pid: job for pid, job in _steps().items() if job in jobs} if jobs else {}
    stopped: set[int] = set()
    new = set(steps)
    # Stopped first, so that none forks, or loses its parent, before it is found.
    while new:
        _send(new, signal.SIGSTOP)
        stopped |= new
        new = {each.pid for each in daemons.running() if each.parent in stopped} - stopped
    _send(stopped, signal.SIGKILL)
    return sorted(set(steps.values()))


def _send(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def put_files_back(head: Head, way: WayBack) -> list[Change]:
    changes = []
    for path in way_back.configuration_paths(head):
        now, kept = path.read_bytes() if path.is_file() else None, way_back.FOLDER / path.name
        if path.name in way.files:
            content = kept.read_bytes()
            if path.name == "slurmdbd.conf" and now is not None:
                content = _with_password_of(now, content)
            if content != now:
                write_atomically(path, content, kept.stat().st_mode & 0o777)
                changes.append(Change("put back", str(path)))
            os.chown(path, kept.stat().st_uid, kept.stat().st_gid)
        # A unit that is new since belongs to a part that the host has been given since.
        elif path.suffix != ".service" and (read_text(path) or "").startswith(HEADER):
            path.unlink()
            changes.append(Change("delete", str(path)))
    return changes


def _with_password_of(current: bytes, kept: bytes) -> bytes:
    """MariaDB's users do not go back, and the password may have changed."""
    line = _PASSWORD.search(current)
    if not line:
        return kept
    replaced, count = _PASSWORD.subn(lambda match: line[0], kept)
    return replaced if count else kept + line[0]

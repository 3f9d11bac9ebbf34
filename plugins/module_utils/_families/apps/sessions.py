"""A user's sessions, from a login node: start, list, stop and prune."""

from __future__ import annotations

import os
import pwd
import re
import secrets
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError, NoAnswerError
from ..._core.files import make_folder, write_atomically
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.replies import Job
from ..._engine.resources.files import PROGRAM_PATH
from .catalogue import OWN_OPTIONS, Catalogue, check_id, words_of
from .door import WEB, connect_to
from .session import METADATA, OUTPUT, Metadata, Session

RESOURCES = {
    "account": "--account",
    "partition": "--partition",
    "qos": "--qos",
    "cores": "--cpus-per-task",
    "memory": "--mem",
    "gpus": "--gpus",
    "time": "--time",
}
ENDED, UNKNOWN = "ENDED", "UNKNOWN"
_SETS_THE_TIME = re.compile(r"--time(=|$)|-t")
# How long after a lost reply its job may still turn up.
_UNCONFIRMED_SECONDS = 600


class NoSuchSessionError(MusterError):
    pass


class NotReadyError(MusterError):
    pass


@dataclass(frozen=True)
class Status:
    id: str
    folder: str
    state: str = UNKNOWN
    why: str = ""  # why it is not ready
    app: str = ""
    job_id: int | None = None
    submit_time: int | None = None
    run_seconds: int | None = None
    limit_seconds: int | None = None
    ready: bool = False


class Sessions:
    def __init__(self, catalogue: Catalogue, slurm: Slurm, clock: Clock, home: str | None = None) -> None:
        account = pwd.getpwuid(os.getuid())
        self.catalogue, self.user, self.slurm, self._clock = catalogue, account.pw_name, slurm, clock
        pattern = catalogue.session_folder.replace("%u", self.user)
        self._base = Path(home or account.pw_dir, pattern.removeprefix("~/"))

    def folder_of(self, name: str) -> Path:
        check_id(name, "The session's name")
        return self._base / name

    def session(self, name: str) -> Session:
        return Session.load(self._existing(name))

    def start(
        self, app_id: str, name: str | None, resources: Mapping[str, Any], attributes: Mapping[str, Any], dry_run: bool
    ) -> tuple[str, bool]:
        """The session's name, and whether this call started it."""
        app, unique, now = self.catalogue.app(app_id), secrets.token_hex(3), int(self._clock.now())
        values, name = app.values(attributes), name or f"{app_id[:50]}-{unique}"
        folder = self.folder_of(name)
        session = Session(folder, Metadata(app, values, self.catalogue.ports, now, f"{name}@{unique}"))
        options = ["--nodes=1", "--ntasks=1", "--no-requeue", *app.options]
        options += [
            f"{flag}={resources[key]}" for key, flag in RESOURCES.items() if resources.get(key) not in (None, "", 0)
        ]
        options += words_of(values.get(OWN_OPTIONS, ""), f"The attribute {OWN_OPTIONS}")
        if dry_run and not folder.exists():
            return name, True
        if not folder.exists() and self._create_folder(session):
            self._submit(session, options)
            if not any(map(_SETS_THE_TIME.match, options)):
                self._limit_time(session)
            return name, True
        if not (folder / METADATA).exists():
            raise MusterError(f"{folder} is there, and is no session. Choose another name.")
        if (other := Session.load(folder).app.id) != app_id:
            raise MusterError(f"The session {name} is one of {other}. Choose another name.")
        return name, False

    def _create_folder(self, session: Session) -> bool:
        """Makes the session's folder, or gives False if another start was first.

        The folder appears whole, and before the job: a start that is cut short leaves no job without its record, and no
        name taken by half a session.
        """
        drafts, script = self._base / ".new", "script.sh" if session.app.type == "web" else "xstartup"
        entry = f"#!/bin/sh\nexec {PROGRAM_PATH} app run {shlex.quote(str(session.folder))}\n"
        make_folder(self._base, 0o700)
        make_folder(drafts, 0o700)
        draft = Path(tempfile.mkdtemp(dir=drafts))
        try:
            for name, text in (("entry.sh", entry), ("before.sh", session.app.before), (script, session.app.script)):
                write_atomically(draft / name, text.encode(), 0o700)
            replace(session, folder=draft).save()
            draft.rename(session.folder)
        except OSError:
            shutil.rmtree(draft)
            if session.folder.exists():
                return False
            raise
        return True

    def _submit(self, session: Session, options: Sequence[str]) -> None:
        folder = session.folder
        try:
            ours = [f"--job-name={session.metadata.job_name}", f"--chdir={folder}", f"--output={OUTPUT}"]
            job_id = self.slurm.submit([*options, *ours], folder / "entry.sh")
        except NoAnswerError as fault:
            found = None
            with suppress(MusterError):
                found = self._jobs().get(session.metadata.job_name)
            if not found:
                raise MusterError(
                    f"{fault} The job may still turn up: see the session {folder.name} in the list."
                ) from None
            job_id = found.id
        except (MusterError, OSError):
            shutil.rmtree(folder)
            raise
        Session(folder, replace(session.metadata, job_id=job_id)).save()

    def _limit_time(self, session: Session) -> None:
        """Lowered afterwards, since sbatch would refuse a --time above the partition's or the account's own limit."""
        most = self.catalogue.time_limit_seconds
        with suppress(MusterError):
            job = self._jobs().get(session.metadata.job_name)
            if most and job and (job.time_limit_seconds or most + 1) > most:
                self.slurm.set_time_limit(job.id, most)

    def statuses(self, names: Sequence[str] | None = None) -> list[Status]:
        if names is not None:
            folders = list(map(self._existing, names))
        else:
            folders = sorted(path.parent for path in self._base.glob(f"*/{METADATA}"))
        try:
            jobs, slurm_fault = self._jobs() if folders else {}, ""
        except MusterError as fault:
            jobs, slurm_fault = {}, f"Slurm does not answer: {fault}"
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(lambda folder: self._status(folder, jobs, slurm_fault), folders))

    def await_ready(self, name: str, timeout: float, progress: Callable[[str], object]) -> Status:
        last = ""
        for _poll in self._clock.polls(timeout):
            (status,) = self.statuses([name])
            if status.ready or status.state == ENDED:
                break
            if status.why != last:
                progress(last := status.why)
        return require_ready(status)

    def stop(self, name: str, dry_run: bool) -> bool:
        """Ends a session, also one whose metadata is damaged. It returns once the job's processes are gone."""

        def own_jobs() -> list[int]:
            return [job.id for job in self._jobs().values() if job.name.rpartition("@")[0] == name]

        self._existing(name)
        if not (job_ids := own_jobs()) or dry_run:
            return bool(job_ids)
        self.slurm.cancel(job_ids)
        if all(own_jobs() for poll in self._clock.polls(120)):
            raise MusterError(f"Job {job_ids[0]} is cancelled, and still ending after 120 s. Look at it with squeue.")
        return True

    def prune(self, days: float, dry_run: bool) -> list[str]:
        """Deletes the ended sessions that have written nothing for `days`. One whose end is not certain stays."""
        pruned, oldest = [], self._clock.now() - days * 86400
        for status in self.statuses():
            folder = Path(status.folder)
            if status.state == ENDED and max(path.lstat().st_mtime for path in (folder, *folder.iterdir())) <= oldest:
                pruned.append(status.id)
                if not dry_run:
                    shutil.rmtree(folder)
        return pruned

    def _existing(self, name: str) -> Path:
        if not (self.folder_of(name) / METADATA).exists():
            raise NoSuchSessionError(f"There is no session {name}. `muster app list` shows yours.")
        return self.folder_of(name)

    def _jobs(self) -> dict[str, Job]:
        return {job.name: job for job in self.slurm.jobs(self.user)}

    def _status(self, folder: Path, jobs: Mapping[str, Job], slurm_fault: str) -> Status:
        status, now = Status(folder.name, str(folder.resolve())), self._clock.now()
        try:
            session = Session.load(folder)
            metadata = session.metadata
            job, ending = jobs.get(metadata.job_name), session.why_ended()
            status = replace(
                status,
                app=session.app.id,
                job_id=job.id if job else metadata.job_id,
                submit_time=metadata.submit_time,
            )
            if slurm_fault or not (job or metadata.job_id or now - metadata.submit_time > _UNCONFIRMED_SECONDS):
                return replace(status, why=slurm_fault or "sbatch has not confirmed its job")
            if not job:
                ran = (folder / OUTPUT).exists()
                unseen = "it ended with no output: it never started, or its node does not share this folder"
                return replace(status, state=ENDED, why=ending or ("it has ended" if ran else unseen))
            if job.state == "RUNNING":
                why = ending or _why_not_answering(session)
            else:
                why = f"{job.state.lower()} ({job.reason or 'no reason yet'})"
        except (MusterError, OSError) as fault:
            known = next((job for job in jobs.values() if job.name.rpartition("@")[0] == folder.name), None)
            without_job = UNKNOWN if slurm_fault else ENDED
            return replace(status, state=known.state if known else without_job, why=str(fault))
        ran_for = max(int(now - job.start_time), 0) if job.start_time else None
        return replace(
            status, state=job.state, why=why, run_seconds=ran_for, limit_seconds=job.time_limit_seconds, ready=not why
        )


def require_ready(status: Status) -> Status:
    if not status.ready:
        raise NotReadyError(
            f"The session {status.id} is not ready{'' if status.state == ENDED else ' yet'}: {status.why}"
        )
    return status


def _why_not_answering(session: Session) -> str:
    """Why the running session's app does not answer, or nothing if it does.

    VNC's own port is never tried, since that counts as a failed login.
    """
    if not (found := session.connection()):
        return "starting"
    try:
        with closing(connect_to(found, WEB, 5) if found.door else HTTPConnection(found.host, found.port, 5)) as channel:
            channel.request("GET", "/", headers={"Host": f"localhost:{found.port}"})
            channel.getresponse()
    except (OSError, HTTPException) as error:
        return f"{found.host}, port {found.door or found.port}, gives no answer: {error}"
    return ""

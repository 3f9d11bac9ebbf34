"""What the modules slurm_app and slurm_app_info do, as the user whose sessions they are."""

from __future__ import annotations

import json
import os
import pwd
import syslog
import traceback
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from ..._core.clock import Clock
from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.installation import Installation
from ..._host.network import short_hostname
from ..._host.paths import ids_of
from .catalogue import Catalogue
from .connecting import connect
from .sessions import RESOURCES, NoSuchSessionError, Sessions


def own_sessions(runner: Runner) -> Sessions:
    if not os.getuid():
        raise MusterError("A session would give its visitors root. Run this as a user, or name one.")
    os.chdir("/")
    catalogue = Catalogue.load()
    return Sessions(catalogue, Slurm(Installation(runner, **catalogue.location)), Clock())


def as_user(user: str | None, work: Callable[[Sessions, Runner], dict[str, Any]]) -> dict[str, Any]:
    """Does `work` as that user.

    It runs in a child process, since Ansible still needs root's files to return the result.
    """
    reading_end, writing_end = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(writing_end, "w") as stream:
                json.dump(_answer(user, work), stream)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing_end)
    with os.fdopen(reading_end) as stream:
        answer: dict[str, Any] = json.loads(stream.read())
    os.waitpid(child, 0)
    return answer


def _answer(user: str | None, work: Callable[[Sessions, Runner], dict[str, Any]]) -> dict[str, Any]:
    runner = Runner(syslog.syslog)
    try:
        if user and not ids_of(user):
            raise MusterError(f"There is no user {user} here. Check the name.")
        if user and (account := pwd.getpwnam(user)).pw_uid != os.getuid():
            os.initgroups(user, account.pw_gid)
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)
            os.environ["HOME"] = account.pw_dir
        return work(own_sessions(runner), runner)
    except (MusterError, OSError) as fault:
        return {"changed": False, "errors": [f"{short_hostname()}: {fault}"]}


@dataclass(frozen=True)
class AppRequest:
    """slurm_app's options."""

    state: str
    name: str  # empty has one made up
    app: str
    resources: Mapping[str, Any]  # by the keys of RESOURCES
    attributes: Mapping[str, Any]
    wait_timeout: float | None  # None does not wait
    older_than_days: float

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> AppRequest:
        return cls(
            state=options["state"],
            name=options["name"] or "",
            app=options["app"] or "",
            resources={key: options[key] for key in RESOURCES},
            attributes=options["attributes"],
            wait_timeout=options["wait_timeout"] if options["wait"] else None,
            older_than_days=options["older_than_days"],
        )


def change(sessions: Sessions, asked: AppRequest, runner: Runner, dry_run: bool) -> dict[str, Any]:
    if asked.state == "pruned":
        pruned = sessions.prune(asked.older_than_days, dry_run)
        return {"changed": bool(pruned), "pruned": pruned}
    if asked.state == "stopped":
        try:
            return {"changed": sessions.stop(asked.name, dry_run)}
        except NoSuchSessionError as fault:
            return {"changed": False, "warnings": [str(fault)]}
    if asked.state == "connected":
        changed = sessions.session(asked.name).app.type == "vnc"
        if dry_run:
            return {"changed": changed}
        return {"changed": changed, "connection": encode(connect(sessions, asked.name, runner))}
    return _start(sessions, asked, dry_run)


def _start(sessions: Sessions, asked: AppRequest, dry_run: bool) -> dict[str, Any]:
    name, changed = sessions.start(asked.app, asked.name, asked.resources, asked.attributes, dry_run)
    if dry_run and changed:
        return {"changed": True}
    if dry_run or asked.wait_timeout is None:
        status = sessions.statuses([name])[0]
    else:
        status = sessions.await_ready(name, asked.wait_timeout, progress=lambda why: None)
    return {"changed": changed, "session": asdict(status)}


def overview(sessions: Sessions, name: str | None) -> dict[str, Any]:
    apps = {
        key: {"name": app.name, "type": app.type, "attributes": list(map(asdict, app.attributes))}
        for key, app in sessions.catalogue.apps.items()
    }
    return {"changed": False, "apps": apps, "sessions": list(map(asdict, sessions.statuses([name] if name else None)))}

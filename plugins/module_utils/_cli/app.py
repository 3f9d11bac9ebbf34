"""muster app"""

from __future__ import annotations

import argparse
import json
import os
import socket
import syslog
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.codec import encode
from .._core.errors import MusterError
from .._core.runner import Runner
from .._families.apps.as_user import own_sessions
from .._families.apps.connecting import connect
from .._families.apps.job import SessionJob
from .._families.apps.session import Session
from .._families.apps.sessions import RESOURCES, NoSuchSessionError, NotReadyError, Sessions, Status, require_ready
from .._families.apps.tunnel import run_tunnel
from .output import FORMATS, visible, write_rows

_EXIT_STATUS = {NoSuchSessionError: 3, NotReadyError: 4}


def add_to(commands: Any) -> None:
    meaning = "run JupyterLab, a desktop or another app as a Slurm job"
    own = commands.add_parser("app", help=meaning, description=meaning).add_subparsers(required=True, metavar="COMMAND")

    def command(work: Any, name: str, meaning: str, subject: str = "") -> Any:
        parser = own.add_parser(name, help=meaning, description=meaning)
        parser.set_defaults(run=_run, work=work)
        if subject:
            parser.add_argument(subject)
        return parser

    command(_apps, "catalogue", "list the apps and their attributes")
    start = command(_start, "start", "start a session", "app")
    start.set_defaults(format="text")
    start.add_argument("--name", help="a session of this name is started only once")
    for key, flag in RESOURCES.items():
        start.add_argument(f"--{key}", help=f"as sbatch's {flag}")
    start.add_argument("--set", action="append", default=[], metavar="ATTRIBUTE=VALUE")
    start.add_argument(
        "--wait", nargs="?", type=float, const=600, metavar="SECONDS", help="until it is ready, and connect"
    )
    command(_list, "list", "list your sessions").add_argument("--format", choices=FORMATS, default="table")
    command(_connect, "connect", "show how to get in", "name").add_argument("--format", choices=("text", "json"))
    command(_logs, "logs", "print the end of a session's output", "name").add_argument("--lines", type=int, default=50)
    command(_stop, "stop", "end a session", "name")
    command(_prune, "prune", "delete ended sessions").add_argument("--days", type=float, default=7, help="(default 7)")
    command(_tunnel, "tunnel", "for the ssh line that connect shows", "name").add_argument("key")
    command(_job, "run", "for the session's job", "folder")


def _run(given: argparse.Namespace, out: TextIO, err: TextIO) -> int:
    try:
        return int(given.work(own_sessions(Runner(syslog.syslog)), given, out, err) or 0)
    except (NoSuchSessionError, NotReadyError) as fault:
        err.write(f"muster: error: {visible(str(fault))}\n")
        return _EXIT_STATUS[type(fault)]


def _apps(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    for app in sessions.catalogue.apps.values():
        out.write(f"{app.id}: {app.name}\n")
        for each in app.attributes:
            default = f"by default {each.default}" if each.default else "required" if each.required else "optional"
            out.write(f"  {each.name}: {each.label} ({' or '.join(each.choices) or each.type}, {default})\n")


def _start(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    if malformed := [each for each in given.set if "=" not in each]:
        raise MusterError(f"--set has {malformed[0]!r}. Write ATTRIBUTE=VALUE.")
    attributes = dict(each.split("=", 1) for each in given.set)
    given.name, started = sessions.start(given.app, given.name, vars(given), attributes, dry_run=False)
    out.write(f"{given.name}\n")
    if not started:
        err.write(f"{given.name} was started before, and is left as it is.\n")
    elif seconds := sessions.statuses([given.name])[0].limit_seconds:
        err.write(f"{given.name} ends {timedelta(seconds=seconds)} after it starts. For another limit, give --time.\n")
    if given.wait is not None:
        out.flush()
        sessions.await_ready(given.name, given.wait, lambda why: err.write(f"{visible(why)}\n"))
        _connect(sessions, given, out, err)


def _list(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    statuses = sessions.statuses()
    if given.format == "table":
        fields = ("id", "job", "app", "submitted", "state", "time", "limit", "folder", "ready")
        write_rows(out, "table", fields, [dict(zip(fields, _cells(each))) for each in statuses])
    else:
        write_rows(out, given.format, list(asdict(Status("", ""))), list(map(asdict, statuses)))


def _cells(status: Status) -> list[Any]:
    submitted = status.submit_time and datetime.fromtimestamp(status.submit_time).strftime("%Y-%m-%d %H:%M")
    times = [None if each is None else timedelta(seconds=each) for each in (status.run_seconds, status.limit_seconds)]
    ready = "yes" if status.ready else f"no: {status.why}"
    return [status.id, status.job_id, status.app, submitted, status.state, *times, status.folder, ready]


def _connect(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    details = connect(sessions, given.name, Runner(syslog.syslog))
    if given.format == "json":
        out.write(json.dumps(encode(details), indent=2) + "\n")
        return
    lines = {
        "On your own machine, run": details.ssh,
        "Then open": details.url,
        "Password": details.password,
        "It runs on": f"{details.host}, port {details.port}",
        **{f"Form field {name}": value for name, value in details.form.items()},
    }
    out.writelines(f"{label}: {visible(text)}\n" for label, text in lines.items())


def _tunnel(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    def say_so() -> None:
        out.write(f"The tunnel to {given.name} is open. Press Ctrl-C to close it.\n")
        out.flush()

    require_ready(sessions.statuses([given.name])[0])
    session = sessions.session(given.name)
    if found := session.connection():
        run_tunnel(session, found, given.key, out.fileno(), say_so)
    out.write(f"{given.name} has ended.\n")


def _logs(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    out.writelines(
        f"{line and visible(line.expandtabs())}\n" for line in sessions.session(given.name).output(max(given.lines, 1))
    )


def _stop(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    out.write(f"{given.name} {'is stopped' if sessions.stop(given.name, dry_run=False) else 'had ended already'}.\n")


def _prune(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    out.writelines(f"{name}\n" for name in sessions.prune(given.days, dry_run=False))


def _job(sessions: Sessions, given: argparse.Namespace, out: TextIO, err: TextIO) -> int:
    node = os.environ.get("SLURMD_NODENAME")
    # Where the login node reaches this one, which its own hostname need not be.
    address = sessions.slurm.node(node).address if node else socket.gethostname()
    return SessionJob(Session.load(Path(given.folder)), address, Runner(syslog.syslog), Clock()).run()

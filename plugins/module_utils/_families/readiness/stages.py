"""What a watched node has, and what a head has that asks its nodes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..._core import stored
from ..._core.files import read_text
from ..._engine.family import Contents, Stage
from ..._engine.machine import Machine
from ..._engine.needs import NodeNeeds
from ..._engine.resources.base import HEADER, HEADER_MARK, Resource
from ..._engine.resources.files import PROGRAM_PATH, File, Folder, Program
from ..._engine.resources.services import UNIT_FOLDER, Service, trigger, unit
from ..cluster_base import home
from .asking import ANSWER_SECONDS, LACKS
from .spec import (
    ASKED_BY_THE_HEAD,
    ASKED_NODES_FORMAT,
    ASKED_PATH,
    GATE,
    HEAD_SERVICE,
    NOT_READY,
    SERVICE,
    WATCHED_FORMAT,
    WATCHED_PATH,
    AskedNodes,
    ReadyHost,
    Watched,
)

WATCH = Stage("watch", "Have each node watch what its jobs need")
ASK = Stage("ask", "Have the head ask its nodes whether they are ready")
_SOCKET = f"{SERVICE}.socket"
_DAEMONS = {"slurm": "slurmd", "hpcpack": "hpcagent"}
_RESTART = ("Restart=always", "RestartSec=5")
# Slurm runs the last name first.
_SLURM_PROLOG = "/etc/muster/prolog.d/90-ready"
_PBS_REQUEUES = 2


def readiness_stages(port: int, host: ReadyHost, machine: Machine) -> Iterator[Contents]:
    # One that is no longer watched goes on with nothing to look for, and so opens itself.
    is_watched = bool(host.schedulers) and (host.needs is not None or WATCHED_PATH.exists())
    yield Contents(WATCH, _watching(watched_by(port, host, machine)) if is_watched else [])
    yield Contents(ASK, _asking(machine.read(host.asked, AskedNodes)) if host.asked else [])


def watched_by(port: int, host: ReadyHost, machine: Machine) -> Watched:
    if host.needs is None:
        return Watched(port, host.schedulers)
    needs = host.needs | NodeNeeds(mounts=[str(home.HOME)] if home.has_our_mount() else [])
    users = machine.read(needs.users, list[str]) if needs.users else []
    return Watched(
        port, host.schedulers, needs.mounts, needs.packages, needs.files, users, needs.directory, host.infiniband
    )


def leaving() -> list[Resource]:
    return [Service(_SOCKET, running=False), Service(SERVICE, running=False)]


def pbs_prologue(path: Path) -> list[Resource]:
    """The site's own prologue stays. It can call the gate itself."""
    if not WATCHED_PATH.exists() or HEADER_MARK not in (read_text(path) or HEADER):
        return []
    return [File(str(path), f"#!/bin/sh\n{HEADER}exec {GATE} {_PBS_REQUEUES}\n", mode="0755")]


def _watching(watched: Watched) -> list[Resource]:
    is_asked = any(name in ASKED_BY_THE_HEAD for name in watched.schedulers)
    # systemd holds the port, so that a job which comes before the service is up waits for its answer.
    listening = [f"ListenStream={'' if is_asked else '127.0.0.1:'}{watched.port}"]
    socket = trigger(_SOCKET, "Says whether this node is ready for jobs", listening)
    command = f"ExecStart={PROGRAM_PATH} ready watch"
    service = unit(SERVICE, "Watches what this node's jobs need", _SOCKET, [command, *_RESTART], requires=_SOCKET)
    resources: list[Resource] = [Folder("/etc/muster"), Program(), socket, service]
    resources.append(File(str(WATCHED_PATH), stored.text(WATCHED_FORMAT, watched)))
    resources.append(File(GATE, _gate(watched.port), mode="0755"))
    if "slurm" in watched.schedulers:
        resources.append(File(_SLURM_PROLOG, _slurm_prolog(watched.port), mode="0755"))
    resources += [_before_the_start(name) for name in watched.schedulers if name in _DAEMONS]
    return [
        *resources,
        Service(_SOCKET, (socket.path,)),
        Service(SERVICE, (PROGRAM_PATH, str(WATCHED_PATH), service.path)),
    ]


def _lets_a_job_in(port: int) -> str:
    """In bash, since Python's start would cost every job a fifth of a second. No answer turns no job away."""
    return f"""#!/bin/bash -p
{HEADER}read -r -t {ANSWER_SECONDS} answer 2>/dev/null < /dev/tcp/127.0.0.1/{port}
[[ $answer == "{LACKS}"* ]] || exit 0
"""


def _gate(port: int) -> str:
    return f"""{_lets_a_job_in(port)}\
# Until the head has closed this node, the job would come straight back. PBS holds it after 20 tries.
sleep 10
exit "${{1:-1}}"
"""


def _slurm_prolog(port: int) -> str:
    return f'{_lets_a_job_in(port)}{PROGRAM_PATH} ready --job "$SLURM_JOB_ID"\n[ $? != {NOT_READY} ]\n'


def _before_the_start(scheduler: str) -> File:
    asking = f"ExecStartPre=/bin/sh -c '{PROGRAM_PATH} ready --starting {scheduler}; [ $$? != {NOT_READY} ]'"
    lines = ["[Unit]", "StartLimitIntervalSec=0", "", "[Service]", asking, "Restart=on-failure", "RestartSec=5"]
    path = f"{UNIT_FOLDER}/{_DAEMONS[scheduler]}.service.d/{SERVICE}.conf"
    return File(path, HEADER + "".join(f"{line}\n" for line in lines))


def _asking(asked: AskedNodes) -> list[Resource]:
    # The first round is part of the start, so that a new node has its prolog before the run lets it join.
    commands = [f"ExecStartPre=-{PROGRAM_PATH} ready ask --once", f"ExecStart={PROGRAM_PATH} ready ask"]
    service = unit(HEAD_SERVICE, "Closes the nodes that are not ready", "network-online.target", [*commands, *_RESTART])
    settings = File(str(ASKED_PATH), stored.text(ASKED_NODES_FORMAT, asked))
    reads = (PROGRAM_PATH, settings.path, service.path)
    return [Folder("/etc/muster"), Program(), settings, service, Service(HEAD_SERVICE, reads)]

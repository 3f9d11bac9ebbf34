"""Which PBS cluster a host is in now. This only looks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress

from ..._core.errors import MusterError
from ..._core.runner import Runner
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import Installation, read_conf
from ..._engine.allegiance import Allegiance
from ..._engine.joining.hosts import is_same_host, is_this_host
from ..._engine.joining.removals import Removals
from ..._host import processes
from .spec import PbsHost

_PLACEHOLDER = "CHANGE_THIS_TO_PBS_SERVER_HOSTNAME"
_SERVER_KEYS = ("PBS_SERVER", "PBS_SERVER_HOST_NAME", "PBS_PRIMARY", "PBS_SECONDARY")
_HEARD = re.compile(rb"ReplyHello|Hello from server|;Job;[0-9]")


def pbs_allegiance(member: PbsHost, runner: Runner) -> Allegiance:
    found, conf = Installation.find(member.own.prefix), read_conf()
    jobs, servers = jobs_here(found), _servers(conf)
    lacks = _lacks(found, runner) if member.is_head else ""
    ours = [member.head_name, *_servers(member.own.conf)]
    if any(is_same_host(name, each) for name in servers for each in ours):
        return Allegiance(joined=bool(jobs) or _may_have_joined(found), jobs=jobs, lacks=lacks)
    # The server's package names the host that it was installed on, which in an image is another one.
    unused = conf.get("PBS_START_SERVER") == "1" and not found.has_datastore and not jobs
    if not servers or unused or (is_this_host(servers[0]) and (member.is_head or not found.has_datastore)):
        return Allegiance(jobs=jobs, lacks=lacks)
    return Allegiance(other=f"the PBS server {servers[0]}", jobs=jobs, lacks=lacks)


def jobs_here(found: Installation) -> list[str]:
    """A job's file outlasts a crash of the host, so without a MoM only those count that still have a process."""
    jobs = sorted(path.stem for path in found.private("mom").glob("jobs/*.JB"))
    if not jobs or found.pid_of("mom"):
        return jobs
    return processes.found_in("environ", r"(?:\A|\0)PBS_JOBID=([^\0]+)")


def _servers(conf: Mapping[str, str]) -> list[str]:
    names = (conf.get(key, "").partition(":")[0] for key in _SERVER_KEYS)
    return [name for name in names if name not in ("", _PLACEHOLDER)]


def _lacks(found: Installation, runner: Runner) -> str:
    if not found.has_datastore:
        return f"has no PBS datastore in {found.home}"
    # A server that starts without its datastore makes an empty one.
    with suppress(MusterError):
        if found.pid_of("server") and not Removals.of("pbs").read() and not Pbs(runner, found).vnodes():
            return "has a PBS server that knows no node"
    return ""


def _may_have_joined(found: Installation) -> bool:
    """A server answers only the MoMs that it knows, and they log that. One that keeps no log may have joined."""
    if not (found.private("mom") / "mom.lock").exists():
        return False
    logs = sorted(found.private("mom").parent.glob("mom_logs/" + "[0-9]" * 8), reverse=True)
    for path in logs:
        with suppress(OSError), path.open("rb") as lines:
            if any(map(_HEARD.search, lines)):
                return True
    return not logs

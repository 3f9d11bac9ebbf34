"""The changes to a PBS host's files that would end or lose a job. Each is refused before anything is written."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.hostlist import fold
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import CONF_PATH, Installation
from ..._engine.joining.admission import HOLD_MARK
from ..._engine.joining.hosts import check_room
from .allegiance import jobs_here

# With any other key changed, MoMs may no longer reach the server, which then requeues or ends their jobs.
_SERVERS_OWN_KEY = re.compile(
    r"PBS_(START_MOM|MOM_HOME|CORE_LIMIT|LOCALLOG|SYSLOG|SYSLOGSEVR|LOG_HIGHRES_TIMESTAMP|COMM_LOG_EVENTS|COMM_THREADS"
    r"|SCHED_THREADS|MAIL_HOST_NAME|SMTP_SERVER_NAME|TMPDIR|CP|RCP|SCP|SCP_ARGS)"
)
# These also lose the jobs that wait: they are the datastore's place, and the name that is part of each job's id.
_STATE_KEYS = {"PBS_HOME", "PBS_DATA_SERVICE_HOST", "PBS_DATA_SERVICE_PORT", "PBS_SERVER", "PBS_SERVER_HOST_NAME"}
# A MoM exits at a line that it cannot read, and applies a limit such as $enforce or $wallmult to running jobs.
_HARMLESS_LINE = re.compile(
    r"(#.*)?|\$usecp\s+[^\s:]+:/\S*\s+/\S*|\$logevent\s+(0x[0-9a-fA-F]+|[0-9]+)"
    r"|\$(prologalarm|min_check_poll|max_check_poll)\s+[1-9][0-9]*|\$(ideal|max)_load\s+[0-9]+(\.[0-9]+)?"
)


def check_mom(name: str, found: Installation, keys: list[str], lines: set[str]) -> None:
    """Refuses a change that would end a job on this MoM.

    `keys` of pbs.conf and `lines` of the MoM's configuration are about to change.
    """
    jobs = jobs_here(found)
    if not jobs:
        return
    drain = "Drain it first, and run again once it is empty."
    if not found.pid_of("mom"):
        raise MusterError(
            f"pbs_mom does not run on {name}, and starting it would requeue or end job {some_of(jobs)}, which still "
            f"does. Start it there with `{found.prefix}/sbin/pbs_mom -p`, which keeps a job of one host, and run again."
        )
    if keys:
        raise MusterError(
            f"{name} needs another {', '.join(keys)} in {CONF_PATH}, and the restart would kill its jobs "
            f"({some_of(jobs)}). {drain}"
        )
    if risky := sorted(line for line in lines if not _HARMLESS_LINE.fullmatch(line.strip())):
        raise MusterError(
            f"{name} runs job {some_of(jobs)}, which a change of `{some_of(risky, separator='`, `')}` in "
            f"pbs_mom_config may end: a MoM applies it to running jobs, and exits if it cannot read it. {drain}"
        )


def check_server(name: str, pbs: Pbs, keys: list[str], wanted: Mapping[str, str]) -> None:
    """Refuses a restart of the server that would lose a job or a drain.

    `keys` of pbs.conf are about to change to what is `wanted`.
    """
    found = pbs.installation
    if not keys or not found.has_datastore:
        return
    home = Path(wanted["PBS_HOME"])
    if not Installation(found.prefix, home).has_datastore:
        raise MusterError(
            f"PBS_HOME of {name} is to be {home}, which has no datastore, so the server would forget every job, node "
            f"and queue. Stop PBS, move {found.home} there, change {CONF_PATH} to match, and run again."
        )
    risky = [key for key in keys if not _SERVERS_OWN_KEY.fullmatch(key)]
    if not found.pid_of("server"):
        if risky:
            raise MusterError(
                f"{name} needs another {', '.join(risky)} in {CONF_PATH}, and its server is down, so it cannot say "
                "which jobs that would end. Start it and run again, or make that change by hand."
            )
        return
    check_room(found.home, name)
    if risky:
        _check_no_jobs(name, pbs, risky)
    if by_hand := [each.name for each in pbs.vnodes() if "offline" in each.states and HOLD_MARK not in each.available]:
        raise MusterError(
            f"{name} needs another {', '.join(keys)} in {CONF_PATH}, and the restart would open {fold(by_hand)}, which "
            f"someone set offline. Resume it, or have Muster keep it offline: "
            f"qmgr -c 'set node {by_hand[0]} resources_available.{HOLD_MARK}=maintenance'."
        )


def _check_no_jobs(name: str, pbs: Pbs, keys: list[str]) -> None:
    jobs, unreadable = pbs.jobs()
    waiting_too = not _STATE_KEYS.isdisjoint(keys)
    at_stake = [job.id for job in jobs if job.state not in ("F", "X", "M") and (waiting_too or job.is_placed)]
    if at_stake or unreadable:
        raise MusterError(
            f"{name} needs another {', '.join(keys)} in {CONF_PATH}, with which the server would lose job "
            f"{some_of([*at_stake, *unreadable])}. "
            + ("Run again when no job is left." if waiting_too else "Drain all nodes, and run again when none runs.")
        )

"""What a PBS host should have. Stopping a MoM kills its jobs, so a busy one is never restarted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..clock import Clock
from ..errors import MusterError
from ..files import read_text
from ..joining.admission import HOLD_MARK
from ..joining.hosts import HEADER, Member, inspect_member, package_stage, unit
from ..manifest import File, Folder, Manifest, Service
from ..pbs.installation import CONF_PATH, Installation, parse_conf, with_settings
from ..runner import Runner

_BEGIN, _END = "# BEGIN muster.hpc\n", "# END muster.hpc\n"
_RESTORE_DRAINS = "/etc/muster/pbs-restore-drains"
_ONCE = ("Type=oneshot", "RemainAfterExit=yes")


def inspect_pbs_host(member: Member, runner: Runner, clock: Clock) -> dict[str, Any]:
    found = Installation.find(member.own["prefix"])
    return inspect_member(member, install_stage(member), lambda: _daemons_stage(member, found), runner, clock)


def install_stage(member: Member) -> Manifest:
    prefix = Installation.find(member.own["prefix"]).prefix
    daemon, variable = ("pbs_server", "server_packages") if member.is_head else ("pbs_mom", "execution_packages")
    if (prefix / "sbin" / daemon).exists():
        return Manifest()
    if not member.own[variable] and not member.own["repository"]:
        raise MusterError(
            f"{member.name} has no {prefix}/sbin/{daemon}, and no distribution packages OpenPBS. "
            f"Give pbs_repository, or a URL or a file in pbs_{variable}."
        )
    default = "openpbs-server" if member.is_head else "openpbs-execution"
    return package_stage("pbs", member.own[variable] or [default], member.own["repository"])


def mom_config(text: str, server: str, lines: Sequence[str]) -> str:
    """Ours go in a block. PBS's start script appends $restrict_user_maxsysid unless some line has it."""
    kept = re.sub(f"(?s){_BEGIN}.*?{_END}", "", text.replace("\r\n", "\n"))
    kept += "" if not kept or kept.endswith("\n") else "\n"
    ours = [f"$clienthost {server}", *lines]
    if not re.search(r"^\$restrict_user_maxsysid", "\n".join([kept, *ours]), re.MULTILINE):
        ours.append("$restrict_user_maxsysid 999")
    return kept + _BEGIN + "".join(f"{line}\n" for line in ours) + _END


def _daemons_stage(member: Member, found: Installation) -> Manifest:
    conf = read_text(CONF_PATH) or ""
    wanted = with_settings(conf, _conf_settings(member, parse_conf(conf), found))
    must_restart = parse_conf(wanted) != parse_conf(conf)
    if must_restart and found.pid_of("mom") and any((found.home / "mom_priv/jobs").glob("*.JB")):
        raise MusterError(
            f"{member.name} needs another {CONF_PATH}, and the restart would kill its jobs. Drain it first."
        )
    daemons = ["server", "sched"] * member.is_head + ["mom"] * member.is_node
    service = Service(
        "pbs",
        outdated=must_restart,
        incomplete=not all(map(found.pid_of, daemons)),
        port=15001 if member.is_head else 15002,
    )
    stage = Manifest(folders=[Folder("/etc/muster")], files=[File(str(CONF_PATH), wanted)], services=[service])
    if member.is_node:
        config, lock = (found.home / "mom_priv" / name for name in ("config", "mom.lock"))
        text = mom_config(read_text(config) or "", member.head_name, member.own["mom_config"])
        reread = f"ExecStart=/bin/sh -c 'if [ {config} -nt {lock} ]; then kill -HUP $$(cat {lock}); fi'"
        stage.files.extend(
            [
                File(str(config), text),
                unit("muster-pbs-reread", "Have the MoM read its configuration", "pbs.service", (*_ONCE, reread)),
            ]
        )
        stage.services.append(Service("muster-pbs-reread", reads=(str(config),)))
    if member.is_head:
        retry = (f"ExecStart={_RESTORE_DRAINS}", "TimeoutStartSec=600")
        stage.files.append(File(_RESTORE_DRAINS, _restore_drains(found), mode="0755"))
        stage.files.append(
            unit(
                "muster-pbs-drains",
                "Restore the drains that PBS forgets",
                "pbs.service",
                (*_ONCE, *retry),
                "pbs.service",
            )
        )
        stage.services.append(Service("muster-pbs-drains", reads=(_RESTORE_DRAINS,)))
    return stage


def _conf_settings(member: Member, present: dict[str, str], found: Installation) -> dict[str, str]:
    settings = {"PBS_EXEC": str(found.prefix), "PBS_HOME": str(found.home), "PBS_START_MOM": str(int(member.is_node))}
    # A server that is set up keeps its name, which is part of every job's id.
    if (
        not (member.is_head and found.pid_of("server"))
        and present.get("PBS_SERVER", "").partition(".")[0] != member.head_name
    ):
        settings["PBS_SERVER"] = member.head_name
    if member.is_head:
        settings |= dict.fromkeys(("PBS_START_SERVER", "PBS_START_SCHED", "PBS_START_COMM"), "1")
    return {**settings, **member.own["conf"]}


def _restore_drains(found: Installation) -> str:
    qmgr = found.prefix / "bin/qmgr"
    return f"""#!/bin/sh
{HEADER}for try in $(seq 60); do {qmgr} -c 'list server' >/dev/null 2>&1 && break; sleep 1; done
{qmgr} -c 'list node @default resources_available' 2>/dev/null |
    awk '/^Node / {{ node = $2 }}
        $1 == "resources_available.{HOLD_MARK}" {{ print "set node " node " state+=offline" }}' |
    {qmgr}
"""

"""What a PBS host should have. Stopping a MoM kills its jobs, so a busy one is never restarted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.runner import Runner
from ..._drivers.pbs import installation
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import Installation, parse_conf, with_settings
from ..._engine.joining.admission import HOLD_MARK
from ..._engine.joining.hosts import is_same_host
from ..._engine.mass_removal import Removal, check_everyday
from ..._engine.repository import repository_files
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import File, Folder
from ..._engine.resources.services import UNIT_FOLDER, Service, unit
from ..._engine.resources.system import Package, PackageFile
from ..._host import network
from ..._host.packages import Distribution
from ..cluster_base import home
from ..readiness.stages import pbs_prologue
from . import hazards, output
from .spec import PbsHost

_BEGIN, _END = "# BEGIN muster.hpc\n", "# END muster.hpc\n"
_SYSTEM_USERS = "$restrict_user_maxsysid 999"
_RESTORE_DRAINS = "/etc/muster/pbs-restore-drains"
_ONCE = ("Type=oneshot", "RemainAfterExit=yes")
# A MoM that starts before /home is there takes jobs, and they fail. RequiresMountsFor would stop one that has jobs.
_WAIT_FOR_HOME = f"""{HEADER}[Unit]
After=muster-home.service
StartLimitIntervalSec=0

[Service]
ExecStartPre=/bin/sh -c '! systemctl --quiet is-enabled muster-home || findmnt --mountpoint {home.HOME}'
Restart=on-failure
RestartSec=5
"""


def install_stage(member: PbsHost, distribution: Distribution) -> list[Resource]:
    own, prefix = member.own, Installation.find(member.own.prefix).prefix
    if member.is_head:
        program, part, sources = "sbin/pbs_server", "server", own.server_packages
    elif member.is_node:
        program, part, sources = "sbin/pbs_mom", "execution", own.execution_packages
    else:
        program, part, sources = "bin/qsub", "client", own.client_packages
    if (prefix / program).exists():
        return []
    if not sources and not own.repository:
        raise MusterError(
            f"{member.name} has no {prefix}/{program}, and no distribution packages OpenPBS. "
            f"Give pbs_repository, or a URL or a file in pbs_{part}_packages."
        )
    packages = [PackageFile(each) if "/" in each else Package(each) for each in sources or [f"openpbs-{part}"]]
    return [Folder("/etc/muster"), *repository_files("pbs", [own.repository], distribution), *packages]


def mom_config(text: str, server: str, lines: Sequence[str]) -> str:
    """Ours go in a block. PBS's start script appends $restrict_user_maxsysid unless some line has it."""
    kept = re.sub(f"(?s){_BEGIN}.*?{_END}", "", text.replace("\r\n", "\n"))
    kept += "" if not kept or kept.endswith("\n") else "\n"
    ours = [f"$clienthost {server}", *lines]
    if not re.search(r"^\$restrict_user_maxsysid", "\n".join([kept, *ours]), re.MULTILINE):
        ours.append(_SYSTEM_USERS)
    return kept + _BEGIN + "".join(f"{line}\n" for line in ours) + _END


def daemons_stage(member: PbsHost, found: Installation, runner: Runner) -> list[Resource]:
    conf = read_text(installation.CONF_PATH) or ""
    present = parse_conf(conf)
    wanted = with_settings(conf, _conf_settings(member, present, found))
    settings = parse_conf(wanted)
    keys = [key for key, value in settings.items() if present.get(key) != value]
    # Where the MoM will look once it runs on these settings.
    config = Path(settings.get("PBS_MOM_HOME") or settings["PBS_HOME"], "mom_priv/config")
    lock, before = config.with_name("mom.lock"), read_text(config) or ""
    text = mom_config(before, member.head_name, _mom_lines(member, before)) if member.is_node else before
    _check_mom_config(member, before, text)
    hazards.check_mom(member.name, found, keys, _site_lines(before, member) ^ _site_lines(text, member))
    if member.is_head:
        hazards.check_server(member.name, Pbs(runner, found), keys, settings)
    stage: list[Resource] = [Folder("/etc/muster"), File(str(installation.CONF_PATH), wanted)]
    if not (member.is_head or member.is_node):
        return stage
    daemons = ["server", "sched"] if member.is_head else []
    if member.is_node:
        daemons.append("mom")
    key, usual = ("PBS_BATCH_SERVICE_PORT", 15001) if member.is_head else ("PBS_MOM_SERVICE_PORT", 15002)
    service = Service(
        "pbs",
        outdated=bool(keys),
        incomplete=not all(map(found.pid_of, daemons)),
        port=int(settings[key]) if settings.get(key, "").isdecimal() else usual,
    )
    stage.append(service)
    if member.is_node:
        reread = f"ExecStart=/bin/sh -c 'if [ {config} -nt {lock} ]; then kill -HUP $$(cat {lock}); fi'"
        stage.extend(
            [
                File(str(config), text),
                unit("muster-pbs-reread", "Have the MoM read its configuration", "pbs.service", (*_ONCE, reread)),
            ]
        )
        stage.append(Service("muster-pbs-reread", reads=(str(config),)))
        stage += pbs_prologue(config.with_name("prologue"))
    if not member.is_head and home.has_our_mount():
        stage.append(File(f"{UNIT_FOLDER}/pbs.service.d/muster-home.conf", _WAIT_FOR_HOME))
    if member.is_head:
        retry = (f"ExecStart={_RESTORE_DRAINS}", "TimeoutStartSec=600")
        stage.append(File(_RESTORE_DRAINS, _restore_drains(found), mode="0755"))
        stage.append(
            unit(
                "muster-pbs-drains",
                "Restore the drains that PBS forgets",
                "pbs.service",
                (*_ONCE, *retry),
                "pbs.service",
            )
        )
        stage.append(Service("muster-pbs-drains", reads=(_RESTORE_DRAINS,)))
    return stage


def _mom_lines(member: PbsHost, config: str) -> list[str]:
    """The first $usecp that matches counts, so the site's own come first."""
    folders = member.own.shared_folders
    if folders is None:
        folders = output.shared_folders({} if member.is_head else member.head_volumes, config)
    return [*member.own.mom_config, *map(output.usecp_line, folders)]


def loses_output(member: PbsHost, resources: Sequence[Resource]) -> bool:
    """Whether the MoM that these resources set up cannot copy into /home, and nobody has said what is shared."""
    configs = (each.content for each in resources if isinstance(each, File) and each.path.endswith("mom_priv/config"))
    is_told = member.is_head or member.own.shared_folders is not None
    return not is_told and any(not output.delivers_home(str(text)) for text in configs)


def _conf_settings(member: PbsHost, present: dict[str, str], found: Installation) -> dict[str, str]:
    settings = {"PBS_EXEC": str(found.prefix), "PBS_HOME": str(found.home), "PBS_START_MOM": str(int(member.is_node))}
    if not (member.is_head or member.is_node) and found.pid_of("mom"):
        # It has left the compute group, and is still a node until it is removed.
        del settings["PBS_START_MOM"]
    server = present.get("PBS_SERVER", "").partition(":")[0]
    # A server that is set up keeps its name, which is part of every job's id.
    if not (member.is_head and found.pid_of("server")) and not _reaches(server, member.head_name):
        settings["PBS_SERVER"] = member.head_name
    if member.is_head:
        settings |= dict.fromkeys(("PBS_START_SERVER", "PBS_START_SCHED", "PBS_START_COMM"), "1")
    return {**settings, **member.own.conf}


def _reaches(server: str, head_name: str) -> bool:
    """Another spelling that works is not worth a restart."""
    if server.partition(".")[0] == head_name:
        return True
    return bool(server and network.addresses_of(server)) and server != "localhost" and is_same_host(server, head_name)


def _site_lines(config: str, member: PbsHost) -> set[str]:
    """Without those that Muster and PBS's start script add unasked."""
    return set(config.splitlines()) - {f"$clienthost {member.head_name}", _SYSTEM_USERS}


def _check_mom_config(member: PbsHost, before: str, after: str) -> None:
    block = "".join(re.findall(f"(?s){_BEGIN}(.*?){_END}", before.replace("\r\n", "\n")))
    had, stays = ({line.split()[0] for line in _site_lines(text, member) if line.strip()} for text in (block, after))
    if not member.own.allow_removals:
        check_everyday([Removal.between(f"settings of pbs_mom_config on {member.name}", had, stays)])


def _restore_drains(found: Installation) -> str:
    qmgr = found.prefix / "bin/qmgr"
    return f"""#!/bin/sh
{HEADER}for try in $(seq 60); do {qmgr} -c 'list server' >/dev/null 2>&1 && break; sleep 1; done
{qmgr} -c 'list node @default resources_available' 2>/dev/null |
    awk '/^Node / {{ node = $2 }}
        $1 == "resources_available.{HOLD_MARK}" {{ print "set node " node " state+=offline" }}' |
    {qmgr}
"""

"""What a host has that takes its users from the directory."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._core import stored
from ..._core.files import read_text
from ..._core.records import dataclass
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import Comparison, Difference, Resource
from ..._engine.resources.files import PROGRAM_PATH, File, Folder, Program, Unwanted
from ..._engine.resources.services import Service, trigger, unit
from ..._engine.resources.system import Command, Package
from . import access, sssd_conf
from .connecting import SssdConf
from .spec import SYNC_FORMAT, SYNC_PATH, SYNC_SERVICE, DirectoryHost, Sync

INSTALL = install_stage("Install SSSD")
CONNECT = Stage("connect", "Connect to the directory, and look a user up", "the directory to answer")
ADMIT = Stage("admit", "Say who may log in, and have people follow the directory", "the first sync")
_PACKAGES = {"apt": "sssd-ldap libnss-sss libpam-sss ldap-utils", "dnf": "sssd-ldap authselect openldap-clients"}
# Debian enables these, and they fail beside the services that sssd.conf lists.
_SOCKETS = ("sssd-nss.socket", "sssd-pam.socket", "sssd-pam-priv.socket", "sssd-ssh.socket")
_TIMER = f"{SYNC_SERVICE}.timer"


@dataclass(frozen=True)
class FirstSync(Resource):
    """On new settings. Its problems fail no host, since the rest of the run may be what mends them."""

    def compare(self, seen: Comparison) -> Difference | None:
        if str(SYNC_PATH) not in seen.rewritten:
            return None
        return Difference(self, Change("sync", "with the directory"), "It has not synced on the declared settings")

    def apply(self, seen: Comparison) -> None:
        from .sync import sync

        sync(seen.machine)


def directory_stages(host: DirectoryHost, machine: Machine) -> Iterator[Contents]:
    connection, manager = host.connection, machine.distribution.manager
    groups = machine.read(host.login_groups, list[str]) if host.login_groups else None
    settings = machine.read(host.sync, Sync) if host.sync else None
    yield Contents(INSTALL, list(map(Package, _PACKAGES[manager].split())))
    authority = [File(connection.authority_path, connection.authority)] if connection.authority else []
    sockets = [Service(name, running=False) for name in _SOCKETS if manager == "apt"]
    yield Contents(CONNECT, [Folder("/etc/muster"), *authority, *sockets, *_asking_sssd(manager), SssdConf(connection)])
    admitting = [*access.pam_rules(groups), *access.ssh_keys(host.name, host.takes_keys, machine)]
    yield Contents(ADMIT, [Service("sssd"), *admitting, *_syncing(settings)])


def _asking_sssd(manager: str) -> list[Resource]:
    """Debian's packages see to this when they are installed."""
    if sssd_conf.is_asked_for_users():
        return []
    if manager == "dnf":
        # It keeps a copy of the files that it replaces.
        choose = ["authselect", "select", "sssd", "--force"]
        return [Command(choose, "Users are not looked up through SSSD", Change("choose", "authselect's profile sssd"))]
    text = re.sub(
        r"(?m)^((?:passwd|group):(?![^#\n]*\bsss\b)[^#\n]*?)(?=[ \t]*(#|$))",
        r"\1 sss",
        read_text(sssd_conf.NSSWITCH) or "",
    )
    return [File(str(sssd_conf.NSSWITCH), text)]


def _syncing(settings: Sync | None) -> list[Resource]:
    if not settings:
        return [Service(_TIMER, running=False), Unwanted(str(SYNC_PATH))] if SYNC_PATH.exists() else []
    service = ["Type=oneshot", f"ExecStart={PROGRAM_PATH} directory sync", "TimeoutStartSec=3600"]
    service += [
        "# systemd's own lines at each start would bury the changes.",
        "LogLevelMax=notice",
        "SyslogLevel=notice",
    ]
    pauses = [f"OnActiveSec={min(settings.seconds, 30)}", f"OnUnitInactiveSec={settings.seconds}", "AccuracySec=1"]
    timer = trigger(_TIMER, "Has people follow the directory", pauses)
    return [
        Program(),
        File(str(SYNC_PATH), stored.text(SYNC_FORMAT, settings)),
        unit(SYNC_SERVICE, "Makes homes, and keeps Slurm's accounts", "network-online.target sssd.service", service),
        timer,
        Service(_TIMER, (timer.path,)),
        FirstSync(),
    ]

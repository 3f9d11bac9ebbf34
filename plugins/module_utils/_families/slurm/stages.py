"""What each host of a Slurm cluster should have, in the three stages in which it is applied."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path, PurePosixPath

from ..._core.files import read_text
from ..._core.hostlist import expand
from ..._core.records import dataclass
from ..._engine.repository import repository_files
from ..._engine.resources.base import Resource
from ..._engine.resources.files import File, Folder, Program, Secret, Unwanted
from ..._engine.resources.services import Service
from ..._engine.resources.system import Hold, Package, User
from ..._host import mariadb
from ..._host.packages import Distribution
from . import health, job_scripts, mail, packages, pam, rest
from .defaults import JWT_KEY_FILE
from .host import DAEMONS, SCRIPTS, SlurmHost
from .keys import MUNGE_KEY_PATH
from .live import Live
from .record import HOME
from .render import FILE_NAMES, HEADER
from .units import foreground, log_rotation, unit, unit_path

# Debian's, so that a cluster of mixed distributions agrees by itself.
DEFAULT_SLURM_ID = 64030
CACHED_CONF = "/run/slurm/conf/slurm.conf"
# /run is empty after a boot, until slurmd has reached its controller.
KEPT_CONF = "/var/spool/slurmd/conf-cache/slurm.conf"
_OURS = "/etc/muster"
_GENERATION = f"{_OURS}/slurmd-generation"
_MARIADB_CONF = {"apt": "/etc/mysql/mariadb.conf.d/60-muster.cnf", "dnf": "/etc/my.cnf.d/muster.cnf"}
_KEEP_CACHED_CONF = ("RuntimeDirectory=slurm", "RuntimeDirectoryPreserve=yes")


@dataclass(frozen=True)
class Installed:
    """The host's Slurm, and what else the later stages depend on."""

    release: tuple[int, int]
    conf_dir: str
    programs: dict[str, str]
    plugins: frozenset[str] = frozenset()
    memory_mb: int = 4096
    cached_conf_digest: str = ""
    nvidia_smi: str | None = None
    pam: dict[str, str] = field(default_factory=dict)  # sshd's PAM file and those that it includes, by name
    ansible_users: tuple[str, ...] = ()


def wanted_users(member: SlurmHost, live: Live) -> list[User]:
    uid, gid = live.slurm_ids or (DEFAULT_SLURM_ID, DEFAULT_SLURM_ID)
    users = [User(member.slurm_user, member.ids.get("slurm_uid", uid), member.ids.get("slurm_gid", gid))]
    if member.ids.keys() & {"slurm_munge_uid", "slurm_munge_gid"}:
        users.append(User("munge", member.ids.get("slurm_munge_uid"), member.ids.get("slurm_munge_gid")))
    return users + ([User(rest.USER)] if member.has("rest") else [])


def install_stage(
    member: SlurmHost, live: Live, distribution: Distribution, installed: dict[str, str]
) -> list[Resource]:
    return [
        *wanted_users(member, live),
        *repository_files("slurm", [member.repository, *member.repositories], distribution),
        *packages.system_packages(member, distribution),
        *packages.wanted_slurm(member, distribution, installed, live.version),
        *(rest.proxy_packages() if member.rest_tls else []),
        *_database_client(member, distribution),
    ]


def _database_client(member: SlurmHost, distribution: Distribution) -> list[Resource]:
    """To check and to back up a site's own server."""
    if not member.has("database") or member.own_database_server or mariadb.client():
        return []
    return [Package("mariadb-client" if distribution.manager == "apt" else "mariadb")]


def has_left(member: SlurmHost, live: Live) -> bool:
    return member.parts == ["compute"] and member.node_name in expand(live.removed)


def leaving(member: SlurmHost, conf_dir: str) -> list[Resource]:
    """For a removed node. Another of its groups may still need the key."""
    if member.parts != ["compute"]:
        return [Service("slurmd", running=False)]
    copies = [Path(conf_dir, name) for name in FILE_NAMES]
    ours = [str(path) for path in copies if (read_text(path) or "").startswith(HEADER)]
    return [
        *(Service(name, running=False) for name in ("slurmd", "munge")),
        *map(Unwanted, (MUNGE_KEY_PATH, CACHED_CONF, KEPT_CONF, *ours)),
    ]


def base_stage(
    member: SlurmHost, live: Live, host: Installed, distribution: Distribution, installed: dict[str, str]
) -> list[Resource]:
    """All that must be in place before slurmdbd and slurmctld start, or a new slurm.conf refers to it."""
    user = member.slurm_user
    stage: list[Resource] = [
        Hold(packages.held_packages(member, distribution, installed)),
        Folder(_OURS),
        Folder(host.conf_dir, only_if_missing=True),
        Secret("munge", MUNGE_KEY_PATH, "munge", live.key_digests["munge"]),
        Service("munge", reads=(MUNGE_KEY_PATH,)),
    ]
    if packages.EPEL_MARK in installed and member.has(*DAEMONS):
        # rpm would bring back a file that is removed, and leaves one that is changed.
        stage.append(
            File("/etc/logrotate.d/slurm", f"{HEADER}# Each daemon has a file. logrotate skips a log that two name.\n")
        )
    if member.prefix:
        stage.append(File("/etc/profile.d/muster-slurm.sh", f'{HEADER}PATH="{member.prefix}/bin:$PATH"\n'))
    if member.is_controller or member.has("database"):
        stage.append(Secret("jwt", f"{host.conf_dir}/{JWT_KEY_FILE}", user, live.key_digests["jwt"]))
    if member.is_controller:
        stage.extend(mail.resources(member))
    elif member.has("login"):
        stage.append(Program())
    if member.has("primary"):
        stage.append(_slurmctld_unit(member, host, f"{host.conf_dir}/{HOME}"))
    if member.has("compute"):
        _add_scripts(stage, member)
    if member.has("database"):
        service = (f"User={user}", "RuntimeDirectory=slurmdbd", f"Environment=SLURM_CONF={host.conf_dir}/slurm.conf")
        command = f"{host.programs['slurmdbd']} -D -s"
        stage.append(unit("slurmdbd", command, after="mariadb.service", service=service))
        stage.extend([log_rotation("slurmdbd", member.database_log, user)] if member.database_log else [])
    if member.has("database") and member.own_database_server:
        tuning = File(_MARIADB_CONF[distribution.manager], _mariadb_tuning(host.memory_mb))
        stage.append(tuning)
        stage.append(Service("mariadb", reads=(tuning.path,)))
    return stage


def daemons_stage(member: SlurmHost, live: Live, host: Installed) -> list[Resource]:
    """All that follows from the configuration that slurmctld has accepted."""
    stage: list[Resource] = []
    is_node = member.has("compute") and member.node_name not in expand(live.removed)
    uses_sackd = member.wants_sackd and "sackd" in host.programs
    fetches = fetches_configuration(member, host) and (is_node or uses_sackd)
    copies = _add_configuration(stage, member, live, host, fetches)
    outdated = fetches and host.cached_conf_digest != live.slurm_conf_digest
    jwt_key = f"{host.conf_dir}/{JWT_KEY_FILE}"
    if member.has("database"):
        stage.append(Service("slurmdbd", (unit_path("slurmdbd"), jwt_key), log_file=member.database_log or None))
    if member.is_controller:
        _add_slurmctld(stage, member, live, host, (unit_path("slurmctld"), jwt_key, *copies))
    if is_node:
        stage += _proven_scripts(member, live)
        _add_slurmd(stage, member, live, host, copies, outdated)
    elif member.has("compute"):
        stage.append(Service("slurmd", running=False))
    if member.has("compute"):
        stage.extend(health.resources(member))
        stage.extend(pam.files(member, host.pam, host.ansible_users))
    if uses_sackd:
        command = f"{host.programs['sackd']} --systemd --conf-server {_conf_server(live)}"
        stage.append(unit("sackd", command, kind="notify", service=(f"User={member.slurm_user}", *_KEEP_CACHED_CONF)))
        stage.append(Service("sackd", (unit_path("sackd"),), outdated=outdated))
    elif member.has("login") and "sackd" in host.programs:
        # It would hold slurmd's port, or keep a configuration that nothing refreshes.
        stage.insert(0, Service("sackd", running=False))
    if member.has("rest"):
        stage.extend(rest.daemons(member, live, host.programs["slurmrestd"], host.conf_dir, host.plugins))
    return stage


def fetches_configuration(member: SlurmHost, host: Installed) -> bool:
    by_slurmd = member.configless and member.has("compute") and not member.has("primary", "backup", "rest")
    return by_slurmd or (member.wants_sackd and "sackd" in host.programs)


def _add_configuration(
    stage: list[Resource], member: SlurmHost, live: Live, host: Installed, fetches: bool
) -> tuple[str, ...]:
    """A host that does not fetch the configuration gets a copy. Gives the copies' paths."""
    if member.has("primary"):
        return ()
    if fetches:
        # Clients prefer this file to the fetched one.
        stage.append(Unwanted(f"{host.conf_dir}/slurm.conf", ours=HEADER))
        return ()
    names = [name for name in FILE_NAMES if name in live.files and (member.is_controller or name.endswith(".conf"))]
    stage.extend(File(f"{host.conf_dir}/{name}", live.files[name]) for name in names)
    return tuple(f"{host.conf_dir}/{name}" for name in names)


def _slurmctld_unit(member: SlurmHost, host: Installed, home: str) -> File:
    kind, flags = foreground(host.release)
    service = (
        *(f"User={member.slurm_user}", "RuntimeDirectory=slurmctld", "TimeoutStartSec=600"),
        "# Started before its state folder is mounted, slurmctld would forget the queue and kill every job.",
        f"ExecStartPre=+/usr/bin/test -d {home}",
    )
    command = f"{host.programs['slurmctld']} {flags} -f {host.conf_dir}/slurm.conf"
    return unit("slurmctld", command, kind=kind, after="slurmdbd.service", service=service)


def _add_slurmctld(
    stage: list[Resource], member: SlurmHost, live: Live, host: Installed, reads: tuple[str, ...]
) -> None:
    log_file = live.settings.get("SlurmctldLogFile")
    if member.has("backup"):
        stage.append(_slurmctld_unit(member, host, f"{live.state_folder}/{HOME}"))
    if log_file:
        stage.append(Folder(str(PurePosixPath(log_file).parent), member.slurm_user, only_if_missing=True))
        stage.append(File(log_file, "", member.slurm_user, "0600", only_if_missing=True))
        stage.append(log_rotation("slurmctld", log_file, member.slurm_user))
    stage.append(Service("slurmctld", reads, port=controller_port(live), log_file=log_file))


def _add_slurmd(
    stage: list[Resource], member: SlurmHost, live: Live, host: Installed, copies: tuple[str, ...], outdated: bool
) -> None:
    kind, flags = foreground(host.release)
    has_files = copies or member.has("primary")
    source = f"-f {host.conf_dir}/slurm.conf" if has_files else f"--conf-server {_conf_server(live)}"
    service = [
        "# Jobs outlive a restart.",
        "KillMode=process",
        "Delegate=yes",
        "LimitMEMLOCK=infinity",
        "LimitSTACK=infinity",
    ]
    service += _KEEP_CACHED_CONF
    for path in member.required_mounts:
        # The first has an automounter mount it. Until the second passes, the unit tries again.
        service += [
            f"ExecStartPre=-/usr/bin/test -e {path}/.",
            f"ExecStartPre=/usr/bin/findmnt -n --types=noautofs --mountpoint {path}",
        ]
    if devices := live.devices.get(member.node_name):
        service += ["# slurmd exits if a device is missing, so each try first looks for them all."]
        service += [f"ExecStartPre=-{host.nvidia_smi} --list-gpus"] if host.nvidia_smi else []
        service += [f"ExecStartPre=/usr/bin/stat --format= {' '.join(devices)}"]
    command = f"{host.programs['slurmd']} {flags} -N {member.node_name} {source}"
    if live.dynamic_conf:
        command += f' -Z --conf "{live.dynamic_conf}"'
    stage.append(unit("slurmd", command, kind=kind, after="slurmctld.service", service=service))
    stage.append(File(_GENERATION, f"{HEADER}{live.slurmd_generation}\n"))
    spool, log_file = (for_node(live.settings.get(key), member) for key in ("SlurmdSpoolDir", "SlurmdLogFile"))
    stage.append(Folder(spool or "/var/spool/slurmd", only_if_missing=True))
    if log_file:
        stage.append(Folder(str(PurePosixPath(log_file).parent), member.slurm_user, only_if_missing=True))
        stage.append(log_rotation("slurmd", log_file, "root"))
    reads = (unit_path("slurmd"), _GENERATION, *copies)
    stage.append(Service("slurmd", reads, outdated=outdated, port=_port(live, "SlurmdPort", 6818), log_file=log_file))


def _add_scripts(stage: list[Resource], member: SlurmHost) -> None:
    for name, (_setting, value, path) in SCRIPTS.items():
        if value.endswith("*"):
            # A pattern that matches nothing fails the job and drains the node, as on one left out by --limit.
            folder = str(PurePosixPath(value).parent)
            stage.append(Folder(folder))
            stage.append(File(f"{folder}/00-none", f"#!/bin/sh\n{HEADER}", mode="0755"))
        if name not in job_scripts.NAMES:
            stage.append(File(path, member.scripts[name], mode="0755") if name in member.scripts else Unwanted(path))
        elif name in member.scripts:
            stage.append(File(job_scripts.wanted_path(name), member.scripts[name], mode="0755"))
            stage.append(File(path, f"#!/bin/sh\n{HEADER}{job_scripts.chooser(name)}", mode="0755"))
        else:
            stage.extend(map(Unwanted, (path, job_scripts.wanted_path(name), job_scripts.proven_path(name))))


def _proven_scripts(member: SlurmHost, live: Live) -> list[Resource]:
    wanted = job_scripts.digests(member.scripts)
    return [
        File(job_scripts.proven_path(name), member.scripts[name], mode="0755")
        for name, variable in zip(job_scripts.NAMES, job_scripts.VARIABLES)
        if variable in wanted and wanted[variable] == live.settings.get(variable)
    ]


def controller_port(live: Live) -> int:
    return _port(live, "SlurmctldPort", 6817)


def _port(live: Live, key: str, default: int) -> int:
    """The first, where the setting is a range."""
    return int(live.settings.get(key, str(default)).partition("-")[0])


def _conf_server(live: Live) -> str:
    return ",".join(f"{address}:{controller_port(live)}" for address in live.controller_addresses)


def for_node(path: str | None, member: SlurmHost) -> str | None:
    return path and path.replace("%n", member.node_name).replace("%h", member.node_name)


def _mariadb_tuning(memory_mb: int) -> str:
    """What slurmdbd asks for, within about a quarter of the host's memory."""
    pool = next(size for size in (4096, 2048, 1024, 512, 128) if size * 3.5 <= memory_mb or size == 128)
    return f"""{HEADER}[mysqld]
innodb_buffer_pool_size={pool}M
innodb_lock_wait_timeout=900
max_allowed_packet=16M
# It fails slurmdbd's writes, and is on from MariaDB 11.6.2. With "loose", a server that lacks it still starts.
loose_innodb_snapshot_isolation=OFF
"""

"""What the autoscaler's head, a backup controller and a host that is to become an image should each have."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...._core import stored
from ...._core.files import read_text
from ...._drivers.cyclecloud.replies import setting
from ...._engine.cloud.login import HiddenLogin
from ...._engine.family import Contents, Stage, install_stage
from ...._engine.machine import Machine
from ...._engine.resources.base import HEADER, Resource
from ...._engine.resources.files import PROGRAM_PATH, File, Folder, Program, Unwanted
from ...._engine.resources.services import UNIT_FOLDER, Service, trigger, unit
from ...._engine.resources.system import Package
from ...._host.paths import ids_of
from ...._host.tls_files import AUTHORITY, CERTIFICATE, check_has
from ...registry import scheduler_named
from ...slurm.cloud_nodes import HOOKS
from ..settings import CONFIG_PATH, FOLDER, LOGIN_PATH, SETTINGS_FORMAT
from .spec import JOIN_FORMAT, JOIN_PATH, Autoscale, AutoscaleHost, JoinSettings

INSTALL = install_stage("Install what the autoscaler and its images need")
DAEMONS = Stage("daemons", "Set the autoscaler and its images up")
_NAME = "muster-autoscale"
_AFTER = "network-online.target"


def autoscale_stages(cluster: Autoscale, member: AutoscaleHost, machine: Machine) -> Iterator[Contents]:
    if member.part == "other":
        yield Contents(DAEMONS, _former_controller(cluster))
        return
    stage: list[Resource] = [Folder("/etc/muster"), Folder(str(FOLDER)), Program()]
    if member.join:
        image = scheduler_named(member.scheduler).image_resources(
            member.join.member, machine, cluster.slurm_ids, cluster.slurm_version
        )
        yield Contents(INSTALL, image.install)
        if member.join.head and not machine.dry_run:
            check_has(AUTHORITY, member.name)
        yield Contents(DAEMONS, [*stage, *image.finish, *_boot_resources(member.join)])
        return
    yield Contents(INSTALL, [Package("python3-requests")])
    stage.append(HiddenLogin())
    if member.scheduler == "slurm":
        script = f'#!/bin/sh\n{HEADER}exec {PROGRAM_PATH} scale {{}} "$@"\n'
        stage.extend(File(path, script.format(Path(path).name), mode="0755") for path in HOOKS.values())
    # A backup has the login once CycleCloud has taken it from there. Until then, its services could not start.
    is_expected = member.mode != "off" and (machine.dry_run or machine.examining)
    if member.part == "head" or LOGIN_PATH.exists() or is_expected:
        if member.scheduler == "slurm" and not machine.dry_run:
            check_has(CERTIFICATE, member.name)
        _add_cycle(stage, member)
    yield Contents(DAEMONS, stage)


def _stored_settings() -> Any:
    """Those that cannot be read are no fault of a host that should have none."""
    try:
        return json.loads(read_text(CONFIG_PATH) or "{}")
    except ValueError:
        return {}


def _former_controller(cluster: Autoscale) -> list[Resource]:
    """What a host gives up that was a controller beside today's primary. The head of another cluster keeps all.

    Its settings hold no secret, and stay, so that a run that is cut short here is finished by the next.
    """
    config = _stored_settings()
    controllers = setting(config, "muster.node.controller_addresses", ())
    if cluster.primary_address not in controllers or setting(config, "cluster_name") != cluster.cloud_cluster:
        return []
    services = (f"{_NAME}.timer", f"{_NAME}.path", "muster-keys")
    return [Unwanted(str(LOGIN_PATH)), *(Service(name, running=False) for name in services)]


def _add_cycle(stage: list[Resource], member: AutoscaleHost) -> None:
    runs, wake = member.mode != "off", f"/run/{_NAME}/wake"
    cycle = ["Type=oneshot", f"ExecStartPre=-/bin/rm -f {wake}", f"ExecStart={PROGRAM_PATH} scale autoscale"]
    cycle += [
        "TimeoutStartSec=3600",
        "# systemd's own lines at each start would bury the decisions.",
        "LogLevelMax=notice",
        "SyslogLevel=notice",
    ]
    timer = _trigger("timer", ["OnActiveSec=1", f"OnUnitInactiveSec={member.interval}", "AccuracySec=1"])
    stage.extend(
        [
            File(str(CONFIG_PATH), stored.text(SETTINGS_FORMAT, member.config)),
            unit(_NAME, "Muster's autoscaler", _AFTER, cycle),
            timer,
        ]
    )
    if member.scheduler == "slurm":
        acts, user = member.mode == "active", member.config["muster"]["node"]["slurm_user"]
        path = _trigger("path", [f"PathExists={wake}"])
        # SlurmUser may not exist yet, and does when slurmctld starts.
        folder = File(
            f"{UNIT_FOLDER}/slurmctld.service.d/{_NAME}.conf",
            f"{HEADER}[Service]\nExecStartPre=+/usr/bin/install -d -m 0700 -o {user} /run/{_NAME}\n",
        )
        service = [f"ExecStart={PROGRAM_PATH} scale serve", "Restart=always", "RestartSec=2", "NoNewPrivileges=yes"]
        service += ["ProtectSystem=strict", "PrivateTmp=yes", "CapabilityBoundingSet=CAP_DAC_OVERRIDE"]
        keys = unit("muster-keys", "Hands the munge key to new VMs", _AFTER, service)
        stage.extend([path, folder, keys])
        stage.extend([Folder(f"/run/{_NAME}", user, "0700")] if ids_of(user) else [])
        reads = (PROGRAM_PATH, str(CONFIG_PATH), str(LOGIN_PATH), keys.path)
        stage.append(Service("muster-keys", reads, running=acts, port=member.config["muster"]["port"]))
        stage.append(Service(f"{_NAME}.path", (path.path,), running=acts))
    stage.append(Service(f"{_NAME}.timer", (timer.path,), running=runs))


def _trigger(kind: str, lines: list[str]) -> File:
    return trigger(f"{_NAME}.{kind}", "Starts a cycle of Muster's autoscaler", lines)


def _boot_resources(join: JoinSettings) -> Iterator[Resource]:
    yield File(str(JOIN_PATH), stored.text(JOIN_FORMAT, join))
    # Not a oneshot, or the boot would wait for it.
    service = [f"ExecStart={PROGRAM_PATH} join"]
    yield unit("muster-join", "Joins this VM to its cluster", f"{_AFTER} remote-fs.target", service)
    yield Service("muster-join", only_at_boot=True)

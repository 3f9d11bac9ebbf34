"""What the autoscaler's head, a backup controller and a host that is to become an image should each have."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...._core import stored
from ...._core.clock import Clock
from ...._core.errors import MusterError
from ...._core.runner import Runner
from ...._drivers.slurm.installation import Installation
from ...._engine.joining.hosts import HEADER, unit
from ...._engine.joining.hosts import Member as JoiningMember
from ...._engine.manifest import PROGRAM_PATH, UNIT_FOLDER, File, Folder, Manifest, Program, Service
from ...._engine.probe import in_two_stages
from ...._host.paths import ids_of
from ...._host.systemd import Systemd
from ...gridengine import inspection as gridengine
from ...pbs import inspection as pbs
from ...slurm.care import image as slurm_image
from ...slurm.cloud_nodes import HOOKS
from ...slurm.head import Head
from ...slurm.live import Live
from ...slurm.member import Member as SlurmMember
from ..settings import CONFIG_PATH, FOLDER, LOGIN_PATH, SETTINGS_FORMAT
from .boot import JOIN_FORMAT, JOIN_PATH, NODE_SERVICES
from .key_server import CERTIFICATE

_NAME = "muster-autoscale"
_AFTER = "network-online.target"


@dataclass(frozen=True)
class Member:
    name: str
    part: str  # head, backup or image
    scheduler: str
    program: dict[str, str]
    mode: str = "active"
    interval: int = 15
    config: dict[str, Any] = field(default_factory=dict)  # a head's autoscale.json, or an image's join.json
    slurm_ids: list[int] = field(default_factory=list)


def inspect_autoscale_host(described: Mapping[str, Any], runner: Runner, clock: Clock) -> dict[str, Any]:
    member = Member(**described)
    stage = Manifest(folders=[Folder("/etc/muster"), Folder(str(FOLDER))], programs=[Program(**member.program)])
    if member.part == "image":
        return in_two_stages(*_image(member, stage, runner, clock), runner, clock)
    if member.scheduler == "slurm":
        script = f'#!/bin/sh\n{HEADER}exec {PROGRAM_PATH} scale {{}} "$@"\n'
        stage.files.extend(File(path, script.format(Path(path).name), mode="0755") for path in HOOKS.values())
    if member.part == "backup":
        return in_two_stages(Manifest(), lambda: stage, runner, clock)
    _add_cycle(stage, member)
    return in_two_stages(
        Manifest(packages={name: name for name in ("python3-requests", "openssl")}), lambda: stage, runner, clock
    )


def _add_cycle(stage: Manifest, member: Member) -> None:
    runs, wake = member.mode != "off", f"/run/{_NAME}/wake"
    cycle = ["Type=oneshot", f"ExecStartPre=-/bin/rm -f {wake}", f"ExecStart={PROGRAM_PATH} scale autoscale"]
    cycle += [
        "TimeoutStartSec=3600",
        "# systemd's own lines at each start would bury the decisions.",
        "LogLevelMax=notice",
        "SyslogLevel=notice",
    ]
    timer = _trigger("timer", ["OnActiveSec=1", f"OnUnitInactiveSec={member.interval}", "AccuracySec=1"])
    stage.files.extend(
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
        stage.files.extend([path, folder, keys])
        stage.folders.extend([Folder(f"/run/{_NAME}", user, "0700")] if ids_of(user) else [])
        reads = (PROGRAM_PATH, str(CONFIG_PATH), str(LOGIN_PATH), str(CERTIFICATE), keys.path)
        stage.services.append(Service("muster-keys", reads, running=acts, port=member.config["muster"]["port"]))
        stage.services.append(Service(f"{_NAME}.path", (path.path,), running=acts))
    stage.services.append(Service(f"{_NAME}.timer", (timer.path,), running=runs))


def _trigger(kind: str, lines: list[str]) -> File:
    text = ["[Unit]", "Description=Starts a cycle of Muster's autoscaler", "", f"[{kind.title()}]", *lines]
    text += ["", "[Install]", f"WantedBy={kind}s.target"]
    return File(f"{UNIT_FOLDER}/{_NAME}.{kind}", HEADER + "".join(f"{line}\n" for line in text))


def _image(member: Member, stage: Manifest, runner: Runner, clock: Clock) -> tuple[Manifest, Callable[[], Manifest]]:
    node = member.config["member"]
    if member.scheduler == "slurm":
        head = Head(Installation(runner, node["prefix"], node["conf_dir"]), clock)
        install, finish = slurm_image.stages(head, SlurmMember(**node), Live(slurm_ids=member.slurm_ids))
        stage = replace(stage, holds=finish.holds, unwanted=finish.unwanted, services=finish.services)
    else:
        service = NODE_SERVICES[member.scheduler]
        if Systemd(runner, clock).unit(service).active:
            raise MusterError(
                f"{member.name} runs {service}, which may have jobs. Use a host of no cluster as the image."
            )
        install = (pbs if member.scheduler == "pbs" else gridengine).install_stage(JoiningMember(**node))
        stage.services.append(Service(service, running=False))
    # Not a oneshot, or the boot would wait for it.
    boot = [f"ExecStart={PROGRAM_PATH} join"]
    stage.files.append(File(str(JOIN_PATH), stored.text(JOIN_FORMAT, member.config)))
    stage.files.append(unit("muster-join", "Joins this VM to its cluster", f"{_AFTER} remote-fs.target", boot))
    stage.services.append(Service("muster-join", only_at_boot=True))
    return install, lambda: stage

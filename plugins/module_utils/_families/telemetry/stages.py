"""What each host should have for telemetry: packages first, and then files and services."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.runner import SYSTEM_PATH
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import PROGRAM_PATH, File, Folder, Program
from ..._engine.resources.services import UNIT_FOLDER, Service, unit
from ..._engine.resources.system import Package, User
from ..._host import paths
from ..._host.network import connection_fault, endpoint, local_address
from .config import FOLDER, USER, Config
from .spec import EXPORTER_PORT, Monitor, Target, TelemetryHost

INSTALL = install_stage("Install telemetry's packages")
DAEMONS = Stage("daemons", "Run telemetry's services")
EXPORTER = "prometheus-node-exporter"
PROMETHEUS_FOLDER = "/etc/muster/prometheus"
GRAFANA_PROVISIONING = "/etc/grafana/provisioning"
_DASHBOARDS = "/etc/muster/grafana"
_PACKAGES = {
    "apt": {
        "exporter": [EXPORTER],
        "collector": ["python3-requests", "python3-prometheus-client", "openssh-client"],
        "postgresql": ["python3-psycopg"],
        "prometheus": ["prometheus"],
    },
    "dnf": {
        "exporter": ["node-exporter"],
        "collector": ["python3-requests", "python3-prometheus_client", "openssh-clients"],
        "postgresql": ["python3-psycopg3"],
        "prometheus": ["prometheus"],
    },
}
_CONFINED = ("ProtectSystem=strict", "ProtectHome=yes", "PrivateTmp=yes", "ProtectControlGroups=yes", "UMask=0077")
# No seccomp option is used: with one, systemd 257 cannot start a user's service in an unprivileged container.
_WITHOUT_PRIVILEGES = ("NoNewPrivileges=yes", "CapabilityBoundingSet=", "ProtectProc=invisible")
_RESTARTED = ("Restart=always", "RestartSec=2")


@dataclass(frozen=True)
class Found:
    """What the site has put on the host."""

    foreign_exporter: bool = False
    grafana: bool = False
    grafana_running: bool = False
    promtool: str | None = None


def telemetry_stages(member: TelemetryHost, machine: Machine) -> Iterator[Contents]:
    packages = {**_PACKAGES[machine.distribution.manager], **member.packages}
    _check_user(member)
    found = _look(member, packages["exporter"], machine)
    yield Contents(INSTALL, install_resources(member, packages, found))
    targets = machine.read(member.monitor.targets, dict[str, list[Target]]) if member.monitor else {}
    yield Contents(DAEMONS, daemon_resources(member, found, targets))


def _check_user(member: TelemetryHost) -> None:
    """munge passes on a number, so the user must have the same one on every host."""
    if not member.uid:
        return
    own = paths.ids_of(USER)
    holder = None if own else paths.user_with(member.uid) or paths.group_with(member.uid)
    if (own and own[0] != member.uid) or holder not in (None, USER):
        fault = f"{USER} has the uid {own[0]}" if own else f"{holder} has the id {member.uid}"
        raise MusterError(
            f"{fault} on {member.name}, and telemetry_uid is {member.uid}. Set it to one that fits every host."
        )


def _look(member: TelemetryHost, exporter_packages: list[str], machine: Machine) -> Found:
    ours = machine.distribution.installed(machine.runner, exporter_packages)
    foreign_exporter = member.exporter and not ours and not connection_fault("localhost", EXPORTER_PORT)
    if not member.monitor:
        return Found(foreign_exporter)
    units = machine.systemd.units(["prometheus", "grafana-server"])
    our_unit = (read_text(Path(UNIT_FOLDER, "prometheus.service")) or "").startswith(HEADER)
    if member.monitor.prometheus and units["prometheus"].active and not our_unit:
        raise MusterError(
            f"{member.name} runs a Prometheus that Muster did not set up. Stop it, or set telemetry_prometheus: false "
            f"and have it read the targets and rules in {PROMETHEUS_FOLDER}."
        )
    grafana = Path(GRAFANA_PROVISIONING).is_dir()
    promtool = shutil.which("promtool", path=SYSTEM_PATH)
    return Found(foreign_exporter, grafana, grafana and units["grafana-server"].active, promtool)


def install_resources(member: TelemetryHost, packages: Mapping[str, list[str]], found: Found) -> list[Resource]:
    applies = {
        "exporter": member.exporter and not found.foreign_exporter,
        "collector": bool(member.collectors),
        "postgresql": any(each.database_url_file for each in member.collectors),
        "prometheus": bool(member.monitor and member.monitor.prometheus),
    }
    stage: list[Resource] = [Package(name) for part, names in packages.items() if applies[part] for name in names]
    if member.uid:
        # sshd runs a forced command through the user's shell.
        user = User(USER, member.uid, member.uid, home=str(FOLDER), shell="/bin/sh")
        stage += [user, Folder("/etc/muster"), Folder(str(FOLDER))]
    return stage


def daemon_resources(member: TelemetryHost, found: Found, targets: Mapping[str, list[Target]]) -> list[Resource]:
    stage: list[Resource] = [Program()] if member.collectors else []
    if member.exporter and not found.foreign_exporter:
        stage.append(Service(EXPORTER, port=EXPORTER_PORT))
    for config in member.collectors:
        _add_collector(stage, config)
    if member.monitor:
        _add_prometheus(stage, member.monitor, targets, found)
        _add_grafana(stage, member.monitor, found)
    return stage


def _add_collector(stage: list[Resource], config: Config) -> None:
    service = [
        *(f"User={USER}", f"ExecStart={PROGRAM_PATH} collect --scheduler {config.scheduler}", *_RESTARTED),
        *(f"StateDirectory={config.state_folder.removeprefix('/var/lib/')}", "StateDirectoryMode=0700", *_CONFINED),
        # PBS's commands prove who calls them with the setuid pbs_iff.
        *(() if config.scheduler == "pbs" else _WITHOUT_PRIVILEGES),
    ]
    after = "network-online.target nss-user-lookup.target"
    files = [File(str(config.path), config.text()), unit(config.service, "Muster's collector", after, service)]
    stage.extend(files)
    reads = (PROGRAM_PATH, *(each.path for each in files))
    stage.append(Service(config.service, reads, address=local_address(config.address), port=config.port))


def _add_prometheus(stage: list[Resource], monitor: Monitor, targets: Mapping[str, list[Target]], found: Found) -> None:
    folder = PROMETHEUS_FOLDER
    rules = File(f"{folder}/alerts.yml", monitor.rules)
    stage.extend([Folder("/etc/muster"), Folder(folder)])
    # Prometheus notices a change to these by itself.
    stage.extend([rules, *(File(f"{folder}/{job}.json", _json(each)) for job, each in targets.items())])
    if not monitor.prometheus:
        return
    every = f"{min(monitor.interval, 30)}s"
    settings = {
        "global": {"scrape_interval": every, "evaluation_interval": every},
        "rule_files": [rules.path],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": monitor.alertmanagers}]}]},
        "scrape_configs": [
            {"job_name": job, "file_sd_configs": [{"files": [f"{folder}/{job}.json"]}]} for job in targets
        ],
    }
    # JSON is YAML too.
    validator = (found.promtool, "check", "config") if found.promtool else ()
    conf = File(f"{folder}/prometheus.yml", HEADER + _json(settings), validator=validator)
    command = (
        f"/usr/bin/prometheus --config.file={conf.path} --web.listen-address={monitor.listen} "
        f"--storage.tsdb.path=/var/lib/muster-prometheus --storage.tsdb.retention.time={monitor.retention_days}d"
    )
    service = ["User=prometheus", f"ExecStart={command}", "StateDirectory=muster-prometheus", "LimitNOFILE=65536"]
    service += [*_RESTARTED, *_CONFINED, *_WITHOUT_PRIVILEGES]
    own_unit = unit("prometheus", "Prometheus, on Muster's targets", "network-online.target", service)
    stage.extend([conf, own_unit])
    address, port = monitor.listen.rsplit(":", 1)
    reads = (conf.path, rules.path, own_unit.path)
    stage.append(Service("prometheus", reads, address=local_address(address), port=int(port)))


def _add_grafana(stage: list[Resource], monitor: Monitor, found: Found) -> None:
    from .dashboard import dashboard

    stage.append(Folder(_DASHBOARDS))
    stage.append(File(f"{_DASHBOARDS}/muster.json", _json(dashboard())))
    if not found.grafana:
        return
    provided: dict[str, Any] = {
        "dashboards": {"providers": [{"name": "Muster", "type": "file", "options": {"path": _DASHBOARDS}}]}
    }
    if monitor.prometheus:
        address, port = monitor.listen.rsplit(":", 1)
        url = f"http://{endpoint(local_address(address), port)}"
        source = {"name": "Muster", "uid": "muster", "type": "prometheus", "access": "proxy", "url": url}
        provided["datasources"] = {"datasources": [source]}
    files = [
        File(f"{GRAFANA_PROVISIONING}/{kind}/muster.yml", HEADER + _json({"apiVersion": 1, **settings}))
        for kind, settings in provided.items()
    ]
    stage.extend(Folder(f"{GRAFANA_PROVISIONING}/{kind}", only_if_missing=True) for kind in provided)
    stage.extend(files)
    if found.grafana_running:
        stage.append(Service("grafana-server", tuple(each.path for each in files)))


def _json(value: Any) -> str:
    return json.dumps(encode(value), indent=1, sort_keys=True) + "\n"

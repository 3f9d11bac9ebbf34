"""What each host should have for telemetry: packages first, and then files and services."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from ..._engine.joining.hosts import HEADER, unit
from ..._engine.manifest import PROGRAM_PATH, File, Folder, Manifest, Program, Service, User
from ..._host.network import endpoint, local_address
from .config import FOLDER, USER, Config
from .dashboard import dashboard
from .member import EXPORTER_PORT, Member, Monitor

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


def packages_of(member: Member, manager: str) -> dict[str, list[str]]:
    return {**_PACKAGES[manager], **member.packages}


def install_stage(member: Member, manager: str, found: Found) -> Manifest:
    applies = {
        "exporter": member.exporter and not found.foreign_exporter,
        "collector": bool(member.collectors),
        "postgresql": any(each["database_url_file"] for each in member.collectors),
        "prometheus": bool(member.monitor and member.monitor["prometheus"]),
    }
    names = [name for part, names in packages_of(member, manager).items() if applies[part] for name in names]
    # sshd runs a forced command through the user's shell.
    users = [User(USER, member.uid, member.uid, home=str(FOLDER), shell="/bin/sh")] if member.uid else []
    return Manifest(
        users=users,
        folders=[Folder("/etc/muster"), Folder(str(FOLDER))] if users else [],
        packages={name: name for name in names},
    )


def daemons_stage(member: Member, found: Found) -> Manifest:
    stage = Manifest(programs=[Program(**member.program)] if member.collectors else [])
    if member.exporter and not found.foreign_exporter:
        stage.services.append(Service(EXPORTER, port=EXPORTER_PORT))
    for described in member.collectors:
        _add_collector(stage, Config(**described))
    if member.monitor:
        _add_prometheus(stage, Monitor(**member.monitor))
        _add_grafana(stage, Monitor(**member.monitor), found)
    return stage


def _add_collector(stage: Manifest, config: Config) -> None:
    service = [
        *(f"User={USER}", f"ExecStart={PROGRAM_PATH} collect --scheduler {config.scheduler}", *_RESTARTED),
        *(f"StateDirectory={config.state_folder.removeprefix('/var/lib/')}", "StateDirectoryMode=0700", *_CONFINED),
        # PBS's commands prove who calls them with the setuid pbs_iff.
        *(() if config.scheduler == "pbs" else _WITHOUT_PRIVILEGES),
    ]
    after = "network-online.target nss-user-lookup.target"
    files = [File(str(config.path), config.text()), unit(config.service, "Muster's collector", after, service)]
    stage.files.extend(files)
    reads = (PROGRAM_PATH, *(each.path for each in files))
    stage.services.append(Service(config.service, reads, address=local_address(config.address), port=config.port))


def _add_prometheus(stage: Manifest, monitor: Monitor) -> None:
    folder = PROMETHEUS_FOLDER
    rules = File(f"{folder}/alerts.yml", monitor.rules)
    stage.folders.extend([Folder("/etc/muster"), Folder(folder)])
    # Prometheus notices a change to these by itself.
    stage.files.extend([rules, *(File(f"{folder}/{job}.json", _json(each)) for job, each in monitor.targets.items())])
    if not monitor.prometheus:
        return
    every = f"{min(monitor.interval, 30)}s"
    settings = {
        "global": {"scrape_interval": every, "evaluation_interval": every},
        "rule_files": [rules.path],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": monitor.alertmanagers}]}]},
        "scrape_configs": [
            {"job_name": job, "file_sd_configs": [{"files": [f"{folder}/{job}.json"]}]} for job in monitor.targets
        ],
    }
    # JSON is YAML too.
    conf = File(f"{folder}/prometheus.yml", HEADER + _json(settings))
    command = (
        f"/usr/bin/prometheus --config.file={conf.path} --web.listen-address={monitor.listen} "
        f"--storage.tsdb.path=/var/lib/muster-prometheus --storage.tsdb.retention.time={monitor.retention_days}d"
    )
    service = ["User=prometheus", f"ExecStart={command}", "StateDirectory=muster-prometheus", "LimitNOFILE=65536"]
    service += [*_RESTARTED, *_CONFINED, *_WITHOUT_PRIVILEGES]
    own_unit = unit("prometheus", "Prometheus, on Muster's targets", "network-online.target", service)
    stage.files.extend([conf, own_unit])
    address, port = monitor.listen.rsplit(":", 1)
    reads = (conf.path, rules.path, own_unit.path)
    stage.services.append(Service("prometheus", reads, address=local_address(address), port=int(port)))


def _add_grafana(stage: Manifest, monitor: Monitor, found: Found) -> None:
    stage.folders.append(Folder(_DASHBOARDS))
    stage.files.append(File(f"{_DASHBOARDS}/muster.json", _json(dashboard())))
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
    stage.folders.extend(Folder(f"{GRAFANA_PROVISIONING}/{kind}", only_if_missing=True) for kind in provided)
    stage.files.extend(files)
    if found.grafana_running:
        stage.services.append(Service("grafana-server", tuple(each.path for each in files)))


def _json(value: Any) -> str:
    return json.dumps(value, indent=1, sort_keys=True) + "\n"

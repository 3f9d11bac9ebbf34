"""The telemetry host's Prometheus and Grafana, or what a site's own need."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.runner import SYSTEM_PATH
from ..._engine.machine import Machine
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import File, Folder, PrivateCopy
from ..._engine.resources.selinux import switched_on
from ..._engine.resources.services import UNIT_FOLDER, Service, unit
from ..._host.network import endpoint, local_address
from ..._host.paths import ids_of
from ..._host.tls_files import AUTHORITY
from . import alertmanager, login
from .services import CONFINED, READS_THE_KEY, RESTARTED, WEB_CONFIG, WITHOUT_PRIVILEGES, as_json
from .spec import Monitor, Target, Targets

FOLDER = "/etc/muster/prometheus"
SCRAPE_CONFIG = f"{FOLDER}/scrape.yml"
GRAFANA_PROVISIONING = "/etc/grafana/provisioning"
_DASHBOARDS = "/etc/muster/grafana"
_PASSWORD = f"{FOLDER}/password"
# An exporter of the site's own speaks plain HTTP, so it is never sent the password.
_FOREIGN = "node-foreign"
_LEAST_NODE_SECONDS = 15
_SECURED = {
    "scheme": "https",
    "tls_config": {"ca_file": str(AUTHORITY)},
    "basic_auth": {"username": login.NAME, "password_file": _PASSWORD},
}


def check_is_ours(monitor: Monitor, host: str, machine: Machine) -> None:
    if monitor.alerts:
        alertmanager.check_is_ours(host, machine)
    our_unit = (read_text(Path(UNIT_FOLDER, "prometheus.service")) or "").startswith(HEADER)
    if monitor.prometheus and not our_unit and machine.systemd.unit("prometheus").active:
        raise MusterError(
            f"{host} runs a Prometheus that Muster did not set up. Stop it, or set telemetry_prometheus: false "
            f"and give it {SCRAPE_CONFIG}."
        )


def has_targets() -> bool:
    return Path(SCRAPE_CONFIG).exists()


def target_files(monitor: Monitor, machine: Machine) -> tuple[list[Resource], list[str]]:
    """Prometheus notices a change to these by itself. Gives the hosts with a foreign exporter too."""
    targets, gone = machine.read(monitor.targets, Targets), set(machine.gone.hosts)
    said = machine.read(monitor.foreign_exporters, dict[str, bool]) if monitor.foreign_exporters else {}
    earlier = _addresses_in(f"{FOLDER}/{_FOREIGN}.json")
    exporters = {host: target for host, target in targets.exporters.items() if host not in gone}
    foreign = {host: target for host, target in exporters.items() if said.get(host, target.targets[0] in earlier)}
    by_job = {
        "muster": targets.collectors,
        "node": [target for host, target in exporters.items() if host not in foreign],
        _FOREIGN: [Target(each.targets, {**each.labels, "job": "node"}) for each in foreign.values()],
    }
    return [File(f"{FOLDER}/{job}.json", as_json(each)) for job, each in by_job.items()], list(foreign)


def resources(monitor: Monitor) -> Iterator[Resource]:
    rules = File(f"{FOLDER}/alerts.yml", monitor.rules)
    # A scrape of node exporter costs its host CPU time, while a collector answers from its last poll.
    less_often = {"scrape_interval": f"{_LEAST_NODE_SECONDS}s"} if monitor.interval < _LEAST_NODE_SECONDS else {}
    jobs = [_scrape_config("muster"), *({**_scrape_config(job), **less_often} for job in ("node", _FOREIGN))]
    pasted = ("- " + "\n  ".join(f"{key}: {json.dumps(value)}" for key, value in job.items()) + "\n" for job in jobs)
    yield from (Folder("/etc/muster"), Folder(FOLDER), rules, File(SCRAPE_CONFIG, HEADER + "".join(pasted)))
    yield PrivateCopy(str(login.PASSWORD), _PASSWORD, "prometheus" if ids_of("prometheus") else "root")
    if not monitor.prometheus:
        return
    every = f"{min(monitor.interval, 30)}s"
    alertmanagers: list[Any] = [{"static_configs": [{"targets": monitor.alertmanagers}]}]
    if monitor.alerts:
        alertmanagers.append({"static_configs": [{"targets": [f"127.0.0.1:{alertmanager.PORT}"]}], **_SECURED})
    settings = {
        "global": {"scrape_interval": every, "evaluation_interval": every},
        "rule_files": [rules.path],
        "alerting": {"alertmanagers": alertmanagers},
        "scrape_configs": jobs,
    }
    promtool = shutil.which("promtool", path=SYSTEM_PATH)
    validator = (promtool, "check", "config") if promtool else ()
    conf = File(f"{FOLDER}/prometheus.yml", HEADER + as_json(settings), validator=validator)
    command = (
        f"/usr/bin/prometheus --config.file={conf.path} --web.listen-address={monitor.listen} "
        f"--web.config.file={WEB_CONFIG} --storage.tsdb.path=/var/lib/muster-prometheus "
        f"--storage.tsdb.retention.time={monitor.retention_days}d"
    )
    service = ["User=prometheus", f"ExecStart={command}", "StateDirectory=muster-prometheus", "LimitNOFILE=65536"]
    # Its data names users.
    service += ["StateDirectoryMode=0700", READS_THE_KEY, *RESTARTED, *CONFINED, *WITHOUT_PRIVILEGES]
    own_unit = unit("prometheus", "Prometheus, on Muster's targets", "network-online.target", service)
    address, port = monitor.listen.rsplit(":", 1)
    reads = (conf.path, rules.path, own_unit.path)
    yield from (conf, own_unit, Service("prometheus", reads, address=local_address(address), port=int(port)))


def grafana_resources(monitor: Monitor, machine: Machine) -> Iterator[Resource]:
    from .dashboard import dashboard

    yield from (Folder(_DASHBOARDS), File(f"{_DASHBOARDS}/muster.json", as_json(dashboard())))
    if not Path(GRAFANA_PROVISIONING).is_dir():
        return
    provided: dict[str, Any] = {
        "dashboards": {"providers": [{"name": "Muster", "type": "file", "options": {"path": _DASHBOARDS}}]}
    }
    password = PrivateCopy(str(login.PASSWORD), f"{_DASHBOARDS}/password", "grafana" if ids_of("grafana") else "root")
    if monitor.prometheus:
        provided["datasources"] = {"datasources": [_data_source(monitor, password.path)]}
        yield password
        yield from switched_on("grafana_can_tcp_connect_prometheus_port", "SELinux keeps Grafana from Prometheus")
    files = [
        File(f"{GRAFANA_PROVISIONING}/{kind}/muster.yml", HEADER + as_json({"apiVersion": 1, **settings}))
        for kind, settings in provided.items()
    ]
    yield from (Folder(f"{GRAFANA_PROVISIONING}/{kind}", only_if_missing=True) for kind in provided)
    yield from files
    if machine.systemd.unit("grafana-server").active:
        yield Service("grafana-server", (password.path, str(AUTHORITY), *(each.path for each in files)))


def _data_source(monitor: Monitor, password_file: str) -> dict[str, Any]:
    address, port = monitor.listen.rsplit(":", 1)
    return {
        **{"name": "Muster", "uid": "muster", "type": "prometheus", "access": "proxy"},
        "url": f"https://{endpoint(local_address(address), port)}",
        **{"basicAuth": True, "basicAuthUser": login.NAME, "jsonData": {"tlsAuthWithCACert": True}},
        "secureJsonData": {"basicAuthPassword": f"$__file{{{password_file}}}", "tlsCACert": f"$__file{{{AUTHORITY}}}"},
    }


def _scrape_config(job: str) -> dict[str, Any]:
    plain = {"job_name": job, "file_sd_configs": [{"files": [f"{FOLDER}/{job}.json"]}]}
    return plain if job == _FOREIGN else {**plain, **_SECURED}


def _addresses_in(path: str) -> set[str]:
    with suppress(ValueError, KeyError, TypeError):
        return {address for each in json.loads(read_text(Path(path)) or "[]") for address in each["targets"]}
    return set()

"""What each host should have for telemetry: packages first, and then files and services."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..._core.errors import MusterError
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.resources.base import Resource
from ..._engine.resources.files import PROGRAM_PATH, File, Folder, Program
from ..._engine.resources.services import Service, unit
from ..._engine.resources.system import Package, User
from ..._host import paths
from ..._host.gpus import find_nvidia_smi
from ..._host.network import local_address
from ..._host.tls_files import CERTIFICATE, check_has
from . import alertmanager, exporter, prometheus
from .config import FOLDER, USER, Config
from .login import Login
from .services import CONFINED, READS_THE_KEY, RESTARTED, WITHOUT_PRIVILEGES, web_config
from .spec import TelemetryFacts, TelemetryHost

INSTALL = install_stage("Install telemetry's packages")
DAEMONS = Stage("daemons", "Run telemetry's services")
_PACKAGES = {
    "apt": {
        "exporter": [exporter.NAME],
        "collector": ["python3-requests", "python3-prometheus-client", "openssh-client"],
        "postgresql": ["python3-psycopg"],
        "prometheus": ["prometheus"],
        "alertmanager": [alertmanager.NAME],
        "monitor": ["python3-bcrypt"],
    },
    "dnf": {
        "exporter": ["node-exporter"],
        "collector": ["python3-requests", "python3-prometheus_client", "openssh-clients"],
        "postgresql": ["python3-psycopg3"],
        "prometheus": ["prometheus"],
        "alertmanager": ["alertmanager"],
        "monitor": ["python3-bcrypt"],
    },
}


def telemetry_stages(login: Login, member: TelemetryHost, machine: Machine) -> Iterator[Contents]:
    packages = {**_PACKAGES[machine.distribution.manager], **member.packages}
    _check_user(member)
    if member.monitor:
        prometheus.check_is_ours(member.monitor, member.name, machine)
    installed = machine.distribution.installed(machine.runner, packages["exporter"] if member.exporter else [])
    is_foreign = member.exporter and exporter.is_the_sites(installed)
    runs_exporter = member.exporter and not is_foreign
    targets, scraped_as_foreign = prometheus.target_files(member.monitor, machine) if member.monitor else ([], [])
    facts = TelemetryFacts(is_foreign, scraped_as_foreign)
    yield Contents(INSTALL, install_resources(member, packages, runs_exporter), facts)
    # Until the telemetry host has made the password, only a preview can say what will follow.
    if not (login.sha256 or machine.dry_run or machine.examining):
        return
    stage: list[Resource] = []
    if runs_exporter or member.collectors or member.monitor:
        if not machine.dry_run:
            machine.check(lambda: check_has(CERTIFICATE, member.name))
        stage.append(web_config(login))
    if runs_exporter:
        stage += exporter.resources(installed)
    for config in member.collectors:
        stage += _collector(replace(config, password_digest=login.sha256))
    if member.monitor:
        stage += [
            *targets,
            *alertmanager.resources(member.monitor.alerts),
            *prometheus.resources(member.monitor),
            *prometheus.grafana_resources(member.monitor, machine),
        ]
    sampler = _gpu_sampler(member.gpu_options) if member.gpu_options and find_nvidia_smi() else []
    yield Contents(DAEMONS, [Program(), *stage, *sampler] if member.collectors or sampler else stage)


def _gpu_sampler(options: list[str]) -> list[Resource]:
    service = [f"ExecStart={PROGRAM_PATH} gpus {shlex.join(options)}", *RESTARTED]
    own_unit = unit("muster-gpus", "Measures the GPUs, and each job's use of them", "slurmd.service", service)
    return [own_unit, Service("muster-gpus", (PROGRAM_PATH, own_unit.path))]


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


def install_resources(member: TelemetryHost, packages: Mapping[str, list[str]], runs_exporter: bool) -> list[Resource]:
    applies = {
        "exporter": runs_exporter,
        "monitor": bool(member.monitor),
        "collector": bool(member.collectors),
        "postgresql": any(each.database_url_file for each in member.collectors),
        "alertmanager": bool(member.monitor and member.monitor.alerts),
        "prometheus": bool(member.monitor and member.monitor.prometheus),
    }
    stage: list[Resource] = [Package(name) for part, names in packages.items() if applies[part] for name in names]
    if member.uid:
        # sshd runs a forced command through the user's shell.
        user = User(USER, member.uid, member.uid, home=str(FOLDER), shell="/bin/sh")
        stage += [user, Folder("/etc/muster"), Folder(str(FOLDER))]
    return stage


def _collector(config: Config) -> list[Resource]:
    service = [
        *(f"User={USER}", f"ExecStart={PROGRAM_PATH} collect --scheduler {config.scheduler}", READS_THE_KEY),
        *(f"StateDirectory={config.state_folder.removeprefix('/var/lib/')}", "StateDirectoryMode=0700"),
        *(*RESTARTED, *CONFINED),
        # PBS's commands prove who calls them with the setuid pbs_iff.
        *(() if config.scheduler == "pbs" else WITHOUT_PRIVILEGES),
    ]
    after = "network-online.target nss-user-lookup.target"
    # It has a hash of the password.
    settings = File(str(config.path), config.text(), USER, "0400")
    files = [settings, unit(config.service, "Muster's collector", after, service)]
    reads = (PROGRAM_PATH, *(each.path for each in files))
    return [*files, Service(config.service, reads, address=local_address(config.address), port=config.port)]

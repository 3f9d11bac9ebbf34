"""What is wrong with a Slurm cluster, each thing with its fix. Nothing is changed."""

from __future__ import annotations

import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field, replace
from typing import Any

from ...._core.errors import MusterError, some_of
from ...._core.hostlist import fold
from ...._core.records import dataclass
from ...._drivers.slurm.conffile import SlurmConf
from ...._drivers.slurm.installation import release_of
from ...._drivers.slurm.replies import NodeStatus
from ...._engine.lifecycle import MARK
from ...._engine.machine import Machine
from ...._engine.resources.base import RUN_SITE
from ...._host.gpus import count_gpus
from ...._host.network import addresses_of, connection_fault
from ...maintenance.windows import overruns
from .. import timeouts
from ..configure import apply_accounts, configure
from ..database import Database
from ..hardware import gpus_in
from ..head import Head
from ..spec import Accounts, DefinedNode, HostSpec, SlurmCluster, SlurmFacts
from . import way_back
from .common import built_cluster, closed_partitions
from .switched_off import drain_findings, host_findings

_LEAST_FREE_MB = 200


@dataclass(frozen=True)
class Diagnosis:
    findings: list[str]
    # Both by node. The second is what each node's own examination needs.
    node_findings: dict[str, list[str]] = field(default_factory=dict)
    nodes: dict[str, DefinedNode] = field(default_factory=dict)
    # Worth knowing, and no fault.
    notices: list[str] = field(default_factory=list)


def examine_cluster(head: Head) -> Diagnosis:
    """On the primary controller."""
    found = _diagnosis(head)
    return replace(found, notices=[*found.notices, *way_back.notices(head)])


def _diagnosis(head: Head) -> Diagnosis:
    home, record = built_cluster(head)
    conf, findings = head.configuration(record.files).conf, list(timeouts.findings(record.files))
    if (free := shutil.disk_usage(home).free >> 20) < _LEAST_FREE_MB:
        findings.append(f"{home.parent} has {free} MB free, and slurmctld must save the queue there. Make room.")
    if not head.systemd.unit("slurmctld").active:
        return Diagnosis(findings)
    try:
        findings += _controller_findings(head, conf)
        statuses = [node for node in head.slurm.nodes() if not {"POWERED_DOWN", "POWERING_UP"} & set(node.flags)]
        findings += [*drain_findings(statuses), *overruns(head)]
        notices = [*closed_partitions(head), *older_nodes(statuses, head.installation.version_of("slurmctld") or "")]
    except MusterError as fault:
        return Diagnosis([*findings, f"slurmctld does not answer: {fault}. Check munge and its log."])
    with ThreadPoolExecutor(32) as pool:
        seen = dict(zip((node.name for node in statuses), pool.map(lambda node: _seen_from_head(node, conf), statuses)))
    by_node, defined = {name: each[0] for name, each in seen.items()}, {name: each[1] for name, each in seen.items()}
    return Diagnosis(findings, by_node, defined, notices)


def older_nodes(nodes: Sequence[NodeStatus], controllers: str) -> list[str]:
    """Those that an upgrade has left for later. Slurm allows it for a time, so it is no fault."""
    known = [node for node in nodes if node.version and controllers]
    behind = [node.name for node in known if release_of(node.version) < release_of(controllers)]
    if not behind:
        return []
    return [f"{fold(behind)} has an older Slurm than the controller's {controllers}. Run the playbook upgrade again."]


def examine_host(cluster: SlurmCluster, host: HostSpec, machine: Machine, facts: SlurmFacts) -> Iterator[str]:
    head, runner, settings = host.location.open(machine), machine.runner, cluster.survey.live.settings
    yield from (*machine.warnings, *host_findings(head), *way_back.findings(head))
    if head.systemd.unit("munge").active:
        credential = runner.run(["munge", "--no-input"])
        checked = credential if credential.status else runner.run(["unmunge"], stdin=credential.stdout)
        if checked.status:
            yield f"munge does not work: {checked.words}. Restart munge."
    if settings.get("AccountingStorageType", "").endswith("slurmdbd") and not host.own.has("compute"):
        address = settings.get("AccountingStorageHost", "localhost")
        port = int(settings.get("AccountingStoragePort", "6819"))
        if fault := connection_fault(address, port):
            yield f"It cannot reach slurmdbd at {address}, port {port}: {fault}. Start it, or open the port."
    if host.own.has("database") and facts.has_packages:
        yield from _database_findings(Database.of(head, cluster, 0), host.dbd_conf)
    if node := host.now.defined:
        yield from node_findings(node, facts)
        if node.addresses and not any(map(_is_own, node.addresses)):
            yield (
                f"The controller resolves {node.address} to {node.addresses[0]}, which this host does not have. "
                "Correct DNS or the controller's /etc/hosts."
            )


def compare_configuration(head: Head, options: dict[str, Any], accounts: Accounts | None) -> list[str]:
    """How the files and the accounts differ from the inventory. A node that shows too little is not named here."""
    try:
        planned = configure(head, {**options, "timeout": 5, "holds_enforcement": True}, dry_run=True)
    except MusterError as fault:
        return [f"site.yml would fail: {fault}"]
    findings = list(map(_file_finding, planned["diff"]))
    if planned["enforcement_is_held"]:
        findings.append(f"The declared accounts and limits are not enforced. {RUN_SITE}")
    if accounts and planned["live"]["running"] and not head.slurm.database_fault():
        findings += _account_findings(head, accounts)
    return [*findings, *planned["warnings"]]


def _file_finding(file: Mapping[str, str]) -> str:
    old, new = (set(file[side].splitlines()) for side in ("before", "after"))
    lines = [*(f"has {line}" for line in sorted(old - new)), *(f"lacks {line}" for line in sorted(new - old))]
    return f"{file['after_header']} differs from the inventory: it {some_of(lines, 4) or 'is reordered'}. {RUN_SITE}"


def _account_findings(head: Head, accounts: Accounts) -> list[str]:
    try:
        planned = apply_accounts(head, accounts, dry_run=True)
    except MusterError as fault:
        return [f"site.yml would fail: {fault}"]
    due = some_of(planned["commands"], 4, "; ")
    differences = [f"The accounts differ from the inventory, by: {due}. {RUN_SITE}"] if due else []
    return [*differences, *planned["unknown_users"], *planned["void"]]


def _database_findings(database: Database, given: Mapping[str, Any]) -> list[str]:
    try:
        return [*map(_file_finding, database.differences(given)), *database.server_faults(given)]
    except MusterError as fault:
        return [f"site.yml would fail: {fault}"]


def node_findings(defined: DefinedNode, facts: SlurmFacts) -> Iterator[str]:
    if not facts.hardware:
        return
    shows = {"CPUs": facts.hardware.cpus, "MB of memory": facts.hardware.memory_mb, "GPUs": count_gpus(facts.gpus)}
    for what, wanted in defined.hardware.items():
        if shows[what] < wanted:
            yield (
                f"It shows {shows[what]} of its {wanted} {what}. Repair it, or correct slurm_node_conf, "
                "or run site.yml once with slurm_accept_hardware: true."
            )
    if defined.version not in ("", facts.versions["slurmd"]):
        yield f"slurmd {defined.version} runs, and {facts.versions['slurmd']} is installed. Run the playbook upgrade."


def _controller_findings(head: Head, conf: SlurmConf) -> Iterator[str]:
    controllers = head.slurm.controllers()
    if not any(each.up for each in controllers):
        raise MusterError("scontrol ping shows it as down")
    yield from (f"slurmctld on {each.host} is down. Start it, or open its port." for each in controllers if not each.up)
    config, installed = head.slurm.config(), head.installation.version_of("slurmctld")
    if config.get("HASH_VAL") != "Match":
        yield f"slurmctld runs another slurm.conf than the one on disk. {RUN_SITE}"
    if config.get("SLURM_VERSION") != installed:
        yield f"slurmctld {config.get('SLURM_VERSION')} runs, and {installed} is installed. Run the playbook upgrade."
    if conf.get("AccountingStorageType").endswith("slurmdbd") and (fault := head.slurm.database_fault()):
        yield f"slurmdbd does not answer: {fault}. Check it, munge and MariaDB on the database host."


def _seen_from_head(node: NodeStatus, conf: SlurmConf) -> tuple[list[str], DefinedNode]:
    findings, addresses = [], addresses_of(node.address)
    port = conf.slurmd_port(node.name)
    if node.state == "FUTURE" and (node.dynamic or conf.nodes.get(node.name, {}).get("state", "").upper() == "FUTURE"):
        addresses = []
    elif not addresses:
        findings.append(f"The controller cannot resolve {node.address}. Add it to DNS or /etc/hosts.")
    elif port.isdecimal() and (fault := connection_fault(node.address, int(port), timeout=3)):
        findings.append(
            f"The controller cannot reach slurmd at {node.address}, port {port}: {fault}. Start it, or open the port."
        )
    elif not node.responding:
        findings.append(
            "slurmd listens, and slurmctld does not hear from it. Check its munge key, its clock and its log."
        )
    if node.reason and not node.takes_jobs and not node.reason.startswith(MARK):
        findings.append(f"It takes no jobs: {node.reason}. Repair it, and run the playbook resume with override_drain.")
    hardware = {"CPUs": node.cpus, "MB of memory": node.memory_mb, "GPUs": gpus_in(node.gres)}
    if "config_overrides" in conf.get("SlurmdParameters").lower():
        hardware = {}
    return findings, DefinedNode(node.address, addresses, node.version if node.responding else "", hardware)


def _is_own(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True

"""What an HPC Pack node should have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.hpcpack.connection import KEY_SETTING, NODE_CONFIG, Connection, read_node_config
from ..._drivers.hpcpack.head import Head
from ..._drivers.hpcpack.transport import Transport
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Comparison, Difference, Resource
from ..._engine.resources.files import File
from ..._engine.resources.services import UNIT_FOLDER
from ..._engine.resources.system import Package
from ..._host import network
from ..._host.systemd import Systemd
from .agent import converge_agent
from .node_commands import MARK_PATH, REMOVED_PATH, SERVICE
from .queries import probe_fault
from .spec import HpcPackFacts, HpcPackHost, is_installed

INSTALL = install_stage("Install what HPC Pack's node manager needs")
AGENT = Stage("agent", "Run HPC Pack's node manager on our settings", "its installer, or the node's jobs to end")
_ACCEPTED = "ubuntu|centos|red ?hat|alma|rocky|suse"
# The installer starts the agent with no key, and anyone could then run commands as root.
_GUARD = File(
    f"{UNIT_FOLDER}/{SERVICE}.service.d/muster-key.conf",
    f"""{HEADER}[Service]
ExecCondition=/bin/grep -Eq '"{KEY_SETTING}"[[:space:]]*:[[:space:]]*"[^"]' {NODE_CONFIG}
""",
)


@dataclass(frozen=True)
class Agent(Resource):
    """The node manager. Its installer and nodemanager.json need the call's secrets."""

    host: HpcPackHost

    def compare(self, seen: Comparison) -> Difference | None:
        due = "; ".join(agent_steps(self.host, seen.machine.systemd))
        return Difference(self, Change("give the node manager", due), f"Its agent needs: {due}") if due else None

    def apply(self, seen: Comparison) -> None:
        converge_agent(self.host, seen.machine.secrets, seen.machine.runner, seen.machine.clock)


def hpcpack_stages(member: HpcPackHost, machine: Machine) -> Iterator[Contents]:
    if not is_installed():
        _check_installable(member)
    if not any(map(network.addresses_of, member.heads)):
        raise MusterError(
            f"{member.name} cannot resolve {' or '.join(member.heads)}. Put the head in DNS or /etc/hosts."
        )
    facts = HpcPackFacts(network.short_hostname(), MARK_PATH.exists())
    yield Contents(INSTALL, [Package("python3-requests"), Package("openssl")], facts)
    yield Contents(AGENT, [_GUARD, Agent(member)])


def agent_steps(member: HpcPackHost, systemd: Systemd) -> list[str]:
    if not is_installed():
        return ["an installation"]
    unit, steps = systemd.unit(SERVICE), []
    if differences := member.differences(read_node_config()):
        steps.append(f"a change of {', '.join(differences)}")
    if NODE_CONFIG.stat().st_mode & 0o077:
        steps.append(f"the mode 0600 on {NODE_CONFIG}")
    if not (unit.active and unit.enabled) and not REMOVED_PATH.exists():
        steps.append("a start")
    return steps


def _check_installable(member: HpcPackHost) -> None:
    pretty = "".join(re.findall(r'(?m)^PRETTY_NAME="?([^"\n]*)', Path("/etc/os-release").read_text(encoding="utf-8")))
    if not re.search(_ACCEPTED, pretty, re.IGNORECASE):
        raise MusterError(
            f"{member.name} runs {pretty}, which HPC Pack's installer refuses. Use Ubuntu or Enterprise Linux."
        )
    for name in ("setup.py", "hpcnodeagent.tar.gz"):
        if not Path(member.installer, name).is_file():
            raise MusterError(
                f"{member.name} has no {member.installer}/{name}. Copy it from the head, or correct hpcpack_installer."
            )


def agent_findings() -> list[str]:
    name, transport = network.short_hostname(), Transport(Connection.resolve({}), len)
    if REMOVED_PATH.exists():
        return []
    findings = [fault] if (fault := probe_fault(transport, name)) else []
    if not transport.connection.authentication_key:
        findings.append("Its node manager has no key, so anyone who reaches it is root. Run site.yml.")
    try:
        status = Head(transport).statuses([name]).get(name.lower())
    except MusterError as error:
        return [*findings, str(error)]
    if not status or status.state == "unknown":
        findings.append("The head has not approved it, or never heard from it. Run site.yml.")
    elif status.health == "error":
        findings.append("The head has its health as Error. Check its key, and HeartbeatUri in nodemanager.json.")
    elif status.state != "online" and not MARK_PATH.exists():
        findings.append(f"Someone has made it {status.state}. Run the playbook resume with override_drain.")
    return findings

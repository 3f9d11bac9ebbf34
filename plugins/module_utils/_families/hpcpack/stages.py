"""What an HPC Pack node should have. Its installer and nodemanager.json hold secrets, and are the agent's step."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import digest
from ..._core.runner import Runner
from ..._drivers.hpcpack.connection import KEY_SETTING, NODE_CONFIG, Connection, read_node_config
from ..._drivers.hpcpack.head import Head
from ..._drivers.hpcpack.transport import Transport
from ..._engine.joining.hosts import HEADER
from ..._engine.manifest import UNIT_FOLDER, File, Manifest
from ..._engine.probe import in_two_stages
from ..._host import network
from ..._host.systemd import Systemd
from .errands import MARK_PATH, REMOVED_PATH, SERVICE
from .queries import probe_fault

INSTALLED = Path("/etc/init.d/hpcagent")
_ACCEPTED = "ubuntu|centos|red ?hat|alma|rocky|suse"
# The installer starts the agent with no key, and anyone could then run commands as root.
_GUARD = File(
    f"{UNIT_FOLDER}/{SERVICE}.service.d/muster-key.conf",
    f"""{HEADER}[Service]
ExecCondition=/bin/grep -Eq '"{KEY_SETTING}"[[:space:]]*:[[:space:]]*"[^"]' {NODE_CONFIG}
""",
)


@dataclass(frozen=True)
class Member:
    name: str
    heads: list[str]
    installer: str
    key_digest: str
    manage_hosts: bool
    settings: dict[str, Any]
    drain_timeout: int
    examine: bool = False

    def wanted(self, present: Mapping[str, Any]) -> dict[str, Any]:
        """All but the key. None drops a setting, and whatever we do not name stays the agent's."""
        naming = [f"https://{head}:443/HpcNaming/api/fabric/resolve/singleton/" for head in self.heads]
        hosts_file = present.get("HostsFileUri") or "https://{0}:443/HpcLinux/api/hostsfile"
        ours = {"NamingServiceUri": naming, "HostsFileUri": hosts_file if self.manage_hosts else None, **self.settings}
        return {key: value for key, value in {**present, **ours}.items() if value is not None or key not in ours}

    def differences(self, present: Mapping[str, Any]) -> list[str]:
        wanted = self.wanted(present)
        stale_key = digest(str(present.get(KEY_SETTING, "")).encode()) != self.key_digest
        differing = [key for key in {**present, **wanted} if present.get(key, "") != wanted.get(key, "")]
        return differing + [KEY_SETTING] * stale_key


def inspect_hpcpack_host(described: Mapping[str, Any], runner: Runner, clock: Clock) -> dict[str, Any]:
    member = Member(**described)
    if not INSTALLED.exists():
        _check_installable(member)
    if not any(map(network.addresses_of, member.heads)):
        raise MusterError(
            f"{member.name} cannot resolve {' or '.join(member.heads)}. Put the head in DNS or /etc/hosts."
        )
    install = Manifest(packages={name: name for name in ("python3-requests", "openssl")})
    found = in_two_stages(install, lambda: Manifest(files=[_GUARD]), runner, clock)
    due = agent_steps(member, Systemd(runner, clock))
    found["steps"]["agent"] = due
    found["diffs"]["daemons"] += [{"prepared": "".join(f"{step}\n" for step in due)}] * bool(due)
    findings = _findings() if member.examine and found["ready"] and INSTALLED.exists() else []
    findings += [f"Its agent needs: {'; '.join(due)}. Run site.yml."] * bool(due)
    return {**found, "hostname": network.short_hostname(), "marked": MARK_PATH.exists(), "findings": findings}


def agent_steps(member: Member, systemd: Systemd) -> list[str]:
    if not INSTALLED.exists():
        return ["an installation"]
    unit, differences = systemd.unit(SERVICE), member.differences(read_node_config())
    steps = [f"a change of {', '.join(differences)}"] * bool(differences)
    steps += [f"the mode 0600 on {NODE_CONFIG}"] * bool(NODE_CONFIG.stat().st_mode & 0o077)
    return steps + ["a start"] * (not (unit.active and unit.enabled) and not REMOVED_PATH.exists())


def _check_installable(member: Member) -> None:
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


def _findings() -> list[str]:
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

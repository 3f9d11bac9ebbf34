"""The Azure Linux agent, which publishes a changed hostname to Azure's DNS."""

from __future__ import annotations

from pathlib import Path

from .._core.files import read_text, write_atomically
from .._core.records import dataclass
from .packages import Distribution
from .systemd import Systemd

MONITOR = "Provisioning.MonitorHostName"
# A record that differs from every real name, so that the agent publishes at once.
_UNPUBLISHED = "unpublished.invalid"


def conf_value(conf: bytes, key: str) -> str | None:
    """A key's value as the agent reads it: keys are case-sensitive, the last one wins, and quotes and a comment are
    dropped.
    """
    values = [line.partition(b"=")[2] for line in conf.split(b"\n") if _sets(line, key)]
    return values[-1].partition(b"#")[0].strip(b'" ').strip().decode(errors="replace") if values else None


def with_monitoring(conf: bytes) -> bytes:
    """The configuration with hostname monitoring on.

    Only the value that counts is replaced, or one line is added. Every other byte stays.
    """
    if conf_value(conf, MONITOR) in ("y", "Y"):
        return conf
    lines = conf.split(b"\n")
    setting = [at for at, line in enumerate(lines) if _sets(line, MONITOR)]
    if not setting:
        end = b"\r\n" if b"\r\n" in conf else b"\n"
        return conf + (end if lines[-1] else b"") + f"{MONITOR}=y".encode() + end
    key, equals, rest = lines[setting[-1]].partition(b"=")
    value, mark, comment = rest.partition(b"#")
    before = value[: len(value) - len(value.lstrip(b" \t"))]
    lines[setting[-1]] = key + equals + before + b"y" + value[max(len(value.rstrip()), len(before)) :] + mark + comment
    return b"\n".join(lines)


def _sets(line: bytes, key: str) -> bool:
    return b"=" in line and line.partition(b"=")[0].strip() == key.encode()


@dataclass(frozen=True)
class AzureAgent:
    systemd: Systemd
    service: str
    root: Path = Path("/")
    # On Ubuntu from 22.04 the agent's own bounce of the link may send no DHCP request.
    networkd_needs_restart: bool = False

    @property
    def conf_path(self) -> Path:
        return self.root / "etc/waagent.conf"

    @property
    def record_path(self) -> Path:
        """The name that the agent last published. It reads this at start, and publishes when the host's differs."""
        folder = conf_value(self.conf_path.read_bytes(), "Lib.Dir")
        return (
            self.root
            / (folder if folder not in (None, "", "None") else "/var/lib/waagent").lstrip("/")
            / "published_hostname"
        )

    def recorded_name(self) -> str | None:
        return read_text(self.record_path)

    def needs_restart(self) -> bool:
        """Whether the agent is stopped or older than its file, as after a run that edited it and was interrupted."""
        unit = self.systemd.unit(self.service)
        return not unit.active or unit.started < self.conf_path.stat().st_mtime <= self.systemd.clock.now()

    def write_conf(self, conf: bytes) -> None:
        write_atomically(self.conf_path.resolve(), conf, self.conf_path.stat().st_mode & 0o777)

    def restart(self, believing: str | None = None) -> None:
        """Restarts the agent, with `believing` as the name that it last published.

        Deleting that record would make it adopt the current name unpublished.
        """
        self.systemd.stop(self.service)
        if believing is not None:
            self.record_path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.record_path, believing.encode(), 0o644)
        self.systemd.start(self.service)
        self.systemd.require(self.service, "", None, 60, None)

    def publish_again(self) -> None:
        """Has the agent publish the name again. A publish can fail in silence, and the agent never repeats one."""
        self.restart(believing=_UNPUBLISHED)
        if self.networkd_needs_restart:
            self.systemd.restart_if_running("systemd-networkd")


def find_agent(systemd: Systemd) -> AzureAgent | None:
    """The Azure agent, or None on a host that is not on Azure."""
    if not AzureAgent(systemd, "").conf_path.exists():
        return None
    distribution = Distribution.of_this_host()
    service = "walinuxagent" if distribution.manager == "apt" else "waagent"
    return AzureAgent(
        systemd, service, networkd_needs_restart=distribution.name == "ubuntu" and distribution.major >= 22
    )

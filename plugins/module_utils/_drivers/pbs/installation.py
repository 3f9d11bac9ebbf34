"""/etc/pbs.conf, and where it says that PBS is."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.records import dataclass

CONF_PATH = Path("/etc/pbs.conf")


def parse_conf(text: str) -> dict[str, str]:
    return dict(re.findall(r"""^[ \t]*(\w+)=["']?([^\s"'#]*)""", text, re.MULTILINE))


def read_conf() -> dict[str, str]:
    return parse_conf(read_text(CONF_PATH) or "")


def with_settings(text: str, settings: Mapping[str, str]) -> str:
    """The text of pbs.conf with these settings.

    The other lines stay. A shell reads this file, so a carriage return would become part of a value.
    """
    text = text.lstrip("\ufeff").replace("\r\n", "\n")
    present = parse_conf(text)
    for key, value in settings.items():
        if key not in present:
            text += ("" if not text or text.endswith("\n") else "\n") + f"{key}={value}\n"
        elif present[key] != value:
            text = re.sub(rf"^[ \t]*{key}=.*$", f"{key}={value}", text, flags=re.MULTILINE)
    return text


@dataclass(frozen=True)
class Installation:
    prefix: Path
    home: Path
    mom_home: Path | None = None

    @classmethod
    def find(cls, prefix: str | None = None) -> Installation:
        conf = read_conf()
        return cls(
            Path(prefix or conf.get("PBS_EXEC") or "/opt/pbs"),
            Path(conf.get("PBS_HOME") or "/var/spool/pbs"),
            Path(conf["PBS_MOM_HOME"]) if conf.get("PBS_MOM_HOME") else None,
        )

    @property
    def has_datastore(self) -> bool:
        """Whether the server has ever started.

        Its first start makes the datastore, which holds every job, node and queue.
        """
        return any(self.home.glob("datastore/*"))

    def private(self, daemon: str) -> Path:
        """The private folder of server, sched or mom."""
        return (self.mom_home if daemon == "mom" and self.mom_home else self.home) / f"{daemon}_priv"

    def program(self, name: str) -> str:
        path = self.prefix / "bin" / name
        if not path.exists():
            raise MusterError(
                f"PBS's {name} is not in {path.parent}. Install openpbs-server or openpbs-client, or give prefix."
            )
        return str(path)

    def pid_of(self, daemon: str) -> int | None:
        """The process id of server, sched or mom, if it runs."""
        pid = (read_text(self.private(daemon) / f"{daemon}.lock") or "").strip()
        command = read_text(Path("/proc", pid, "cmdline")) if pid.isdecimal() else None
        return int(pid) if command and f"pbs_{daemon}" in command else None

"""Slurm's configuration as a shadow reads it. Only what would reach out is changed, so that Slurm judges the rest."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import Optional

from ...._core.errors import MusterError
from ...._core.files import read_text
from ...._core.records import dataclass
from ...._drivers.slurm import conffile
from ...._drivers.slurm.conffile import RECORD_LINES, SlurmConf, escape, format_line, included_name, parse_line
from ..programs import PROGRAM_KEYS

FOLDER = Path("/run/shadow")
CONF_DIR, STATE, SPOOL = FOLDER / "etc", FOLDER / "state", FOLDER / "spool"
JWT_KEY, MUNGE_SOCKET = FOLDER / "jwt.key", Path("/run/munge/munge.socket.2")
NOTHING = "/bin/true"
# By key. None takes the setting out.
Changes = Mapping[str, Optional[str]]

_DAEMONS: Changes = {
    # SchedMD's RPMs have neither auth/none nor cred/none.
    "AuthType": "auth/munge",
    "AuthInfo": f"socket={MUNGE_SOCKET}",
}
_ALWAYS: Changes = {
    **_DAEMONS,
    "CredType": "cred/munge",
    **dict.fromkeys(("ControlMachine", "ControlAddr", "BackupController", "BackupAddr", "SlurmctldAddr")),
    **dict.fromkeys(("AccountingStorageBackupHost", "AccountingStorageExternalHost", "AccountingStoragePass")),
    **dict.fromkeys(("SlurmctldLogFile", "SlurmdLogFile", "SlurmSchedLogFile", "SlurmSchedLogLevel", "DebugFlags")),
    **dict.fromkeys(("JobCompType", "JobCompPass", "JobCompPassScript", "BurstBufferType", "TLSType", "CertmgrType")),
    "AccountingStorageHost": "127.0.0.1",
    "StateSaveLocation": str(STATE),
    "SlurmdSpoolDir": str(SPOOL),
    "SlurmctldPidFile": "/tmp/slurmctld.pid",
    "SlurmdPidFile": "/tmp/slurmd.pid",
    "SlurmctldDebug": "info",
    "SlurmdDebug": "info",
    "MailProg": NOTHING,
    # No node answers a shadow, and none is to be marked down for that.
    "SlurmdTimeout": "0",
    # A client waits this long for a daemon that has died.
    "MessageTimeout": "20",
}
# These need the host's cgroups and mounts, or run the site's programs.
FOR_SLURMD: Changes = {
    "ProctrackType": "proctrack/linuxproc",
    **dict.fromkeys(("TaskPlugin", "TaskPluginParam", "JobAcctGatherType", "JobContainerType", "NamespaceType")),
    **dict.fromkeys(("NodeFeaturesPlugins", "PrologFlags")),
}
# The site's own code, and the plugins that may need a device or a server. A caller can try again without them.
WITHOUT_EXTRAS: Changes = {
    **dict.fromkeys(("JobSubmitPlugins", "CliFilterPlugins", "PrEpPlugins", "PrioritySiteFactorPlugin", "SwitchType")),
    **dict.fromkeys(f"AcctGather{kind}Type" for kind in ("Energy", "Filesystem", "Interconnect", "Profile")),
    "NodeFeaturesPlugins": None,
    "PlugStackConfig": "/dev/null",
}
_FOR_SLURMDBD: Changes = {
    **_DAEMONS,
    **dict.fromkeys(("DbdAddr", "DbdBackupHost", "LogFile", "StorageBackupHost", "StoragePassScript", "TLSType")),
    "DbdHost": "localhost",
    "StorageHost": "127.0.0.1",
    "PidFile": "/tmp/slurmdbd.pid",
    "DebugLevel": "info",
}
_DESCRIBED = ("nodename", "partitionname", *RECORD_LINES)


@dataclass(frozen=True)
class Files:
    """The configuration in `folder`. A file in `proposed` counts instead of the one there, and None as removed."""

    folder: Path
    proposed: Mapping[str, str | None] = field(default_factory=dict)

    def text(self, name: str) -> str:
        return (self.proposed[name] if name in self.proposed else read_text(self.folder / name)) or ""

    def lines(self, name: str) -> list[str]:
        """With those of the files that it includes."""
        text = self.text(name)
        return list(conffile.flattened(text, lambda included: self._included(included_name(included, text))))

    def _included(self, name: str) -> str:
        if self.proposed.get(name) is None and (name in self.proposed or not (self.folder / name).exists()):
            raise MusterError(f"Include names {self.folder / name}, which is missing. Slurm does not start without it.")
        return self.text(name)

    @cached_property
    def conf(self) -> SlurmConf:
        """As much of slurm.conf as can be read. It is for Slurm to say what is wrong with the rest."""
        readable = [line for line in self.lines("slurm.conf") if _pairs(line)]
        try:
            return SlurmConf.parse(as_text(readable))
        except MusterError:
            return SlurmConf.parse(as_text([line for line in readable if not line.lower().startswith("nodename")]))


def as_text(lines: list[str]) -> str:
    return "".join(f"{escape(line)}\n" for line in lines)


def slurm_conf(files: Files, hostname: str, more: Changes) -> str:
    conf = files.conf
    changes = {
        **_ALWAYS,
        **{key: NOTHING for key in PROGRAM_KEYS if conf.get(key)},
        **_throwaway_key(conf),
        "SlurmctldHost": f"{hostname}(127.0.0.1)",
        "CommunicationParameters": re.sub(r"(?i)DisableIPv4", "", conf.get("CommunicationParameters")) or None,
        **more,
    }
    return changed(files.lines("slurm.conf"), changes)


def slurmdbd_conf(files: Files) -> str:
    # Before any parsing, since a complaint about a line quotes it.
    lines = [re.sub(r"(?i)\bStoragePass\s*=.*", "StoragePass=none", line) for line in files.lines("slurmdbd.conf")]
    conf = SlurmConf.parse(as_text([line for line in lines if _pairs(line)]))
    archiver = {"ArchiveScript": NOTHING} if conf.get("ArchiveScript") else {}
    return changed(lines, {**_FOR_SLURMDBD, **_throwaway_key(conf), **archiver})


def changed(lines: list[str], changes: Changes) -> str:
    """The file with these settings, each once. A line that cannot be read stays, and Slurm refuses it."""
    ours = [format_line([(key, value)]) for key, value in changes.items() if value is not None]
    return "".join(f"{line}\n" for line in (*ours, *_without(lines, {key.lower() for key in changes})))


def without_partition_keys(files: Files, keys: Collection[str]) -> Files:
    """`keys` are in lower case."""

    def kept(line: str) -> str:
        pairs = _pairs(line)
        is_partition = pairs and pairs[0][0].lower() == "partitionname"
        return format_line(pair for pair in pairs if pair[0].lower() not in keys) if is_partition else escape(line)

    text = "".join(f"{kept(line)}\n" for line in files.lines("slurm.conf"))
    return Files(files.folder, {**files.proposed, "slurm.conf": text})


def _without(lines: list[str], keys: set[str]) -> Iterator[str]:
    for line in lines:
        pairs = _pairs(line)
        kind = pairs[0][0].lower() if pairs else ""
        if kind == "poweraction":
            yield format_line((key, NOTHING if key.lower() == "program" else value) for key, value in pairs)
        elif kind in _DESCRIBED or not any(key.lower() in keys for key, value in pairs):
            yield escape(line)
        elif kept := [(key, value) for key, value in pairs if key.lower() not in keys]:
            yield format_line(kept)


def _pairs(line: str) -> conffile.Pairs:
    try:
        return parse_line(line)
    except MusterError:
        return []


def _throwaway_key(conf: SlurmConf) -> Changes:
    if not conf.get("AuthAltTypes"):
        return {}
    others = (each for each in conf.get("AuthAltParameters").split(",") if not each.startswith(("jwt_key=", "jwks=")))
    return {"AuthAltParameters": ",".join([f"jwt_key={JWT_KEY}", *filter(None, others)])}


def plugin_folders(conf: SlurmConf) -> list[Path]:
    return [Path(each) for each in conf.get("PluginDir").split(":") if each]


def named_paths(files: Files) -> list[Path]:
    """What Slurm loads from outside the system's folders and the configuration's."""
    # A plugin's libraries may lie beside it, but a folder as high as /tmp holds much else.
    beside = [path.parent if len(path.parts) > 3 else path for path in _plugstack(files)]
    return [*plugin_folders(files.conf), Path(files.conf.get("PlugStackConfig")), *beside]


def _plugstack(files: Files, name: str = "", depth: int = 0) -> Iterator[Path]:
    """The plugins and the included files that it names."""
    name = name or files.conf.get("PlugStackConfig", "plugstack.conf")
    for line in files.text(name).splitlines():
        words = line.partition("#")[0].split()
        if len(words) < 2:
            continue
        yield Path(words[1])
        if words[0].lower() == "include" and depth < conffile.MAX_INCLUDE_DEPTH:
            pattern = str((files.folder / name).parent / words[1]).lstrip("/")
            for path in sorted(filter(Path.is_file, Path("/").glob(pattern))):
                yield from _plugstack(files, str(path), depth + 1)

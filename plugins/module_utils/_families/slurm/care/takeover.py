"""Adoption's two visits to the hosts: one to read a running cluster, and one to put its keys and record in place."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from ...._core.errors import MusterError
from ...._core.files import digest, make_folder, read_text, write_atomically
from ...._core.records import dataclass
from ...._drivers.slurm.conffile import SlurmConf, included_name, parse
from ...._host.network import short_hostname
from ...._host.packages import Distribution
from ...._host.paths import ids_of
from ..changes import IMPLIED
from ..database import PASSWORD_FILE
from ..defaults import JWT_KEY_FILE
from ..head import Head
from ..keys import MUNGE_KEY_PATH, new_key
from ..packages import sources_by_package
from ..record import HOME, Record, load_record, save_record
from ..render import ADOPTED_FILES, HEADER
from ..request import merge
from .dump import database_conf

MAX_FILE_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Found:
    """A cluster's configuration, and what only its running controller can say."""

    files: dict[str, str]
    other_files: list[str]  # the names of those that Muster does not know
    slurm_uid: int = 0
    partitions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class HostSurvey:
    """It holds no secret."""

    hostname: str = ""  # empty on a host that has no Slurm
    daemons: list[str] = field(default_factory=list)  # those that run
    node_name: str = ""
    package_source: str = "distribution"
    prefix: str | None = None
    conf_dir: str = ""
    munge_key: str = ""  # its digest
    digests: dict[str, str] = field(default_factory=dict)  # of Slurm's files
    gres_conf: str | None = None
    dbd_conf: dict[str, str] | None = None  # where slurmdbd runs
    controller: Found | None = None  # where slurmctld runs


def read_configuration(slurm_conf: Path, is_a_copy: bool = False) -> Found:
    """Slurm's files beside `slurm_conf`, and those that it includes, under the names by which it does."""
    folder, files = slurm_conf.parent, {}

    def read(name: str, path: Path) -> str:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise MusterError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB. Is it the right file?")
        files[name] = text = read_text(path) or ""
        if "\0" in text:
            raise MusterError(f"{path} holds zero bytes, as UTF-16 does, which Slurm cannot read. Save it as UTF-8.")
        if re.search(r"\r[^\r\n]", text):
            raise MusterError(f"{path} ends lines with a lone carriage return, which Slurm does not. Use line feeds.")
        return text

    def read_included(name: str) -> str:
        path = folder / included_name(name, files["slurm.conf"])
        # A copy of a cluster's files has them side by side, wherever they were.
        if is_a_copy and (folder / path.name).is_file():
            path = folder / path.name
        if not path.is_file():
            raise MusterError(f"slurm.conf includes {name}, and there is no {path}. Put it there.")
        return read(name, path)

    SlurmConf.parse(read("slurm.conf", slurm_conf), read_included)
    for name in ADOPTED_FILES[1:]:
        if (folder / name).is_file():
            read(name, folder / name)
    others = {path.name for path in folder.glob("*.conf")} - {*files, slurm_conf.name, "slurmdbd.conf"}
    return Found(files, sorted(others))


def survey(head: Head) -> HostSurvey:
    installation, distribution = head.installation, Distribution.of_this_host()
    scontrol = installation.find("scontrol")
    if not scontrol:
        return HostSurvey()
    units = head.systemd.units(["slurmctld", "slurmd", "slurmdbd", "slurmrestd"])
    sources = sources_by_package(distribution.manager)
    packaged = distribution.installed(installation.runner, list(sources))
    top = str(Path(scontrol).resolve().parents[1])
    key, folder = Path(MUNGE_KEY_PATH), installation.conf_dir
    return HostSurvey(
        hostname=short_hostname(),
        daemons=[name for name, unit in units.items() if unit.active],
        node_name=_option_of(units["slurmd"].pid, "-N"),
        package_source=next((sources[name] for name in packaged), "none"),
        prefix=installation.prefix or (None if packaged or top == "/usr" else top),
        conf_dir=str(folder),
        munge_key=digest(key.read_bytes()) if key.exists() else "",
        digests={name: digest(text.encode()) for name in ADOPTED_FILES if (text := read_text(folder / name))},
        gres_conf=read_text(folder / "gres.conf"),
        dbd_conf=_dbd_conf_without_password(folder) if units["slurmdbd"].active else None,
        controller=_controller(head) if units["slurmctld"].active else None,
    )


def seed(head: Head, options: Mapping[str, Any], files: Mapping[str, str], dry_run: bool) -> None:
    """On the primary controller. With this record, the first site.yml is a change like any other."""
    conf, conf_dir = head.configuration(files).conf, head.installation.conf_dir
    state = Path(conf.get("StateSaveLocation", IMPLIED["StateSaveLocation"]))
    record = replace(merge(Record(), options, pmix=False, resolves=bool).record, files=dict(files))
    named = re.search(r"jwt_key=([^,]+)", conf.get("AuthAltParameters"))
    jwt = Path(named[1]) if named else state / JWT_KEY_FILE
    signs = "jwt" in conf.get("AuthAltTypes") and jwt.exists()
    keys = {"munge": Path(MUNGE_KEY_PATH).read_bytes(), "jwt": jwt.read_bytes() if signs else new_key("jwt")}
    if not dry_run:
        with head.locked():
            head.keep_copies({name: text for name in ADOPTED_FILES if (text := read_text(conf_dir / name))})
            make_folder(state / HOME, 0o700)
            for name, key in keys.items():
                write_atomically(state / HOME / f"{name}.key", key, 0o600)
            save_record(state / HOME, record)
            head.point_at(state / HOME)


def keep_password(head: Head, dry_run: bool) -> None:
    path = head.installation.conf_dir / "slurmdbd.conf"
    if not dry_run:
        with head.locked():
            head.keep_copies({path.name: read_text(path) or ""})
            password = database_conf(head).get("StoragePass")
            write_atomically(path.with_name(PASSWORD_FILE), f"{password}\n".encode(), 0o600)


def _controller(head: Head) -> Found:
    path = head.installation.conf_dir / "slurm.conf"
    if not path.exists():
        raise MusterError(f"slurmctld runs, and there is no {path}. Set slurm_conf_dir to its folder.")
    found = read_configuration(path)
    if found.files["slurm.conf"].startswith(HEADER) and head.link.exists() and load_record(head.link):
        raise MusterError("Muster runs this cluster already. Change its inventory, and run site.yml.")
    if not head.slurm.runs_this_file():
        raise MusterError(
            f"slurmctld runs another configuration than {path}. Undo the edit, or `scontrol reconfigure`."
        )
    owner = head.configuration(found.files).conf.get("SlurmUser", IMPLIED["SlurmUser"])
    partitions = [each.name for each in head.slurm.partitions()]
    return replace(found, slurm_uid=(ids_of(owner) or [0])[0], partitions=partitions)


def _option_of(pid: int, flag: str) -> str:
    words = " ".join((read_text(Path(f"/proc/{pid}/cmdline")) or "").split("\0")) if pid else ""
    return "".join(re.findall(rf" {flag} ?(\S+)", words)[-1:])


def _dbd_conf_without_password(folder: Path) -> dict[str, str]:
    text = read_text(folder / "slurmdbd.conf") or ""
    try:
        pairs = [pair for line in parse(text, lambda name: read_text(folder / name)) for pair in line]
    except MusterError:
        # The line might be the password's.
        raise MusterError(f"A line of {folder}/slurmdbd.conf is not Key=Value. Correct it.") from None
    last = {key.lower(): (key, value) for key, value in pairs if key.lower() != "storagepass"}
    return dict(last.values())

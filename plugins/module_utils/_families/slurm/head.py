"""The primary controller's files and daemon: everything that the transaction touches."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import LOCK_SECONDS, SLURM_LOCK, give_to, locked, make_folder, read_text, write_atomically
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import SlurmConf, included_name
from ..._drivers.slurm.installation import Installation, release_of
from ..._drivers.slurm.replies import NodeStatus
from ..._engine.machine import Origin
from ..._host.network import connection_fault
from ..._host.systemd import Systemd
from .changes import Configuration
from .defaults import Abilities
from .record import HOME, RECORD_FILE, Record, load_record
from .render import FILE_NAMES, HEADER
from .unfinished import Unfinished

_NEWEST_RELEASE = (99, 99)
_SPARE_BYTES, _SPARE_FILES = 8 << 20, 32


@dataclass(frozen=True)
class Head:
    installation: Installation
    clock: Clock
    lock_file: Path = SLURM_LOCK
    origin: Origin | None = None

    @property
    def systemd(self) -> Systemd:
        return Systemd(self.installation.runner, self.clock)

    @property
    def slurm(self) -> Slurm:
        return Slurm(self.installation)

    @property
    def link(self) -> Path:
        """The link that leads to the record and the keys, wherever the state folder is and whatever slurm.conf says."""
        return self.installation.conf_dir / HOME

    def locked(self) -> AbstractContextManager[None]:
        """Holds the lock that lets one run at a time change the cluster."""
        return locked(self.lock_file, self.clock, LOCK_SECONDS)

    def home(self, state_folder: str) -> Path:
        """Our folder in the state folder.

        `state_folder` counts only on a host with no link: one that is new, or was reinstalled over its state.
        """
        if not self.link.is_symlink():
            return Path(state_folder, HOME)
        home = self.link.readlink()
        if not home.is_dir():
            raise MusterError(
                f"The cluster's state folder {home.parent} is empty or not mounted. Mount it, or run the playbook "
                f"restore. To build a new cluster with new keys and no queue, delete the link {self.link}."
            )
        return home

    def point_at(self, home: Path) -> None:
        if not self.link.is_symlink() or self.link.readlink() != home:
            make_folder(self.link.parent, 0o755)
            staged = self.link.with_name(f".{HOME}.new")
            staged.unlink(missing_ok=True)
            staged.symlink_to(home)
            staged.replace(self.link)

    def record_in(self, home: Path) -> Record | None:
        """The record, or None before the first build.

        A cluster that something else built is refused, since we would replace it.
        """
        record = load_record(home)
        text = read_text(self.installation.conf_dir / "slurm.conf") or ""
        if record is None and text.startswith(HEADER) and _has_run_in(home):
            raise MusterError(
                f"Refused: {home / RECORD_FILE} is gone, and a first build would drop every node that is not in this "
                f"run, with its jobs. Copy {RECORD_FILE}.previous over it and run site.yml on all hosts, "
                "or run the playbook restore."
            )
        if record is None and not text.startswith(HEADER):
            named = re.findall(r"^\s*StateSaveLocation\s*=\s*([^\s#]+)", text, re.IGNORECASE | re.MULTILINE)
            for folder in (*map(Path, named), home.parent):
                if (folder / "job_state").exists():
                    raise MusterError(
                        f"{folder} holds the state of a Slurm cluster that Muster did not build, and its keys and "
                        "configuration would be replaced. Take it over with the playbook adopt, or use another host."
                    )
        return record

    def abilities(self) -> Abilities:
        """What the installed Slurm can do. On a bare host, which only check mode meets, what a current Slurm can."""
        version = self.installation.version_of("slurmctld")
        jwt, lua = (not version or name in self.installation.plugins for name in ("auth_jwt", "job_submit_lua"))
        tmpfs = not version or not self.installation.plugins.isdisjoint(("job_container_tmpfs", "namespace_tmpfs"))
        release = release_of(version) if version else _NEWEST_RELEASE
        return Abilities(release, str(self.installation.conf_dir), jwt, lua, tmpfs)

    def files_on_disk(self, ours: Mapping[str, str]) -> dict[str, str]:
        texts = {name: read_text(self.installation.conf_dir / name) for name in FILE_NAMES if name in ours}
        return {name: text for name, text in texts.items() if text is not None}

    def configuration(self, files: Mapping[str, str]) -> Configuration:
        folder, slurm_conf = self.installation.conf_dir, files.get("slurm.conf", "")
        return Configuration.of(files, lambda name: read_text(folder / included_name(name, slurm_conf)))

    def write_files(self, files: Mapping[str, str], replacing: Mapping[str, str]) -> None:
        folder = self.installation.conf_dir
        # slurm.conf goes last: it is the one whose presence lets slurmctld start.
        for name in reversed(FILE_NAMES):
            if name in files and files[name] != read_text(folder / name):
                write_atomically(folder / name, files[name].encode(), 0o644)
            elif name not in files and name in replacing:
                (folder / name).unlink(missing_ok=True)

    def keep_copies(self, files: Mapping[str, str]) -> None:
        """Keeps a copy of each file that a package or an admin wrote, and that ours is about to replace."""
        for name, text in files.items():
            if not text.startswith(HEADER):
                write_atomically(self.installation.conf_dir / f"{name}.before-muster", text.encode(), 0o600)

    @contextmanager
    def client_on(self, files: Mapping[str, str]) -> Iterator[Slurm]:
        """A client that reads these files and not the live ones. Included files are found beside them."""
        with tempfile.TemporaryDirectory(prefix="muster-") as name:
            for path in self.installation.conf_dir.glob("*"):
                if path.name not in files:
                    Path(name, path.name).symlink_to(path)
            for file_name, text in files.items():
                Path(name, file_name).write_bytes(text.encode())
            yield Slurm(self.installation, Path(name, "slurm.conf"))


def slurmd_listens(node: NodeStatus, conf: SlurmConf) -> bool:
    port = conf.slurmd_port(node.name)
    return port.isdecimal() and not connection_fault(node.address, int(port), timeout=2)


def _has_queue(state_folder: Path) -> bool:
    """Whether there is a saved queue. slurmctld falls back on the older copy by itself."""
    return any((state_folder / name).exists() for name in ("job_state", "job_state.old"))


def _has_run_in(home: Path) -> bool:
    has_traces = _has_queue(home.parent) or (home / f"{RECORD_FILE}.previous").exists()
    return has_traces and not Unfinished.read(home).building


def check_has_queue(state_folder: Path) -> None:
    """Refuses to start a slurmctld that has lost its saved queue."""
    if not _has_queue(state_folder):
        raise MusterError(
            f"Refused: {state_folder} has no job_state, so slurmctld would start with an empty queue and end every "
            "running job. Run the playbook restore. To give the queue up, start slurmctld by hand."
        )


def check_room(state_folder: Path) -> None:
    """Refuses a state folder that is full or read-only.

    A slurmctld that cannot save its state loads an older one at the next change, and kills the jobs it lacks.
    """
    disk = os.statvfs(state_folder)
    needed = _SPARE_BYTES + sum(path.stat().st_size for path in state_folder.glob("*_state"))
    if disk.f_flag & os.ST_RDONLY:
        fault = "is mounted read-only"
    elif disk.f_files and disk.f_favail < _SPARE_FILES:
        fault = f"has room for {disk.f_favail} more files"
    elif (free := disk.f_bavail * disk.f_frsize) < needed:
        fault = f"has {free >> 20} MB free, of the {needed >> 20} MB that it needs"
    else:
        return
    raise MusterError(
        f"Refused: the state folder {state_folder} {fault}. slurmctld would load an older queue, and end the jobs that "
        "have started since. Make room there, and do not restart slurmctld until then."
    )


def make_state_folder(folder: Path, owner: str) -> None:
    """Makes the state folder. One that holds other things, such as /var/spool, keeps its owner."""
    make_folder(folder, 0o700, owner)
    if not _contents(folder):
        give_to(folder, owner)


def check_state_can_move(old: Path, new: Path, record: Record) -> None:
    if len(record.controllers) > 1:
        raise MusterError(
            f"Refused: StateSaveLocation would move from {old} to {new} while a backup controller can take over "
            "from the old folder. Keep the old value, or move the folder before adding backups."
        )
    if old in new.parents or _contents(new):
        raise MusterError(
            f"Refused: StateSaveLocation would move to {new}, which is not empty or lies in {old}. Choose another."
        )


def copy_state(head: Head, old: Path, new: Path, owner: str) -> None:
    make_state_folder(new, owner)
    head.installation.runner.output(
        ["cp", "--archive", *map(str, _contents(old)), str(new)], changing=True, timeout=1800
    )


def discard_copied_state(folder: Path) -> None:
    for path in _contents(folder):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _contents(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.name != "lost+found"]

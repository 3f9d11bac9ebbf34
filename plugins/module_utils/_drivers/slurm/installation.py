"""Slurm's programs and plugins on this host."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import tempfile
from functools import cached_property
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._core.runner import SYSTEM_PATH, Runner
from ..._host import processes

OLDEST_RELEASE = (22, 5)
# From here on a reconfigure starts new processes, daemons talk to systemd, and sackd exists.
REEXEC_RELEASE = (23, 11)


def release_of(version: str) -> tuple[int, int]:
    year, month = version.split(".")[:2]
    return int(year), int(month)


def default_conf_dir(prefix: str | None) -> str:
    return str(Path(prefix, "etc")) if prefix else "/etc/slurm"


def running_job_ids() -> set[int]:
    """The jobs that have a step on this host, whether or not slurmd runs."""
    return set(map(int, processes.found_in("cmdline", r"\Aslurmstepd: \[([0-9]+)")))


def pmix_libraries(plugin: Path) -> list[str]:
    """Where the plugin may find PMIx. A build names its folder in the RUNPATH, or else in a string of its code."""
    content = plugin.read_bytes()
    named = re.search(rb"[\w/.+-]*libpmix\.so[.\d]*", content)
    name = named[0].decode() if named else "libpmix.so"
    if name.startswith("/"):
        return [name]
    origin = str(plugin.resolve().parent)
    lists = re.findall(rb"\0((?:/|\$ORIGIN|\$\{ORIGIN\})[!-~]*)(?=\0)", content)
    folders = [
        re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda match: origin, each) for each in b":".join(lists).decode().split(":")
    ]
    paths = [f"{folder}/{name}" for folder in dict.fromkeys(folders) if folder.startswith("/")]
    return [*filter(os.path.exists, paths), name]


def _can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class Hardware:
    boards: int
    sockets_per_board: int
    cores_per_socket: int
    threads_per_core: int
    cpus: int
    memory_mb: int


class Installation:
    def __init__(self, runner: Runner, prefix: str | None = None, conf_dir: str | None = None) -> None:
        self.runner = runner
        self.prefix = prefix
        self.conf_dir = Path(conf_dir or default_conf_dir(prefix))
        self._path = f"{prefix}/bin:{prefix}/sbin" if prefix else f"{SYSTEM_PATH}:{os.environ.get('PATH', '')}"

    def find(self, program: str) -> str | None:
        return shutil.which(program, path=self._path)

    def program(self, name: str) -> str:
        found = self.find(name)
        if not found:
            raise MusterError(
                f"Slurm's {name} is not in {self._path}. Install it, or name the folder above its bin/ as the prefix."
            )
        return found

    def version_of(self, program: str) -> str | None:
        found = self.find(program)
        if not found:
            return None
        # Client commands read slurm.conf before their options, and a bare host has none.
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as conf:
            conf.write("ClusterName=none\nSlurmctldHost=localhost\n")
            conf.flush()
            printed = self.runner.run([found, "-V"], environment={"SLURM_CONF": conf.name}).words
        match = re.search(r"slurm\S* (\d+\.\d+\.\d+)", printed)
        if not match:
            raise MusterError(f"`{found} -V` printed no version: {printed!r}. Reinstall Slurm.")
        return match[1]

    def hardware(self) -> Hardware:
        printed = self.runner.output([self.program("slurmd"), "-C"])
        shown = dict(re.findall(r"(\w+)=(\d+)\b", printed))
        keys = ("Boards", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "CPUs", "RealMemory")
        if not shown.keys() >= set(keys):
            raise MusterError(f"`slurmd -C` printed no hardware: {printed.strip()!r}. Run it by hand to see why.")
        return Hardware(*(int(shown[key]) for key in keys))

    @cached_property
    def plugin_dir(self) -> Path | None:
        program = self.find("scontrol")
        if not program:
            return None
        top = Path(program).resolve().parents[1]
        found = (path for pattern in ("lib*/slurm*", "lib/*/slurm*") for path in top.glob(f"{pattern}/auth_*.so"))
        return next((path.parent for path in found), None)

    @cached_property
    def plugins(self) -> frozenset[str]:
        """The installed plugins, named as their files are: task/cgroup is task_cgroup."""
        return frozenset(path.stem for path in self.plugin_dir.glob("*.so")) if self.plugin_dir else frozenset()

    def has_pmix(self) -> bool:
        """Whether PMIx works here.

        The plugin alone proves nothing: Debian 12 ships it without the library that it opens.
        """
        if "mpi_pmix" not in self.plugins:
            return False
        return any(map(_can_load, pmix_libraries(Path(f"{self.plugin_dir}/mpi_pmix.so"))))

    def knows_word(self, word: str) -> bool:
        """Whether Slurm's library holds this setting's name. For gres.conf, which no program on a controller checks."""
        library = Path(f"{self.plugin_dir}/libslurmfull.so")
        return not library.exists() or f"{word}\0".lower().encode() in library.read_bytes().lower()

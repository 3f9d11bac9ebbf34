"""What the inventory says of one host's software."""

from __future__ import annotations

from dataclasses import field

from ..._core.files import digest
from ..._core.records import dataclass

# Makes `module` work in a shell that has read nothing else.
MODULES_SCRIPT = "/etc/muster/modules.sh"
LMOD_INIT = "/usr/share/lmod/lmod/init"
# Enterprise Linux keeps Open MPI off the PATH.
ENTERPRISE_MPI = "/usr/lib64/openmpi/bin"


@dataclass(frozen=True)
class TaskFile:
    name: str  # as the inventory gives it
    path: str  # on the control node
    digest: str

    @property
    def mark(self) -> str:
        """The file in which a host keeps the digest of the text that has run there."""
        return f"/var/lib/muster/tasks/{digest(self.name.encode())[:16]}"


@dataclass(frozen=True)
class SoftwareHost:
    compilers: bool = False
    mpi: bool = False
    module_folders: list[str] | None = None  # None without Lmod
    containers: str = "none"
    task_files: list[TaskFile] = field(default_factory=list)
    reruns_tasks: bool = False


@dataclass(frozen=True)
class Software:
    has_task_files: bool = False


@dataclass(frozen=True)
class DueTasks:
    names: list[str] = field(default_factory=list)

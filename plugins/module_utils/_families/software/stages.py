"""The packages and files of one host's software."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._core.files import read_text
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import File, Unwanted, write
from ..._engine.resources.system import Package
from ..._host.packages import Distribution
from .spec import LMOD_INIT, MODULES_SCRIPT, DueTasks, SoftwareHost, TaskFile

INSTALL = install_stage("Install compilers, MPI, Lmod and a container runtime")
MODULES = Stage("modules", "Make the site's modules known")
# After Lmod's own, which sets MODULEPATH anew.
_PROFILE = "/etc/profile.d/zz-muster-modules.sh"
_PACKAGES = {
    "apt": {
        "compilers": "gcc g++ gfortran make libc6-dev",
        "mpi": "openmpi-bin libopenmpi-dev",
        "modules": "lmod",
        "apptainer": "apptainer",
        "charliecloud": "charliecloud-runtime charliecloud-builders",
    },
    "dnf": {
        "compilers": "gcc gcc-c++ gcc-gfortran make",
        "mpi": "openmpi openmpi-devel pmix",
        "modules": "Lmod",
        "apptainer": "apptainer",
        "charliecloud": "charliecloud",
    },
}
_DISTRIBUTIONS_MODULES = {"apt": [], "dnf": ["/etc/modulefiles", "/usr/share/modulefiles"]}
_FIRST_DEBIAN_WITH_APPTAINER = 14


def software_stages(host: SoftwareHost, machine: Machine) -> Iterator[Contents]:
    due = DueTasks([each.name for each in host.task_files if read_text(Path(each.mark)) != each.digest])
    yield Contents(INSTALL, list(map(Package, packages_of(host, machine.distribution))), due)
    yield Contents(MODULES, _modules(host.module_folders, machine.distribution), due)


def packages_of(host: SoftwareHost, distribution: Distribution) -> list[str]:
    runtime = host.containers
    if runtime == "auto":
        is_new_debian = distribution.name == "debian" and distribution.major >= _FIRST_DEBIAN_WITH_APPTAINER
        runtime = "apptainer" if distribution.manager == "dnf" or is_new_debian else "charliecloud"
    wanted = {"compilers": host.compilers, "mpi": host.mpi, "modules": host.module_folders is not None, runtime: True}
    parts = _PACKAGES[distribution.manager]
    return [name for part, names in parts.items() if wanted.get(part) for name in names.split()]


def note_tasks(machine: Machine, ran: TaskFile) -> None:
    write(ran.mark, ran.digest.encode(), "root", "0644")


def _modules(folders: Sequence[str] | None, distribution: Distribution) -> list[Resource]:
    """The folders are not made, since they are often on storage that root cannot write to."""
    if folders is None:
        return [Unwanted(MODULES_SCRIPT), Unwanted(_PROFILE)]
    path = ":".join([*folders, *_DISTRIBUTIONS_MODULES[distribution.manager]])
    script = f"""{HEADER}# Only once, so that a script's own `module use` and `module unuse` hold for its children.
if [ -z "${{MUSTER_MODULES-}}" ]; then
    export MUSTER_MODULES=1 MODULEPATH="{path}${{MODULEPATH:+:$MODULEPATH}}"
fi
if [ -n "${{BASH_VERSION-}}" ]; then . {LMOD_INIT}/bash; else . {LMOD_INIT}/sh; fi
"""
    return [File(MODULES_SCRIPT, script), File(_PROFILE, f"{HEADER}unset MUSTER_MODULES\n. {MODULES_SCRIPT}\n")]

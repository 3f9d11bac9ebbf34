"""From the inventory to each host's software."""

from __future__ import annotations

from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import digest
from ..._core.hostlist import fold
from ..._engine.family import Spec
from ..._engine.inventory import FamilyVariables, Inventory, options_of
from ..._engine.needs import NodeNeeds
from ..._host.names import check_path
from .spec import ENTERPRISE_MPI, LMOD_INIT, MODULES_SCRIPT, Software, SoftwareHost, TaskFile

_RUNTIMES = {"apptainer": ["/usr/bin/apptainer"], "charliecloud": ["/usr/bin/ch-run"]}


def describe_software(inventory: Inventory) -> Spec[Software, SoftwareHost]:
    names = [name for name in inventory.group("software") if name in inventory.in_run]
    hosts = {host.name: software_of(inventory, host.name) for host in inventory.checked("software", names)}
    if any(host.mpi for name, host in hosts.items() if inventory.is_in(name, "slurm_compute")) and (
        without := [name for name in inventory.group("slurm_login") if not inventory.is_in(name, "software")]
    ):
        inventory.warnings.append(f"{fold(without)} is not in the group software, so nobody can compile there. Add it.")
    return Spec(Software(any(host.task_files for host in hosts.values())), hosts)


def software_of(inventory: Inventory, name: str) -> SoftwareHost:
    if not inventory.is_in(name, "software"):
        return SoftwareHost()
    return inventory.derived(_software, inventory.variables("software", name), *options_of("software"), "inventory_dir")


def uses_modules(inventory: Inventory) -> bool:
    return any(software_of(inventory, name).module_folders is not None for name in inventory.group("software"))


def needs_of(host: SoftwareHost) -> NodeNeeds:
    files = {f"the tasks of {Path(each.name).name} have not run": [each.mark] for each in host.task_files}
    if host.compilers:
        files |= {f"{name} is missing": [f"/usr/bin/{name}"] for name in ("gcc", "g++", "gfortran")}
    if host.mpi:
        files["Open MPI is missing"] = ["/usr/bin/mpicc.openmpi", f"{ENTERPRISE_MPI}/mpicc"]
    if host.module_folders is not None:
        files |= {"Lmod is missing": [f"{LMOD_INIT}/bash"], f"{MODULES_SCRIPT} is missing": [MODULES_SCRIPT]}
    if host.containers != "none":
        either = [path for paths in _RUNTIMES.values() for path in paths]
        files["the container runtime is missing"] = _RUNTIMES.get(host.containers, either)
    return NodeNeeds(files=files)


def _software(host: FamilyVariables) -> SoftwareHost:
    folders = host["software_module_folders"]
    for folder in folders:
        check_path(folder, f"An entry of {host.where('software_module_folders')}")
    return SoftwareHost(
        host["software_compilers"],
        host["software_mpi"],
        [folder.rstrip("/") for folder in folders] if host["software_modules"] else None,
        host["software_containers"],
        [_task_file(host, name) for name in host["software_task_files"]],
        host["software_rerun_tasks"],
    )


def _task_file(host: FamilyVariables, given: str) -> TaskFile:
    folder = Path(host.variables.get("inventory_dir") or "").resolve()
    path = (folder / given).resolve()
    if not path.is_file():
        raise MusterError(f"{host.where('software_task_files')} has {given}, and {path} is no file. Correct it.")
    # The inventory may be checked out in another place for the next run.
    name = str(path.relative_to(folder)) if path.is_relative_to(folder) else given
    return TaskFile(name, str(path), digest(path.read_bytes()))

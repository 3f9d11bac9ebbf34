"""From what a host shows and what the admin overrides, to a node's lines in slurm.conf and gres.conf."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from ..._core.errors import MusterError
from ..._core.hostlist import expand, fold
from ..._drivers.slurm.conffile import gres_entries
from ..._drivers.slurm.installation import Hardware
from ..._host.gpus import Gpu, count_gpus
from .record import NodeDefinition, Scratch
from .settings import Settings

_GEOMETRY = ("Boards", "SocketsPerBoard", "Sockets", "CoresPerSocket", "ThreadsPerCore")
# In percent. slurmctld drains a node that reports less than its TmpDisk.
_SCRATCH_MARGIN = 10
_FLAGS = {"/dev/nvidia": "nvidia_gpu_env", "/dev/dri/renderD": "amd_gpu_env"}
_PROCESSORS = ("CPUs", "Procs", *_GEOMETRY)


def node_settings(node: NodeDefinition, tmp_folder: str = "") -> Settings:
    """`tmp_folder` is the cluster's TmpFS. A size that was measured for another would drain the node."""
    overrides = Settings(node.conf)
    detected = Settings()
    if hardware := node.hardware:
        detected = Settings.of(
            CPUs=hardware.cpus,
            Boards=hardware.boards,
            SocketsPerBoard=hardware.sockets_per_board,
            CoresPerSocket=hardware.cores_per_socket,
            ThreadsPerCore=hardware.threads_per_core,
            RealMemory=_less_margin(hardware.memory_mb, node.memory_margin),
        )
    if node.scratch and node.scratch.path == tmp_folder:
        detected = Settings.of(TmpDisk=_less_margin(node.scratch.megabytes, _SCRATCH_MARGIN)).over(detected)
    # Slurm wants the product to equal CPUs, so what would contradict an override gives way to it.
    if any(key in overrides for key in _GEOMETRY):
        detected = detected.without("CPUs", *(("Boards", "SocketsPerBoard") if "Sockets" in overrides else ()))
    elif "Procs" in overrides or (hardware and overrides.get("CPUs", str(hardware.cpus)) not in _cpu_counts(hardware)):
        detected = detected.without(*_PROCESSORS)
    kinds = Counter(f"gpu:{gpu.type}".rstrip(":") for gpu in _whole_gpus(node))
    gres = ",".join(f"{kind}:{count}" for kind, count in kinds.items())
    return overrides.over(Settings.of(Gres=gres or None).over(detected))


def gpus_in(gres: str) -> int:
    """How many GPUs a Gres= value promises. The definition, the health check and doctor hold count_gpus against it."""
    return sum(count for name, kind, count in gres_entries(gres) if name == "gpu")


def cpu_count(settings: Settings) -> int:
    product = 1
    for key in _GEOMETRY:
        product *= _whole(settings.get(key), 1)
    return _whole(settings.get("CPUs") or settings.get("Procs"), product) or 1


def job_memory_mb(settings: Settings) -> int:
    return _whole(settings.get("RealMemory"), 0) - _whole(settings.get("MemSpecLimit"), 0)


def gres_lines(node: NodeDefinition, shared_autodetect: str = "off") -> list[Settings]:
    """`shared_autodetect` is what the lines that all nodes share say for this one."""
    own = [Settings(line) for line in node.gres_conf]
    if _describes_gpus(node):
        return own
    # A node's own AutoDetect is off here, and wins. slurmd drops a GPU whose Cores differ from what it detects.
    detects_cores = shared_autodetect != "off" and not any("AutoDetect" in line for line in own)
    gpus, detected = _declared_gpus(node), []
    flags = environment_flags(gpu.file for gpu in gpus)
    for (kind, socket), group in groupby(gpus, lambda gpu: (gpu.type, gpu.socket)):
        cores = None if detects_cores else _cores(node, socket)
        for files in _file_lists([gpu.file for gpu in group]):
            detected.append(Settings.of(Name="gpu", Type=kind or None, File=files, Cores=cores, Flags=flags))
    return detected + own


def environment_flags(files: Iterable[str]) -> str | None:
    """Without Flags, a job gets every vendor's variable, and a program that sees two of them may fail."""
    flags = {next((flag for stem, flag in _FLAGS.items() if file.startswith(stem)), "") for file in files}
    return None if "" in flags else ",".join(sorted(flags)) or None


def device_files(lines: list[Settings]) -> list[str]:
    return [path for line in lines for path in expand(line.get("File"))]


def reconcile(name: str, known: NodeDefinition | None, seen: NodeDefinition, accept: bool) -> NodeDefinition:
    """The definition to keep. Detection may grow a node and never shrinks it: that is a fault, and is raised."""
    kept = seen
    if known and known.hardware and seen.hardware and not accept:
        if lost := _losses(known, seen, known.hardware, seen.hardware):
            raise MusterError(
                f"{name} shows {' and '.join(lost)}. Its definition is kept. Repair the host or load its driver; "
                "if the change is meant, run once with slurm_accept_hardware: true for this host."
            )
        margin = known.hardware.memory_mb - _less_margin(known.hardware.memory_mb, max(seen.memory_margin, 1))
        if seen.hardware.memory_mb - known.hardware.memory_mb <= margin:
            kept = replace(seen, hardware=replace(seen.hardware, memory_mb=known.hardware.memory_mb))
    if known and known.scratch and seen.scratch and _is_alike(known.scratch, seen.scratch):
        kept = replace(kept, scratch=known.scratch)
    declared, shown = gpus_in(node_settings(kept).get("Gres")), count_gpus(_whole_gpus(kept))
    if declared > shown and not _describes_gpus(kept):
        raise MusterError(
            f"{name} is given {declared} GPUs in Gres and shows {shown}. "
            "Load the driver, lower the count, or list the devices in slurm_gres_conf."
        )
    return kept


def _is_alike(known: Scratch, seen: Scratch) -> bool:
    """Unlike memory, TmpDisk follows the host down too: a smaller scratch disk is no fault."""
    return known.path == seen.path and abs(known.megabytes - seen.megabytes) * 200 <= known.megabytes * _SCRATCH_MARGIN


def _losses(known: NodeDefinition, seen: NodeDefinition, had: Hardware, has: Hardware) -> list[str]:
    """The hardware that a node had and no longer shows. What the admin has overridden does not count."""
    overrides = Settings(seen.conf)
    defined_memory = _less_margin(had.memory_mb, seen.memory_margin)
    lost = []
    if has.cpus < had.cpus and not any(key in overrides for key in _PROCESSORS):
        lost.append(f"{has.cpus} of its {had.cpus} CPUs")
    if has.memory_mb < defined_memory and "RealMemory" not in overrides:
        lost.append(f"{has.memory_mb} MB of its {defined_memory} MB of memory")
    shown, defined = (count_gpus(_whole_gpus(each)) for each in (seen, known))
    if shown < defined and "Gres" not in overrides:
        lost.append(f"{shown} of its {defined} GPUs")
    return lost


def _whole_gpus(node: NodeDefinition) -> list[Gpu]:
    """Those that need no word from the admin. MIG's slices have no device file of their own that we could name."""
    return [gpu for gpu in node.gpus if gpu.slices is None]


def _describes_gpus(node: NodeDefinition) -> bool:
    lines = map(Settings, node.gres_conf)
    return any(line.get("Name") == "gpu" or line.get("AutoDetect", "off").lower() != "off" for line in lines)


def _declared_gpus(node: NodeDefinition) -> list[Gpu]:
    """The GPUs that the node declares. An overridden Gres takes the devices in order, and names their types."""
    overrides, gpus = Settings(node.conf), _whole_gpus(node)
    if "Gres" not in overrides:
        return gpus
    entries = gres_entries(overrides.get("Gres"))
    kinds = [kind for name, kind, count in entries if name == "gpu" for each in range(min(count, len(gpus)))]
    return [replace(gpu, type=kind) for gpu, kind in zip(gpus, kinds)]


def _file_lists(files: list[str]) -> list[str]:
    """The device files, folded into one pattern for each kind, since File= takes only one."""
    return [fold(group) for stem, group in groupby(files, lambda path: path.rstrip("0123456789"))]


def _cores(node: NodeDefinition, socket: int | None) -> str | None:
    """The range of a socket's cores, for gres.conf. Slurm counts cores here, not threads, and wants whole sockets."""
    hardware = node.hardware
    if socket is None or not hardware or any(key in Settings(node.conf) for key in _PROCESSORS):
        return None
    sockets = hardware.boards * hardware.sockets_per_board
    first = socket * hardware.cores_per_socket
    return f"{first}-{first + hardware.cores_per_socket - 1}" if sockets > max(socket, 1) else None


def _cpu_counts(hardware: Hardware) -> tuple[str, str]:
    """The two values that CPUs may have: the threads, and the cores."""
    return str(hardware.cpus), str(hardware.cpus // hardware.threads_per_core)


def _less_margin(memory_mb: int, percent: int) -> int:
    return memory_mb * (100 - percent) // 100


def _whole(text: str, default: int) -> int:
    return int(text) if text.isdecimal() else default

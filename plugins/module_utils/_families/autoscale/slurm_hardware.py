"""A VM size as Slurm is to see it, by azslurm's settings and resources."""

from __future__ import annotations

import re

from ..._core.errors import MusterError
from ..._core.hostlist import expand, fold
from ..._core.records import dataclass
from ..._drivers.cyclecloud.replies import NodeArray, setting, switch
from .model import Offer, Size
from .vm_sizes import gpu_devices

_MOST_GPUS = 256


@dataclass(frozen=True)
class Hardware:
    cpus: int
    threads_per_core: int
    memory_mb: int
    gpu_files: tuple[str, ...]

    @classmethod
    def of(cls, array: NodeArray, offer: Offer) -> Hardware:
        vcpus, pcpus = offer.values["node.vcpu_count"], offer.values["node.pcpu_count"]
        threads = vcpus // pcpus if switch(setting(array.configuration, "slurm.use_pcpu"), True) else 1
        return cls(vcpus, threads, job_memory_mb(array, offer), _gpu_files(array, offer))

    @property
    def gres(self) -> str | None:
        return f"gpu:{len(self.gpu_files)}" if self.gpu_files else None

    def can_stand_in_for(self, other: Hardware) -> bool:
        """Slurm takes a node that has more than it was told, but for GPUs, which gres.conf names one by one."""
        has_enough = self.cpus >= other.cpus and self.memory_mb >= other.memory_mb
        return has_enough and self.gpu_files == other.gpu_files


def overrides_slurm_memory(array: NodeArray, offer: Offer) -> bool:
    return bool(setting(array.configuration, "slurm.dampen_memory") and offer.values.get("slurm_memory"))


def job_memory_mb(array: NodeArray, offer: Offer) -> int:
    given = offer.values.get("slurm_memory")
    if given and not overrides_slurm_memory(array, offer):
        size = Size.parse(given) if isinstance(given, str) else given
        if not isinstance(size, (int, float)) or not 2**20 <= size < 2**60:
            raise MusterError(
                f"The node array {array.name} has the slurm_memory {given}. Give a size, such as memory::15g. "
                "A plain number is bytes."
            )
        return int(size) >> 20
    dampen = str(setting(array.configuration, "slurm.dampen_memory", 5))
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]+)?", dampen):
        raise MusterError(f"The node array {array.name} has slurm.dampen_memory {dampen!r}. Give a percentage.")
    megabytes = int(offer.values["node.memory"]) >> 20
    return max(megabytes - max(1024, int(megabytes * float(dampen) / 100)), megabytes // 2, 1)


def gpu_count(array: NodeArray, offer: Offer) -> int:
    given = str(offer.values.get("slurm_gpus", offer.values["node.gpu_count"]))
    if not re.fullmatch("[0-9]{1,3}", given) or int(given) > _MOST_GPUS:
        raise MusterError(f"The node array {array.name} has the slurm_gpus {given}. Give a count of GPUs.")
    return int(given)


def _gpu_files(array: NodeArray, offer: Offer) -> tuple[str, ...]:
    count, pattern = gpu_count(array, offer), str(setting(array.configuration, "slurm.gpu_device_config", "")).strip()
    if not (pattern and count):
        return tuple(gpu_devices(offer.machine_type, count))
    where = f"The node array {array.name} has slurm.gpu_device_config {pattern!r}"
    if not re.fullmatch(r"/[\w/.,\[\]-]+", pattern, re.ASCII):
        raise MusterError(f"{where}. Give device files, as in /dev/nvidia[0-3].")
    files = expand(pattern)
    if len(files) != count:
        raise MusterError(
            f"{where}, and a {offer.machine_type} has {count} GPUs, not {len(files)}. "
            f"List each one, as in {fold(gpu_devices(offer.machine_type, count))}, or set the resource slurm_gpus."
        )
    return tuple(files)

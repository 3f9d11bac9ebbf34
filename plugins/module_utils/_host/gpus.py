"""The GPUs that this host's drivers show, and those that lack a driver."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import field
from functools import cache
from itertools import dropwhile
from pathlib import Path

from .._core.codec import OMIT_NONE
from .._core.errors import MusterError
from .._core.files import read_text
from .._core.hostlist import expand
from .._core.records import dataclass
from .._core.runner import SYSTEM_PATH, Runner

_NVIDIA, _AMD = "0x10de", "0x1002"
# AMD's plain display class is left out: it is a processor's built-in graphics more often than a compute card.
_GPU_CLASSES = {_NVIDIA: ("0x0300", "0x0302"), _AMD: ("0x0302", "0x0380", "0x1200")}
_DRIVERS = {_NVIDIA: "nvidia", _AMD: "amdgpu"}
_BRAND_WORDS = {"nvidia", "tesla", "geforce", "quadro", "amd", "instinct", "radeon"}


@dataclass(frozen=True)
class Gpu:
    file: str
    type: str = ""
    socket: int | None = None  # counted from 0; None when it is equally near to several
    # As its driver names it. None where the admin, or an earlier release, has described the GPU.
    product: str | None = field(default=None, metadata=OMIT_NONE)
    # Of a card that is split by MIG, which is then no GPU itself.
    slices: int | None = field(default=None, metadata=OMIT_NONE)


@cache
def gpu_type(product: str) -> str:
    """A product's name as a GRES type: 'NVIDIA A100-SXM4-40GB' is a100, and 'NVIDIA GeForce RTX 4090' is rtx_4090."""
    words = [word for word in re.findall(r"[a-z0-9]+", product.lower()) if word not in _BRAND_WORDS]
    model = next((at for at, word in enumerate(words) if re.search("[0-9]", word)), len(words))
    return "_".join(words[: model + 1])


def count_gpus(gpus: Iterable[Gpu]) -> int:
    """How many GPUs these can give to jobs."""
    return sum(1 if gpu.slices is None else gpu.slices for gpu in gpus)


@cache
def model_name(product: str) -> str:
    """What tells products apart: 'NVIDIA A100 80GB PCIe' is a100_80gb_pcie. Older drivers leave the brand out."""
    return "_".join(dropwhile(_BRAND_WORDS.__contains__, full_name(product).split("_")))


def full_name(product: str) -> str:
    """As Slurm's AutoDetect spells it. That drops a GPU whose configured type is no part of this name."""
    return "_".join(re.findall(r"[a-z0-9-]+", product.lower()))


def find_nvidia_smi() -> str | None:
    return shutil.which("nvidia-smi", path=f"{SYSTEM_PATH}:{os.environ.get('PATH', '')}")


def find_gpus(
    runner: Runner, nvidia_smi: str | None, root: Path = Path("/"), timeout: float = 60
) -> tuple[list[Gpu], list[str]]:
    """The usable cards, and a warning for each thing that an admin should know."""
    warnings: list[str] = []
    described = _ask_nvidia_smi(runner, nvidia_smi, root, timeout, warnings) if nvidia_smi else {}
    minors = sorted(int(path.name[6:]) for path in root.glob("dev/nvidia[0-9]*") if path.name[6:].isdigit())
    # A device file outlives a GPU that has fallen off the bus, so the driver's word counts where there is one.
    gpus = [described[minor] for minor in minors if minor in described]
    if not nvidia_smi:
        gpus = [Gpu(f"/dev/nvidia{minor}") for minor in minors]
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        vendor = _read(device / "vendor")
        if not _read(device / "class").startswith(_GPU_CLASSES.get(vendor, ())):
            continue
        if (device / "driver").resolve().name != _DRIVERS[vendor]:
            warnings.append(f"The GPU at PCI address {device.name} has no driver. Load {_DRIVERS[vendor]} to use it.")
        elif vendor == _AMD:
            product, socket = _read(device / "product_name"), _socket(root, device.name)
            files = (f"/dev/dri/{node.name}" for node in device.glob("drm/renderD*"))
            gpus += [Gpu(file, gpu_type(product), socket, product or None) for file in files]
    return gpus, warnings


def _ask_nvidia_smi(runner: Runner, command: str, root: Path, timeout: float, warnings: list[str]) -> dict[int, Gpu]:
    """NVIDIA's GPUs, by minor number.

    Asking also makes the device files, which the driver does not make by itself at boot.
    """
    try:
        reply = runner.run([command, "--query", "--xml-format"], timeout=timeout)
        if "<gpu " not in reply.stdout:
            raise MusterError(reply.words)
    except MusterError as error:
        warnings.append(f"nvidia-smi shows no GPU: {error}")
        return {}
    gpus: dict[int, Gpu] = {}
    # It is no XML: the names of users' processes are in it as they are. They come after all that is read here.
    for section in reply.stdout.split('<gpu id="')[1:]:
        card = re.split("<(?:accounted_)?processes>", section)[0]
        minor, product = _element(card, "minor_number"), _element(card, "product_name")
        if not re.fullmatch("[0-9]{1,3}", minor):
            continue
        # nvidia-smi pads the PCI domain to eight digits, and sysfs to four.
        address = re.match(r"[0-9a-f]*([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f])", card.lower())
        socket = _socket(root, address[1]) if address else None
        slices = card.count("<mig_device>") if _element(card, "current_mig") == "Enabled" else None
        gpu = Gpu(f"/dev/nvidia{int(minor)}", gpu_type(product), socket, product or None, slices)
        # A name that looks like a card's description must not take a GPU away.
        gpus[int(minor)] = max(gpus.get(int(minor), gpu), gpu, key=lambda each: count_gpus([each]))
    return gpus


def _element(xml: str, name: str) -> str:
    found = re.search(f"<{name}>([^<]*)</{name}>", xml)
    return found[1].strip() if found else ""


def _socket(root: Path, pci_address: str) -> int | None:
    near = _read(root / "sys/bus/pci/devices" / pci_address / "local_cpulist")
    if not near:
        return None
    files = root.glob("sys/devices/system/cpu/cpu[0-9]*/topology/physical_package_id")
    package_of = {path.parents[1].name: int(_read(path)) for path in files}
    packages = {package_of[cpu] for cpu in expand(f"cpu[{near}]") if cpu in package_of}
    return sorted(set(package_of.values())).index(packages.pop()) if len(packages) == 1 else None


def _read(path: Path) -> str:
    return (read_text(path) or "").strip()

"""NVIDIA's cards, through the driver's own library."""

from __future__ import annotations

import ctypes
from typing import Any

from .._core.errors import MusterError
from .._core.records import dataclass

LIBRARY = "libnvidia-ml.so.1"
_UUID_BYTES = 96
_CORE_SENSOR, _SLOWDOWN, _UNCORRECTED, _SINCE_LOADED = 0, 1, 1, 0


@dataclass(frozen=True)
class Card:
    """What a card does not report is None, as the utilisation of one that is split by MIG."""

    uuid: str
    minor: int | None
    percent: int | None
    used_bytes: int | None
    total_bytes: int | None
    celsius: int | None
    slowdown_celsius: int | None
    uncorrected_errors: int | None


def read_cards(library: Any) -> list[Card | None]:
    """In the driver's order, with None for one that gives no answer.

    Nothing stays open between two calls, so that a card can be reset and the driver unloaded.
    """
    if status := library.nvmlInit_v2():
        raise MusterError(f"NVML does not start (status {status}). Check the driver with nvidia-smi.")
    try:
        count = ctypes.c_uint()
        if status := library.nvmlDeviceGetCount_v2(ctypes.pointer(count)):
            raise MusterError(f"NVML counts no cards (status {status}). Check the driver with nvidia-smi.")
        return [_card(library, index) for index in range(count.value)]
    finally:
        library.nvmlShutdown()


def _card(library: Any, index: int) -> Card | None:
    handle, uuid = ctypes.c_void_p(), ctypes.create_string_buffer(_UUID_BYTES)
    if library.nvmlDeviceGetHandleByIndex_v2(index, ctypes.pointer(handle)):
        return None
    if library.nvmlDeviceGetUUID(handle, uuid, _UUID_BYTES):
        return None

    def ask(name: str, kind: Any, count: int, *arguments: int) -> list[int | None]:
        """Each of NVML's structures here is some numbers of one type."""
        numbers = (kind * count)()
        status = getattr(library, f"nvmlDeviceGet{name}")(handle, *arguments, numbers)
        return [None] * count if status else list(numbers)

    total, _free, used = ask("MemoryInfo", ctypes.c_ulonglong, 3)
    return Card(
        uuid=uuid.value.decode(),
        minor=ask("MinorNumber", ctypes.c_uint, 1)[0],
        percent=ask("UtilizationRates", ctypes.c_uint, 2)[0],
        used_bytes=used,
        total_bytes=total,
        celsius=ask("Temperature", ctypes.c_uint, 1, _CORE_SENSOR)[0],
        slowdown_celsius=ask("TemperatureThreshold", ctypes.c_uint, 1, _SLOWDOWN)[0],
        uncorrected_errors=ask("TotalEccErrors", ctypes.c_ulonglong, 1, _UNCORRECTED, _SINCE_LOADED)[0],
    )

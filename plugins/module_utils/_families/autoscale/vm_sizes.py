"""What a VM size's name says that CycleCloud's API does not."""

from __future__ import annotations

import re

# As in Standard_E64-32ads_v5 or Standard_ND96isr_H100_v5: series, cores, features, and the accelerator and version.
_NAME = re.compile(r"standard_([a-z]+)[0-9]+(?:-[0-9]+)?([a-z]*)((?:_[a-z0-9]+)*)", re.IGNORECASE | re.ASCII)
# The families that Azure names against its own pattern, by the size's name without its cores.
_IRREGULAR = {
    "hbrs": "standardHBSFamily",
    "hbrs_v3": "standardHBv3Family",
    "hbrs_v4": "standardHBv4Family",
    "hbrs_v5": "standardHBv5Family",
    "hcrs": "standardHCSFamily",
    "hxrs": "standardHXFamily",
    "ncas_t4_v3": "Standard NCASv3_T4 Family",
    "ncrs_v3": "standardNCSv3Family",
    "ndrs_v2": "standardNDSv2Family",
    "ndasr_v4": "Standard NDASv4_A100 Family",
    "ndamsr_a100_v4": "standard NDAMSv4_A100Family",
    "ndisr_h100_v5": "standardNDSH100v5Family",
    "ndisr_mi300x_v5": "standardNDISv5MI300XFamily",
    "nvas_v4": "standardNVSv4Family",
}
# In these series, the sizes with more or less memory are of the same family as the plain ones.
_MEMORY_LETTERS = {"a": "m", "b": "lmt", "h": "mr", "m": "lmt"}
_AMD_GPU = re.compile(r"_MI[0-9]|_V[67][0-9]0|_NV[0-9]+as_v4", re.IGNORECASE)


def family_of(size: str) -> str:
    """Azure's name for the size's family, but for its letter case, which follows no rule."""
    if not (match := _NAME.fullmatch(size)):
        return "unknown"
    series, features, rest = match.groups()
    own = "".join(letter for letter in features if letter not in _MEMORY_LETTERS.get(series.lower(), ""))
    return _IRREGULAR.get(f"{series}{features}{rest}".lower(), f"standard{series}{own}{rest.replace('_', '')}Family")


def gpu_devices(size: str, count: int) -> list[str]:
    if _AMD_GPU.search(size):
        # Each card has a device for each of the eight parts that it can be split into. The first is the whole card.
        return [f"/dev/dri/renderD{128 + 8 * number}" for number in range(count)]
    return [f"/dev/nvidia{number}" for number in range(count)]

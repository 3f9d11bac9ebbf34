"""The options that the Slurm modules share, as their documentation fragment describes them."""

from __future__ import annotations

from typing import Any

from ..._core.runner import Runner
from ..._drivers.slurm.installation import Installation

SLURM_OPTIONS: dict[str, Any] = {"prefix": {"type": "path"}, "conf_dir": {"type": "path"}}
PLAN_OPTIONS: dict[str, Any] = {
    "allow_stranding": {"type": "bool", "default": False},
    "allow_unrehearsed": {"type": "bool", "default": False},
}


def slurm_installation(module: Any) -> Installation:
    return Installation(Runner(module.log), module.params["prefix"], module.params["conf_dir"])

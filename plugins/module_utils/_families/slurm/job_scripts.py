"""How a new prolog or epilog takes the place of the old one: with slurm.conf, so that it is proven and rolled back too.

slurm.conf names the text by its digest, in a comment. A node has the inventory's text and the last proven one, and
runs the first once its slurm.conf names it. So a node that a run has left out goes on with the text that it has.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..._core.files import digest

NAMES = ("prolog", "epilog")
VARIABLES = tuple(f"slurm_{name}" for name in NAMES)
_DIGITS = 16
_MARK = re.compile(rf"(?m)^# ({'|'.join(VARIABLES)}): (\w+)$")


def wanted_path(name: str) -> str:
    return f"/etc/muster/{name}.wanted"


def proven_path(name: str) -> str:
    return f"/etc/muster/{name}.proven"


def digests(scripts: Mapping[str, str]) -> dict[str, str]:
    """By variable."""
    return {f"slurm_{name}": digest(scripts[name].encode())[:_DIGITS] for name in NAMES if name in scripts}


def marks(digests_by_variable: Mapping[str, str]) -> list[str]:
    return [f"# {variable}: {text}" for variable, text in sorted(digests_by_variable.items())]


def marked_in(slurm_conf: str) -> dict[str, str]:
    return dict(_MARK.findall(slurm_conf))


def chooser(name: str) -> str:
    """The commands of the script that slurmd runs."""
    wanted, proven = wanted_path(name), proven_path(name)
    return (
        f'mark="# slurm_{name}: $(sha256sum < {wanted} | cut -c-{_DIGITS})"\n'
        f'if [ -x {proven} ] && ! grep -qsxF "$mark" "$SLURM_CONF"; then exec {proven}; fi\n'
        f"exec {wanted}\n"
    )

"""The names that Slurm can use."""

from __future__ import annotations

import re

from ..._core.errors import MusterError
from ..._host.network import is_ip_address

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


def check_name(name: object, kind: str, fix: str) -> None:
    """Refuses a name that Slurm cannot use for a node or a partition."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        why = "a name is text of up to 63 letters, digits, dots, hyphens and underscores"
    elif name.upper() == "DEFAULT" or (name.upper() == "ALL" and kind == "node"):
        why = "the word is reserved"
    elif is_ip_address(name):
        why = "it is an address"
    else:
        return
    raise MusterError(f"Slurm cannot use {name!r} as a {kind} name: {why}. {fix}")


def check_cluster_name(name: str, where: str) -> None:
    # The name becomes part of the accounting tables' names.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", name):
        raise MusterError(f"{where} is {name!r}. Use up to 40 letters, digits, dots, hyphens and underscores.")

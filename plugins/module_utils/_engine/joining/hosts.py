"""The hosts of a scheduler that knows them by their names."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._host import network
from ..._host.names import short

_LEAST_FREE_MB = 32


@dataclass(frozen=True)
class NodeSettings:
    name: str
    options: dict[str, Any]  # of the family's node module


@dataclass(frozen=True)
class JoiningHost:
    """What the inventory says that a host is. Each family adds `own`, its variables without their prefix."""

    name: str
    head_name: str
    is_head: bool
    is_node: bool
    node: NodeSettings | None = None  # what its head is told of it
    address: str = ""  # the IP address that the inventory has for it, if any


def check_room(spool: Path, name: str) -> None:
    """Refuses to restart a head whose spool is full, since it would then know only what it could write."""
    if (free := shutil.disk_usage(spool).free >> 20) < _LEAST_FREE_MB:
        raise MusterError(
            f"{spool} on {name} has {free} MB free. The scheduler may have jobs that it could not save there, and the "
            f"restart that this run needs would lose them. Free at least {_LEAST_FREE_MB} MB, and run again."
        )


def is_same_host(first: str, second: str) -> bool:
    """Whether two names lead to one host. It may have several, and two sites may each call theirs head."""
    if first.lower() == second.lower():
        return True
    both_qualified = "." in first and "." in second
    if short(first) == short(second) and not both_qualified:
        return True
    addresses = [set(network.addresses_of(name)) for name in (first, second)]
    if all(addresses):
        return not addresses[0].isdisjoint(addresses[1])
    return short(first) == short(second) and not network.is_ip_address(first)


def is_this_host(name: str) -> bool:
    return short(name) == "localhost" or is_same_host(name, network.short_hostname())

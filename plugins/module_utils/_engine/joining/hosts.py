"""What the probes of PBS and Grid Engine hosts share."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.runner import Runner
from ..._host import network
from ..._host.names import short
from ..._host.packages import Distribution
from ..manifest import UNIT_FOLDER, File, Folder, Manifest
from ..probe import in_two_stages
from ..repository import repository_files

HEADER = "# Written by muster.hpc. An edit here is undone by the next run.\n"
_LEAST_FREE_MB = 32


@dataclass(frozen=True)
class Member:
    """What the inventory says that a host is. `own` has the family's own variables, without their prefix."""

    name: str
    head_name: str
    is_head: bool
    is_node: bool
    own: dict[str, Any] = field(default_factory=dict)
    head_resolves: bool = True  # not yet in check mode, where its name is still to be registered


def package_stage(family: str, sources: Sequence[str], repository: Mapping[str, Any]) -> Manifest:
    """A source is a package's name, or the URL or the path of its file."""
    files = [source for source in sources if "/" in source]
    return Manifest(
        folders=[Folder("/etc/muster")] if repository else [],
        files=repository_files(family, repository, Distribution.of_this_host()),
        packages={source: source for source in sources if source not in files},
        package_files=files,
    )


def unit(name: str, description: str, after: str, service: Sequence[str], wanted_by: str = "multi-user.target") -> File:
    lines = ["[Unit]", f"Description={description}", f"After={after}", "StartLimitIntervalSec=0"]
    lines += [f"PartOf={wanted_by}"] if wanted_by.endswith(".service") else ["Wants=network-online.target"]
    lines += ["", "[Service]", *service, "", "[Install]", f"WantedBy={wanted_by}"]
    return File(f"{UNIT_FOLDER}/{name}.service", HEADER + "".join(f"{line}\n" for line in lines))


def inspect_member(
    member: Member, install: Manifest, daemons: Callable[[], Manifest], runner: Runner, clock: Clock
) -> dict[str, Any]:
    if member.head_resolves and not network.addresses_of(member.head_name):
        raise MusterError(
            f"{member.name} cannot resolve {member.head_name}. Put it in DNS, or set hostname_hosts_file: true."
        )
    return {**in_two_stages(install, daemons, runner, clock), "cpus": os.cpu_count() or 1}


def check_room(spool: Path, name: str) -> None:
    """For a head that is about to restart. It then knows only what it could write."""
    if (free := shutil.disk_usage(spool).free >> 20) < _LEAST_FREE_MB:
        raise MusterError(
            f"{spool} on {name} has {free} MB free. The scheduler may have jobs that it could not save there, and the "
            f"restart that this run needs would lose them. Free at least {_LEAST_FREE_MB} MB, and run again."
        )


def is_same_host(first: str, second: str) -> bool:
    """One host may have several names and networks, and two sites may each call theirs head."""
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

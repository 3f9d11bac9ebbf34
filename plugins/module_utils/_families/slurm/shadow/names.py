"""The users, groups and host names that a shadow knows. It can ask neither a directory nor DNS."""

from __future__ import annotations

import grp
import ipaddress
import pwd
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...._core.files import read_text
from ...._drivers.slurm.conffile import SlurmConf

_USERS, _GROUPS, _HOSTS, _SOURCES = (Path("/etc", name) for name in ("passwd", "group", "hosts", "nsswitch.conf"))
FILES = (_USERS, _GROUPS, _HOSTS, _SOURCES)


def files(conf: SlurmConf, users: Iterable[str], hosts: Iterable[str]) -> dict[Path, str]:
    """The host's local users and groups, with those of a directory that `conf` and `users` name."""
    accounts, groups = [], []
    for name in {*users, conf.get("SlurmUser"), conf.get("SlurmdUser")}:
        with suppress(KeyError):
            accounts.append(pwd.getpwnam(name))
    for name in {name for each in conf.partitions.values() for name in each.get("allowgroups", "").split(",")}:
        with suppress(KeyError):
            groups.append(grp.getgrnam(name))
    for number in {each.pw_gid for each in accounts}:
        with suppress(KeyError):
            groups.append(grp.getgrgid(number))
    # slurmctld takes a node whose name does not resolve out of use, with its jobs.
    nodes = (node.get("nodeaddr") or node.get("nodehostname") or name for name, node in conf.nodes.items())
    named = [name for name in dict.fromkeys([*nodes, *hosts]) if name and not _is_address(name)]
    own = socket.gethostname()
    return {
        _USERS: _with(_USERS, (f"{each.pw_name}:x:{each.pw_uid}:{each.pw_gid}::/:/bin/sh" for each in accounts)),
        _GROUPS: _with(_GROUPS, (f"{each.gr_name}:x:{each.gr_gid}:{','.join(each.gr_mem)}" for each in groups)),
        _HOSTS: f"127.0.0.1 localhost {own} {own.partition('.')[0]}\n" + "".join(f"127.0.0.3 {n}\n" for n in named),
        _SOURCES: "passwd: files\ngroup: files\nhosts: files\n",
    }


def _with(path: Path, lines: Iterable[str]) -> str:
    """Ours go first, since a local group's line lacks the members that a directory adds."""
    return "".join(f"{line}\n" for line in sorted(set(lines))) + (read_text(path) or "")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True

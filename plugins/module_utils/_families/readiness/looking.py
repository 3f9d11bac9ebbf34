"""A node's look at what its jobs need. Each thing that it lacks is a few words, for the scheduler to show."""

from __future__ import annotations

import pwd
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field, replace
from functools import partial
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError, some_of
from ..._core.files import make_folder, read_text
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._host.mounts import mount_fault
from ..._host.network import connection_fault
from ..._host.packages import Distribution
from ..._host.paths import ids_of
from ..directory import sssd_conf
from .spec import Watched

SEEN_PATH, INFINIBAND = Path("/var/lib/muster/ready-seen.json"), Path("/sys/class/infiniband")
# A file server under load may take seconds. PBS gives a prologue 30 s.
MOUNT_SECONDS = 15


@dataclass(frozen=True)
class Seen:
    """What this machine has had. A copy of an image has another name, and starts anew."""

    hostname: str = ""
    ports: list[str] = field(default_factory=list)
    reached_directory: bool = False


SEEN_FORMAT = Format(Seen)


def lacks(watched: Watched, runner: Runner) -> list[str]:
    looks: list[Callable[[], str]] = [partial(mount_fault, path, runner, MOUNT_SECONDS) for path in watched.mounts]
    looks += [partial(_packages, watched, runner), partial(_users, watched), partial(_since_last_seen, watched)]
    # All at once, so that several servers that hang take no longer than one.
    with ThreadPoolExecutor(len(looks)) as pool:
        found = list(pool.map(_or_its_fault, looks))
    missing = (words for words, paths in watched.files.items() if not any(Path(path).exists() for path in paths))
    return [*filter(None, found), *missing]


def forget() -> None:
    SEEN_PATH.unlink(missing_ok=True)


def _or_its_fault(look: Callable[[], str]) -> str:
    try:
        return look()
    except (MusterError, OSError) as fault:
        return str(fault).rstrip(".")


def _packages(watched: Watched, runner: Runner) -> str:
    installed = Distribution.of_this_host().installed(runner, watched.packages) if watched.packages else {}
    missing = [name for name in watched.packages if name not in installed]
    return f"the package {some_of(missing, 3)} is missing" if missing else ""


def _users(watched: Watched) -> str:
    # One reading of the table, since each look-up would read it again.
    local = {each.pw_name for each in pwd.getpwall()} if watched.users else set()
    missing = [name for name in watched.users if name not in local and not ids_of(name)]
    return f"the user {some_of(missing, 3)} is unknown" if missing else ""


def _since_last_seen(watched: Watched) -> str:
    earlier = stored.load(SEEN_PATH, SEEN_FORMAT)
    seen = earlier if earlier and earlier.hostname == socket.gethostname() else Seen(socket.gethostname())
    active = sorted(_active_ports()) if watched.infiniband else []
    now = replace(seen, ports=sorted({*seen.ports, *active}) if watched.infiniband else [])
    found = [f"the InfiniBand port {port} is down" for port in now.ports if port not in active]
    if watched.directory:
        # A directory that is down closes no node that has known it: SSSD's cache carries the jobs.
        now = replace(now, reached_directory=now.reached_directory or _reaches_directory())
        found += [] if now.reached_directory else ["it has never reached the directory"]
        found += [] if _sssd_answers() else ["SSSD does not answer, so users are unknown"]
    if now != seen:
        make_folder(SEEN_PATH.parent, 0o755)
        stored.save(SEEN_PATH, SEEN_FORMAT, now, 0o644)
    return "; ".join(found)


def _active_ports() -> Iterator[str]:
    for port in INFINIBAND.glob("*/ports/*"):
        is_infiniband = (read_text(port / "link_layer") or "").strip() == "InfiniBand"
        if is_infiniband and (read_text(port / "state") or "").strip().endswith("ACTIVE"):
            yield f"{port.parents[1].name}/{port.name}"


def _reaches_directory() -> bool:
    conf = sssd_conf.read()
    return bool(conf) and any(not connection_fault(*server, timeout=3) for server in sssd_conf.servers(conf or {}))


def _sssd_answers() -> bool:
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(5)
        return not channel.connect_ex(sssd_conf.NSS_SOCKET) and sssd_conf.is_asked_for_users()

"""Which hosts may submit jobs.

PBS takes a job from another host only with flatuid, which believes any host about who its users are. So flatuid goes
with a list of hosts. That list has no compute node: acl_host_moms_enable admits each for as long as it has joined.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from fnmatch import fnmatch
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.files import read_text
from ..._core.records import dataclass
from ..._drivers.pbs.attributes import entries, is_true
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import read_conf
from ..._engine.joining.granted import Grant, Plan, plan
from ..._engine.joining.removals import Removals
from ..._host import network
from ..._host.names import short

HOSTS, FLAT, CLOSED, NODES = "acl_hosts", "flatuid", "acl_host_enable", "acl_host_moms_enable"
HOSTS_EQUIV = Path("/etc/hosts.equiv")
# In the record, it marks an entry that came from the variable, and so stays while that is unset.
_DECLARED = "pbs_server_settings"
_REQUEST = re.compile(rb"request received from [^@\s]*@([\w.-]+),")
_LOG_DAYS, _LOG_BYTES = 7, 8 << 20
_WAY = "give pbs_server_settings the key acl_hosts, with the other hosts that use PBS, or with an empty list"


@dataclass(frozen=True)
class Access:
    hosts: Plan  # each entry of acl_hosts is an object, so that the site's own stay
    switches: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def plan_access(
    pbs: Pbs,
    has: Mapping[str, str],
    settings: Mapping[str, str | None] | None,
    logins: Sequence[str],
    granted: Mapping[str, Grant],
) -> Access:
    """`has` are the server's attributes once the other `settings` are in force."""
    asked = settings or {}
    ours = _names_of([*_own_names(has), *logins])
    untouched = plan(None, {}, granted)
    if not (granted or HOSTS in asked or is_true(asked.get(CLOSED))):
        is_declined = any(key in asked and not is_true(asked[key]) for key in (FLAT, CLOSED))
        if is_declined or (has.keys() - asked.keys()) & {HOSTS, FLAT, CLOSED}:
            return Access(untouched, warnings=[*_gaps(has, asked), *_shut_out(has, logins)])
        if outside := _outside_hosts(pbs, has, ours):
            warning = (
                f"qsub works only on the PBS server and on hosts that it trusts already. Muster would admit just the "
                f"cluster's hosts, but {some_of(outside)} uses the server too. To go ahead, {_WAY}."
            )
            return Access(untouched, warnings=_gaps(has, asked) if is_true(has.get(FLAT)) else [warning])
    still_declared = [name for name, grant in granted.items() if settings is None and grant.attributes]
    wanted: dict[str, dict[str, str]] = {name: {} for name in ours}
    wanted |= {name: {_DECLARED: HOSTS} for name in [*entries(asked.get(HOSTS)), *still_declared]}
    hosts = plan(wanted, {name: wanted.get(name, {}) for name in entries(has.get(HOSTS))}, granted)
    # One that the site has switched off by hand stays off, unless the list is declared.
    switches = {
        key: "True"
        for key in (NODES, CLOSED, FLAT)
        if key not in asked and (key not in has or (HOSTS in asked and not is_true(has[key])))
    }
    if not is_true({**has, **switches}.get(CLOSED)):
        switches.pop(FLAT, None)
        if CLOSED in asked and FLAT not in asked and is_true(has.get(FLAT)):
            raise MusterError(
                f"Refused: without {CLOSED}, {FLAT} would let any host that reaches the server submit as any user. "
                f"Give pbs_server_settings {FLAT}: false too, or {FLAT}: true if the network is closed to strangers."
            )
    return Access(hosts, switches, _gaps({**has, **switches}, asked))


def _gaps(has: Mapping[str, str], asked: Mapping[str, str | None]) -> list[str]:
    if is_true(has.get(FLAT)) and not is_true(has.get(CLOSED)) and CLOSED not in asked:
        gap = f"has {FLAT} without {CLOSED}, so any host that reaches it can submit as any user"
        return [f"The PBS server {gap}. To admit only the cluster's hosts, {_WAY}."]
    if not is_true(has.get(FLAT)) and FLAT not in asked:
        gap = f"has {FLAT} off, so qsub on another host may fail with Bad UID"
        return [f"The PBS server {gap}. To admit the cluster's hosts, {_WAY}. To keep it so, give {FLAT}: false there."]
    return []


def _shut_out(has: Mapping[str, str], logins: Sequence[str]) -> list[str]:
    """Says which login hosts the site's own list does not name. One that has subnets is taken to cover them."""
    listed = [each.lstrip("+").lower() or "*" for each in entries(has.get(HOSTS))]
    if not is_true(has.get(CLOSED)) or any("/" in each for each in listed):
        return []
    out = [host for host in logins if not any(fnmatch(name, each) for name in _names_of([host]) for each in listed)]
    return [f"The PBS server's {HOSTS} lacks {some_of(out)}. To add the cluster's hosts, {_WAY}."] if out else []


def _own_names(server: Mapping[str, str]) -> list[str]:
    conf = read_conf()
    named = (conf.get(key, "").partition(":")[0] for key in ("PBS_SERVER", "PBS_PRIMARY", "PBS_SECONDARY"))
    return [name for name in (server.get("server_host"), *named) if name]


def _names_of(hosts: Iterable[str]) -> list[str]:
    """The server knows a caller by the reverse lookup of its address, or else by the address."""
    found = []
    for host in hosts:
        addresses = [each for each in network.addresses_of(host) if ":" not in each]
        found += [host, *(network.name_of(each) or each for each in addresses)]
    return sorted(set(map(str.lower, found)))


def _outside_hosts(pbs: Pbs, server: Mapping[str, str], ours: Sequence[str]) -> list[str]:
    """The hosts that are not the cluster's, and that have a job or a right there, or called it in the last week."""
    privileged = (each for key in ("managers", "operators") for each in entries(server.get(key)))
    seen = {
        *(job.submit_host for job in pbs.jobs()[0]),
        *(each.partition("@")[2] for each in privileged),
        *re.findall(r"(?m)^[ \t]*([^\s#-]\S*)", read_text(HOSTS_EQUIV) or ""),
        *_logged_callers(pbs.installation.home),
    }
    inside = {"", "localhost", network.short_hostname(), *ours, *Removals.of("pbs").read()}
    inside = set(map(short, inside | {each.host for each in pbs.vnodes()}))
    return sorted(
        name for name in seen if name not in ours and (network.is_ip_address(name) or short(name) not in inside)
    )


def _logged_callers(home: Path) -> set[str]:
    found: set[bytes] = set()
    for path in sorted(home.glob("server_logs/" + "[0-9]" * 8))[-_LOG_DAYS:]:
        with suppress(OSError), path.open("rb") as log:
            log.seek(max(0, path.stat().st_size - _LOG_BYTES))
            found.update(_REQUEST.findall(log.read()))
    return {name.decode() for name in found}

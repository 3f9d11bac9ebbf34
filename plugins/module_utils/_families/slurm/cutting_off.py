"""The changes after which the controller and its nodes cannot talk.

A shadow has addresses and a key of its own, and cannot see these. Nor can they be left to a rollback, which may not
reach a node that has been cut off.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ..._core.hostlist import fold
from ..._drivers.slurm.conffile import SlurmConf
from ..._host.names import is_loopback
from ..._host.network import addresses_of, connection_fault
from .changes import Configuration
from .harm import Harm, Hazard, Queue, changing, ended, ends_jobs_that, has_word, number

_MUNGE_SOCKET = "/run/munge/munge.socket.2"
_CUTS_OFF = "cut the nodes off from slurmctld"


def hazards(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    for kind in (_controller_address, _listening, _no_time_to_answer, _munge_sockets, _slurmd_user):
        yield from kind(before.conf, after.conf)


def _controller_address(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    key, address = _where_nodes_call(new)
    if not address or address == _where_nodes_call(old)[1]:
        return
    change, way = (
        f"giving slurmctld the address {address}",
        f"Give {key} an address at which the nodes reach this host.",
    )
    if is_loopback(address):
        if others := _other_machines(new):
            yield Hazard(change, _breaks(f"have {fold(others)} look for it on their own machine"), way)
        return
    # The program may be what adds the address, and a slurmctld that is bound to one address answers on no other.
    if new.get("SlurmctldPrimaryOnProg") or has_word(old, "CommunicationParameters", "NoCtldInAddrAny"):
        return

    def harm(queue: Queue) -> Harm | None:
        port = int(number(old.get("SlurmctldPort").partition("-")[0], 6817))
        fault = connection_fault(address, port)
        return _breaks(f"{_CUTS_OFF}, which does not answer there ({fault})")(queue) if fault else None

    yield Hazard(change, harm, way)


def _where_nodes_call(conf: SlurmConf) -> tuple[str, str]:
    if conf.get("SlurmctldAddr"):
        return "SlurmctldAddr", conf.get("SlurmctldAddr")
    return "SlurmctldHost", next((address for name, address in conf.controllers), "")


def _other_machines(conf: SlurmConf) -> list[str]:
    own = {name for name, address in conf.controllers[:1]}
    places = {name: (node.get("nodehostname", name), node.get("nodeaddr", name)) for name, node in conf.nodes.items()}
    return [name for name, (host, address) in places.items() if host not in own and not is_loopback(address)]


def _listening(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    key = "CommunicationParameters"

    def is_added(word: str) -> bool:
        return has_word(new, key, word) and not has_word(old, key, word)

    def without_ipv6(queue: Queue) -> Harm | None:
        places = [*new.controllers, *((node.name, node.address) for node in queue.nodes if node.responding)]
        lacking = {name for name, address in places if not any(":" in each for each in addresses_of(address))}
        return _breaks(f"cut off {fold(lacking)}, for want of an IPv6 address")(queue) if lacking else None

    def on_loopback(queue: Queue) -> Harm | None:
        found = [each for name, address in new.controllers[:1] for each in addresses_of(name)]
        if not (found and is_loopback(found[0]) and _other_machines(new)):
            return None
        return _breaks(f"{_CUTS_OFF}, which would listen on {found[0]} alone")(queue)

    if is_added("DisableIPv4"):
        yield Hazard(f"adding DisableIPv4 to {key}", without_ipv6, "Give every host an IPv6 address in slurm_address.")
    if is_added("NoCtldInAddrAny"):
        way = "In /etc/hosts, give the controller's name the address at which the nodes reach it."
        yield Hazard(f"adding NoCtldInAddrAny to {key}", on_loopback, way)


def _no_time_to_answer(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    for key in ("MessageTimeout", "TCPTimeout"):
        if number(old.get(key), 1) and not number(new.get(key), 1):
            harm = _breaks(f"{_CUTS_OFF}, since 0 means no time at all")
            yield Hazard(changing(key, old, new), harm, "Give it a number of seconds.")


def _munge_sockets(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    if not new.get("AuthType", "auth/munge").endswith("munge"):
        return
    had, has = (_socket(conf.get("AuthInfo")) for conf in (old, new))
    if had != has and not Path(has).exists():
        yield Hazard(
            f"naming the socket {has} in AuthInfo", _breaks(f"{_CUTS_OFF}, since there is none"), "Correct it."
        )
    elif had != has:
        harm = ends_jobs_that(lambda job: bool(job.nodes))
        yield Hazard(f"changing AuthInfo's socket to {has}", harm, "Drain every node first.", tuple(old.partitions))
    had, has = (_socket(conf.get("AccountingStoragePass")) for conf in (old, new))
    if had != has and new.get("AccountingStorageType").endswith("slurmdbd") and not Path(has).exists():
        # The value is not shown, since whoever makes this mistake has put a password there.
        way = "It is the path of munged's socket. The database's password is StoragePass in slurmdbd.conf."
        lost = Harm("cut slurmctld off from slurmdbd, since it names no socket")
        yield Hazard("changing AccountingStoragePass", lambda queue: lost, way)


def _socket(options: str) -> str:
    """A value with no = in it is the path itself."""
    named = re.search(r"(?i)(?:^|,)socket=([^,]+)", options)
    path = named[1] if named else options if options and "=" not in options else _MUNGE_SOCKET
    return os.path.realpath(path) if path.startswith("/") else path


def _slurmd_user(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    if old.get("SlurmdUser", "root") in ("root", "0") and new.get("SlurmdUser", "root") not in ("root", "0"):
        yield Hazard(changing("SlurmdUser", old, new), _breaks("stop every slurmd, which runs as root"), "Keep root.")


def _breaks(words: str) -> Callable[[Queue], Harm]:
    """A harm also with an empty queue. The running jobs would end after SlurmdTimeout."""
    return lambda queue: Harm(words, ended(job for job in queue.jobs if job.nodes))

"""What a VM does at each boot to become a node. It applies the same stages as site.yml would."""

from __future__ import annotations

import random
import socket
from collections.abc import Callable, Mapping
from typing import Any

from ...._core import stored
from ...._core.clock import Clock
from ...._core.errors import MusterError, NoAnswerError
from ...._core.runner import Runner
from ...._drivers.cyclecloud.connection import NODE_CONFIG, hide_login, own_connection, read_node_config
from ...._drivers.cyclecloud.replies import Node, setting
from ...._engine.cloud.naming import has_standalone_dns, wanted_hostname
from ...._engine.machine import Machine
from ...._host import network, tls
from ...._host.tls_files import HEAD_NAME
from ...hostname.registration import Registration, Wanted
from ...registry import scheduler_named
from .key_server import PRIVILEGED_PORTS
from .spec import BACKUP_NAME, JOIN_FORMAT, JOIN_PATH, JoinSettings


def join(runner: Runner, clock: Clock, timeout: float, log: Callable[[str], object]) -> None:
    """CycleCloud's agent, DNS and the cycle each get there in their own time, so every fault is tried again."""
    image = stored.load(JOIN_PATH, JOIN_FORMAT, "Make the image again.")
    if not image:
        raise MusterError(f"There is no {JOIN_PATH}. Boot from the image of a host in autoscale_image.")
    last, named = "", None
    for _poll in clock.polls(timeout, longest_pause=5):
        try:
            own = read_node_config(NODE_CONFIG)
            hide_login()
            vm = Node(str(setting(own, "cyclecloud.node.name", "")), configuration=own)
            if vm != named:
                _register(vm, image.scheduler, runner, clock)
                named = vm
            _start(vm, image, Machine(runner, clock))
        except MusterError as fault:
            if str(fault) != last:
                log(f"waiting: {(last := str(fault))}")
        else:
            log(f"{scheduler_named(image.scheduler).node_service} is started")
            return
    raise MusterError(f"This VM has not joined after {timeout:g} s: {last}")


def _register(vm: Node, scheduler: str, runner: Runner, clock: Clock) -> None:
    name = wanted_hostname(vm) if scheduler == "slurm" else ""
    if name or not has_standalone_dns(vm):
        wanted = Wanted(
            name or socket.gethostname(), setting(vm.configuration, "ipaddress"), report="always" if name else "changed"
        )
        Registration.on_this_host(wanted, runner, clock).converge(dry_run=False)


def _start(vm: Node, image: JoinSettings, machine: Machine) -> None:
    family = scheduler_named(image.scheduler)
    login = {key: value for key, value in own_connection(NODE_CONFIG).items() if key in ("username", "password")}
    family.boot(
        image.member,
        vm.name,
        machine,
        lambda more: ask_controllers(image, {"name": vm.name, **more, **login}),
    )
    # After a deallocation it must again wait for its name and its address.
    machine.systemd.set_enabled([family.node_service], False)


def ask_controllers(image: JoinSettings, asked: Mapping[str, Any]) -> Any:
    """The answer of the first muster-keys that gives one."""
    faults = []
    for address, name in [(image.head, HEAD_NAME), *((each, BACKUP_NAME) for each in image.backups)]:
        # A host that is off would hold the request up for minutes.
        if image.backups and (fault := network.connection_fault(address, image.port)):
            faults.append(f"muster-keys on {address}, port {image.port}, gave no answer: {fault}.")
            continue
        try:
            return tls.ask((address, image.port), name, "/join", asked, source_port=random.choice(PRIVILEGED_PORTS))
        except NoAnswerError as silence:
            faults.append(f"muster-keys on {silence} Check it there.")
        except MusterError as refusal:
            faults.append(str(refusal))
    raise MusterError(" ".join(faults))

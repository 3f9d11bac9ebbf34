"""What a VM does at each boot to become a node. It applies the same manifests as site.yml would."""

from __future__ import annotations

import json
import random
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import fields
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

from ...._core import stored
from ...._core.clock import Clock
from ...._core.codec import Format
from ...._core.errors import MusterError
from ...._core.runner import Runner
from ...._drivers.cyclecloud.connection import NODE_CONFIG, read_node_config
from ...._drivers.cyclecloud.jetpack import Jetpack
from ...._drivers.cyclecloud.replies import Node, setting
from ...._engine.apply import carry_out
from ...._engine.cloud.naming import has_standalone_dns, wanted_hostname
from ...._engine.joining.hosts import Member
from ...._host.resolver import Resolver
from ...._host.systemd import Systemd
from ...._host.waagent import find_agent
from ...gridengine.inspection import inspect_gridengine_host
from ...hostname.registration import Registration, Wanted
from ...pbs.inspection import inspect_pbs_host
from ...slurm.inspection import inspect_host
from ...slurm.live import Live
from ...slurm.member import Member as SlurmMember
from ..settings import FOLDER
from .key_server import PRIVILEGED_PORTS

JOIN_PATH, HEAD_CERTIFICATE = FOLDER / "join.json", FOLDER / "head.crt"
JOIN_FORMAT = Format(dict[str, Any])
NODE_SERVICES = {"slurm": "slurmd", "pbs": "pbs", "gridengine": "gridengine-exec"}
READS = {"member": [each.name for each in fields(SlurmMember)], "live": [each.name for each in fields(Live)]}


def join(runner: Runner, clock: Clock, timeout: float, log: Callable[[str], object]) -> None:
    """CycleCloud's agent, DNS and the cycle each get there in their own time, so every fault is tried again."""
    image = stored.load(JOIN_PATH, JOIN_FORMAT, "Make the image again.")
    if not image:
        raise MusterError(f"There is no {JOIN_PATH}. Boot from the image of a host in autoscale_image.")
    last, named = "", None
    for _poll in clock.polls(timeout, longest_pause=5):
        try:
            own = read_node_config(NODE_CONFIG)
            # It holds the login, and jobs are about to run here.
            NODE_CONFIG.chmod(NODE_CONFIG.stat().st_mode & 0o770)
            vm = Node(str(setting(own, "cyclecloud.node.name", "")), configuration=own)
            if vm != named:
                _register(vm, image["scheduler"], runner, clock)
                named = vm
            _start(vm, image, runner, clock)
        except MusterError as fault:
            if str(fault) != last:
                log(f"waiting: {(last := str(fault))}")
        else:
            log(f"{NODE_SERVICES[image['scheduler']]} is started")
            return
    raise MusterError(f"This VM has not joined after {timeout:g} s: {last}")


def read_answer(answer: Mapping[str, Any], in_image: Mapping[str, Any], name: str) -> tuple[SlurmMember, Live]:
    """The head may be newer than this image, so a field that is unknown here is skipped."""
    member = {**in_image, **answer["member"], "name": name, "node_name": name}
    return (
        SlurmMember(**{key: value for key, value in member.items() if key in READS["member"]}),
        Live(**{key: value for key, value in answer["live"].items() if key in READS["live"]}),
    )


def _register(vm: Node, scheduler: str, runner: Runner, clock: Clock) -> None:
    name = wanted_hostname(vm) if scheduler == "slurm" else ""
    systemd = Systemd(runner, clock)
    if name or not has_standalone_dns(vm):
        wanted = Wanted(
            name or socket.gethostname(), setting(vm.configuration, "ipaddress"), report="always" if name else "changed"
        )
        registration = Registration(
            wanted, runner, clock, Resolver(runner), Jetpack(runner), find_agent(systemd), socket.gethostname
        )
        registration.converge(dry_run=False)


def _start(vm: Node, image: Mapping[str, Any], runner: Runner, clock: Clock) -> None:
    scheduler, secrets = image["scheduler"], {}
    if scheduler == "slurm":
        login = {key: setting(vm.configuration, f"cyclecloud.config.{key}") for key in ("username", "password")}
        answer = _ask_head(image["head"], image["port"], {"name": vm.name, "reads": READS, **login})
        member, live = read_answer(answer, image["member"], vm.name)
        found, secrets = inspect_host(member, live, runner, clock), {"munge": answer["munge"]}
    else:
        inspect = inspect_pbs_host if scheduler == "pbs" else inspect_gridengine_host
        found = inspect(Member(**image["member"]), runner, clock)
    if not found["ready"]:
        raise MusterError("The image lacks packages or users that the cluster needs now. Make it again.")
    for steps in filter(None, found["steps"].values()):
        carry_out(steps, secrets, runner, clock, lambda path: _label(path, runner))
    # After a deallocation it must again wait for its name and its address.
    Systemd(runner, clock).set_enabled(NODE_SERVICES[scheduler], False)


def _label(path: str, runner: Runner) -> None:
    if Path("/sys/fs/selinux/enforce").exists():
        runner.run(["restorecon", path], changing=True)


def _ask_head(address: str, port: int, asked: Mapping[str, Any]) -> Any:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Only the head's own certificate is trusted, whatever it is called today.
    context.check_hostname = False
    context.load_verify_locations(HEAD_CERTIFICATE)
    channel = HTTPSConnection(
        address, port, timeout=120, source_address=("", random.choice(PRIVILEGED_PORTS)), context=context
    )
    try:
        channel.request("POST", "/join", json.dumps(asked))
        answer = json.loads(channel.getresponse().read())
    except (OSError, HTTPException, ValueError) as error:
        raise MusterError(f"muster-keys on {address}, port {port}, gave no answer: {error}. Check it there.") from None
    finally:
        channel.close()
    if "error" in answer:
        raise MusterError(f"{address} says: {answer['error']}")
    return answer

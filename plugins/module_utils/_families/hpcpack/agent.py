"""Installs the node manager and changes its settings. Starting it kills its tasks, so the node is emptied first."""

from __future__ import annotations

import base64
import json
import os
import secrets
import shutil
import struct
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import write_atomically
from ..._core.runner import Runner
from ..._drivers.hpcpack.connection import KEY_SETTING, NODE_CONFIG, Connection, read_node_config
from ..._drivers.hpcpack.transport import Transport
from ..._engine.lifecycle import Hold, Step
from ..._engine.machine import Machine
from ..._host.network import short_hostname
from ..._host.systemd import Systemd
from .allegiance import tasks_here
from .node_commands import REMOVED_PATH, SERVICE
from .nodes import Asked, HpcPackNodes
from .spec import HpcPackHost, is_installed

# A default ACL, as the kernel stores it: everything for the owner, and nothing for the group and for others.
_OWNER_ONLY = struct.pack("<I" + "HHi" * 3, 2, 0x01, 7, -1, 0x04, 0, -1, 0x20, 0, -1)


def converge_agent(member: HpcPackHost, given: Mapping[str, str], runner: Runner, clock: Clock) -> None:
    """`given` has the key, the certificate and its password."""
    systemd = Systemd(runner, clock)
    if not is_installed():
        _install(member, given, runner)
        systemd.reload_units()
    if member.differences(read_node_config()):
        if systemd.unit(SERVICE).active and read_node_config().get("RegisterUri"):
            _empty_the_node(member, runner, clock)
        # A running agent would write its own settings back over ours.
        systemd.stop(SERVICE)
        wanted = {**member.wanted(read_node_config()), KEY_SETTING: given["key"]}
        write_atomically(NODE_CONFIG, json.dumps(wanted, indent=2).encode(), 0o600)
    NODE_CONFIG.chmod(0o600)
    # The agent writes that file anew, key and all, whenever it is told where to report.
    with suppress(OSError):
        os.setxattr(NODE_CONFIG.parent, "system.posix_acl_default", _OWNER_ONLY)
    if not REMOVED_PATH.exists():
        _start(systemd)


def revive(machine: Machine) -> bool:
    """Starts the agent of a node that was removed and is to be resumed. Says whether it was one."""
    removed = REMOVED_PATH.exists()
    if removed and not machine.dry_run:
        _start(machine.systemd)
        REMOVED_PATH.unlink()
    return removed


def _start(systemd: Systemd) -> None:
    systemd.set_enabled([SERVICE], True)
    systemd.start(SERVICE)
    systemd.require(SERVICE, "localhost", Connection.resolve({}).port, 60, None)


def _empty_the_node(member: HpcPackHost, runner: Runner, clock: Clock) -> None:
    """Held as a join holds it, so the join that follows lifts the hold, also after a run that was cut short."""
    nodes = HpcPackNodes(
        Transport(Connection.resolve({}), runner.journal), lambda name: Asked(address="localhost"), "drained", clock
    )
    (node,) = nodes.observe([short_hostname()])
    if node.joined and node.hold is Hold.NONE:
        nodes.apply(Step.HOLD, [node], "")
    # A head that was reinstalled, or another cluster's, calls a node idle that still has tasks.
    polls = clock.polls(member.drain_timeout, longest_pause=5)
    if all(tasks_here() or nodes.observe([node.name])[0].jobs for poll in polls):
        job = " ".join(["job", *tasks_here()])
        raise MusterError(
            f"{member.name} needs a restart of its node manager, which would kill the {job} that still runs there "
            f"after {member.drain_timeout} s. It takes no new job. Run again later, or raise hpcpack_drain_timeout."
        )


def _install(member: HpcPackHost, given: Mapping[str, str], runner: Runner) -> None:
    """The installer takes a password where ps shows it, so it gets a private copy with one that is used once."""
    once = secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="muster-") as name:
        folder = Path(name)
        write_atomically(folder / "given.pfx", base64.b64decode(given["certificate"]), 0o600)
        # Windows may still write it with RC2, which OpenSSL 3 reads only when asked.
        unpack = [
            "openssl",
            "pkcs12",
            "-in",
            f"{folder}/given.pfx",
            "-nodes",
            "-passin",
            "stdin",
            "-out",
            f"{folder}/pem",
        ]
        for more in ([], ["-legacy"]):
            if not (reply := runner.run([*unpack, *more], stdin=f"{given['password']}\n")).status:
                break
        else:
            raise MusterError(
                f"hpcpack_certificate cannot be opened: {reply.words}. Check hpcpack_certificate_password."
            )
        runner.output(
            [
                "openssl",
                "pkcs12",
                "-export",
                "-in",
                f"{folder}/pem",
                "-passout",
                f"pass:{once}",
                "-out",
                f"{folder}/once.pfx",
            ]
        )
        for each in ("setup.py", "hpcnodeagent.tar.gz"):
            shutil.copy(Path(member.installer, each), folder)
        options = [f"-connectionstring:{','.join(member.heads)}", f"-certfile:{folder}/once.pfx", f"-certpasswd:{once}"]
        command = [
            "python3",
            f"{folder}/setup.py",
            "-install",
            *options,
        ]
        if member.manage_hosts:
            command.append("-managehosts")
        reply = runner.run(command, changing=True, timeout=1800)
    if reply.status or not (is_installed() and NODE_CONFIG.exists()):
        raise MusterError(f"HPC Pack's installer failed on {member.name}: {reply.words[-600:]}")

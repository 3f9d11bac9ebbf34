"""Hands a new VM the munge key and the cluster's settings.

The caller must be root there (a port below 1024), be at the address that the cycle gave to that cloud node, and
have a login to the CycleCloud cluster. For a dynamic node's VM that was started by hand, CycleCloud gives the address.
"""

from __future__ import annotations

import base64
import json
import ssl
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...._core.clock import Clock
from ...._core.codec import encode
from ...._core.errors import MusterError
from ...._core.files import digest
from ...._core.runner import Runner
from ...._drivers.cyclecloud.client import CycleCloud
from ...._drivers.slurm.installation import Installation
from ...._drivers.slurm.replies import NodeStatus
from ...._host.tls import JsonServer, server_context
from ...._host.tls_files import HEAD_NAME
from ...slurm.defaults import STATE_FOLDER
from ...slurm.head import Head
from ...slurm.keys import read_keys
from ...slurm.live import survey
from ...slurm.names import check_name
from ..buckets import Buckets
from ..settings import FOLDER, Settings
from ..slurm_dynamic import conf_of_created, conf_of_started, is_cloud_node
from ..slurm_hardware import gpu_count, job_memory_mb
from ..slurm_nodes import node_ranges

# The images of the first release trust this certificate alone, so a head that has it keeps it for them.
_PINNED = (FOLDER / "keys.crt", FOLDER / "keys.key")
PRIVILEGED_PORTS = range(600, 1024)
_LOGIN_SECONDS = 300
# A VM says which fields it reads. The first images do not, and die on any but these, so this never grows.
_FIRST_IMAGES_READ = {
    "live": (
        *("clock", "version", "running", "slurm_ids", "key_digests", "state_folder", "state_witness"),
        *("controller_addresses", "settings", "files", "slurm_conf_digest", "slurmd_generation"),
        *("nodes", "removed", "devices"),
    ),
    "member": (
        *("name", "parts", "node_name", "primary", "controller_addresses", "slurm_user", "ids", "configless"),
        *("confinement", "prefix", "conf_dir", "package_source", "packages", "repository", "scripts", "autodetect"),
        *("required_files", "required_mounts", "rest_listen", "own_database_server", "database_log", "includes"),
        *("hold_packages", "health", "ansible_user", "pam_admins"),
    ),
}


class Doorkeeper:
    def __init__(self, settings: Settings, head: Head) -> None:
        self._settings, self._head = settings, head
        self._logins: dict[str, float] = {}

    def admit(self, address: str, asked: Mapping[str, Any]) -> dict[str, Any]:
        head, name = self._head, asked.get("name")
        check_name(name, "node", "Check the VM's name.")
        node = head.slurm.find_node(str(name))
        if node and not (is_cloud_node(node) and node.address == address):
            raise _no_such_node(str(name), address)
        self._check_login(str(asked.get("username")), str(asked.get("password")))
        dynamic_conf = self._dynamic_conf(str(name), address, node)
        # A backup controller has no link to the state folder.
        state_folder = STATE_FOLDER if head.link.is_symlink() else head.slurm.config()["StateSaveLocation"]
        home, shared = head.home(state_folder), self._settings.get("muster", "node")
        live = encode(survey(head, home, head.record_in(home), shared["slurm_user"]))
        live.update(nodes="", devices={name: live["devices"].get(name, [])}, dynamic_conf=dynamic_conf)
        described = readable({"member": shared, "live": live}, asked.get("reads"))
        if dynamic_conf and "dynamic_conf" not in described["live"]:
            raise MusterError(f"{name} is a dynamic node, which its image is too old for. Make the image again.")
        return {**described, "munge": base64.b64encode(read_keys(home)["munge"]).decode()}

    def _dynamic_conf(self, name: str, address: str, node: NodeStatus | None) -> str:
        """What a dynamic node's slurmd is to say of itself.

        One that Slurm lacks must be a VM that CycleCloud has at that address, in an array of dynamic nodes.
        """
        if node:
            return conf_of_created(node) if node.dynamic else ""
        cloud = CycleCloud(self._settings.connection())
        vm = next((each for each in cloud.nodes() if (each.name, each.private_ip) == (name, address)), None)
        if vm and vm.heading == "Started":
            for own in node_ranges(Buckets(cloud.cluster(), [], self._settings, "slurm", {})).values():
                offer = next((each for each in own.sizes if each.machine_type.lower() == vm.machine_type.lower()), None)
                if own.array.name == vm.nodearray and own.features and offer:
                    memory_mb, gpus = job_memory_mb(own.array, offer), gpu_count(own.array, offer)
                    return conf_of_started(own.array, offer.machine_type, memory_mb, gpus)
        raise _no_such_node(name, address)

    def _check_login(self, username: str, password: str) -> None:
        """A thousand VMs that start together have one login, and CycleCloud is asked once."""
        known, now = digest(json.dumps([username, password]).encode()), self._head.clock.monotonic()
        if self._logins.get(known, 0) <= now:
            CycleCloud(replace(self._settings.connection(), username=username, password=password or "?")).cluster()
            self._logins[known] = now + _LOGIN_SECONDS


def _no_such_node(name: str, address: str) -> MusterError:
    return MusterError(f"Slurm has no cloud node {name} at {address} yet. `muster scale demand` says why.")


def readable(parts: Mapping[str, Mapping[str, Any]], reads: Any) -> dict[str, dict[str, Any]]:
    """Each part, with only the fields that the caller `reads`."""
    answer = {}
    for part, values in parts.items():
        listed = reads.get(part) if isinstance(reads, dict) else None
        known = listed if isinstance(listed, list) else _FIRST_IMAGES_READ[part]
        answer[part] = {name: value for name, value in values.items() if name in known}
    return answer


def serve(settings: Settings, runner: Runner, log: Callable[[str], object]) -> None:
    doorkeeper = Doorkeeper(settings, Head(Installation(runner, **settings.get("muster", "location")), Clock()))

    def answer(address: str, path: str, headers: object, asked: Any) -> tuple[int, Any]:
        try:
            status, found = 200, doorkeeper.admit(address, asked)
        except (MusterError, OSError) as fault:
            status, found = 403, {"error": str(fault)}
        log(f"{address}: {found.get('error', 'has the key')}")
        return status, found

    _RootsOnly(("", settings.get("muster", "port")), answer, _context).serve_forever()


def _context() -> ssl.SSLContext:
    current = server_context()
    if not _PINNED[0].exists():
        return current

    def choose(channel: Any, name: str | None, context: object) -> None:
        if name == HEAD_NAME:
            channel.context = current

    pinned = server_context(*_PINNED)
    pinned.sni_callback = choose
    return pinned


class _RootsOnly(JsonServer):
    def verify_request(self, request: Any, client_address: Any) -> bool:
        return client_address[1] in PRIVILEGED_PORTS

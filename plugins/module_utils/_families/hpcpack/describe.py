"""From the inventory to HPC Pack's Linux nodes. No host is contacted."""

from __future__ import annotations

import base64
import binascii
from dataclasses import asdict
from typing import Any

from ..module_utils._core.errors import MusterError
from ..module_utils._core.files import digest
from ..module_utils._drivers.hpcpack.connection import KEY_SETTING, check_key
from ..module_utils._families.hpcpack.inspection import Member
from ..module_utils._host.names import check_address
from .hostname_inventory import reachable_name
from .variables import Inventory, RoleVariables

_NEEDED = {
    "hpcpack_heads": "the head nodes' names",
    "hpcpack_certificate": "the cluster's PFX in base64",
    "hpcpack_authentication_key": "the head's key for Linux nodes",
    "hpcpack_installer": "the folder on the node that has setup.py and hpcnodeagent.tar.gz",
}


def describe_hpcpack(inventory: Inventory) -> dict[str, Any]:
    hosts, timeout = {}, 0
    for host in inventory.checked("hpcpack_join", inventory.group("hpcpack_compute")):
        if missing := [f"{name} ({meaning})" for name, meaning in _NEEDED.items() if not host[name]]:
            raise MusterError(f"{host.name} is in hpcpack_compute, and lacks {', '.join(missing)}. Set that.")
        timeout = host.within("hpcpack_join_timeout", 1, 86400)
        node = {
            "template": host["hpcpack_template"],
            "groups": host["hpcpack_groups"],
            "address": reachable_name(host.variables),
        }
        hosts[host.name] = {"member": asdict(_member(host)), "node": node}
    return {"hosts": {name: host for name, host in hosts.items() if name in inventory.in_run}, "join_timeout": timeout}


def _member(host: RoleVariables) -> Member:
    key, settings = host["hpcpack_authentication_key"], host["hpcpack_settings"]
    check_key(key, host.where("hpcpack_authentication_key"))
    for head in host["hpcpack_heads"]:
        check_address(head, f"An entry of {host.where('hpcpack_heads')}")
    try:
        base64.b64decode("".join(host["hpcpack_certificate"].split()), validate=True)
    except (binascii.Error, ValueError):
        raise MusterError(
            f"{host.where('hpcpack_certificate')} is not base64. Give the output of `base64 -w0 FILE.pfx`."
        ) from None
    if KEY_SETTING.lower() in map(str.lower, settings):
        raise MusterError(f"{host.where('hpcpack_settings')} has {KEY_SETTING}. Give it as hpcpack_authentication_key.")
    own = (host["hpcpack_installer"], digest(key.encode()), host["hpcpack_manage_hosts"], settings)
    return Member(host.name, host["hpcpack_heads"], *own, host.within("hpcpack_drain_timeout", 0, 10**7))

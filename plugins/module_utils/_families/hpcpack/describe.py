"""From the inventory to HPC Pack's Linux nodes. No host is contacted."""

from __future__ import annotations

import base64
import binascii
import os
from typing import Any

from ..._core.errors import MusterError
from ..._core.files import digest
from ..._drivers.hpcpack.connection import KEY_SETTING, check_key
from ..._engine.family import Spec
from ..._engine.inventory import FamilyVariables, Inventory
from ..._host.names import check_address
from ..hostname.reaching import reachable_name
from .spec import HpcPackCluster, HpcPackHost

_NEEDED = {
    "hpcpack_heads": "the head nodes' names",
    "hpcpack_certificate": "the cluster's PFX in base64",
    "hpcpack_authentication_key": "the head's key for Linux nodes",
    "hpcpack_installer": "the folder on the node that has setup.py and hpcnodeagent.tar.gz",
}


def given(host: FamilyVariables, variable: str) -> Any:
    """For the heads and the secrets. AWX's credential type puts them in the environment, under the name in capitals."""
    if variable in host.variables.raw or variable == "hpcpack_installer":
        return host[variable]
    text = os.environ.get(variable.upper(), "")
    return text.replace(",", " ").split() if variable == "hpcpack_heads" else text


def describe_hpcpack(inventory: Inventory) -> Spec[HpcPackCluster, HpcPackHost]:
    hosts, timeout = {}, 0
    for host in inventory.checked("hpcpack", inventory.group("hpcpack_compute")):
        if missing := [f"{name} ({meaning})" for name, meaning in _NEEDED.items() if not given(host, name)]:
            raise MusterError(f"{host.name} is in hpcpack_compute, and lacks {', '.join(missing)}. Set that.")
        timeout = max(timeout, host.within("hpcpack_join_timeout", 1, 86400))
        hosts[host.name] = _describe_host(host)
    return Spec(HpcPackCluster(timeout), {name: host for name, host in hosts.items() if name in inventory.in_run})


def _describe_host(host: FamilyVariables) -> HpcPackHost:
    key, settings = given(host, "hpcpack_authentication_key"), host["hpcpack_settings"]
    check_key(key, host.where("hpcpack_authentication_key"))
    for head in given(host, "hpcpack_heads"):
        check_address(head, f"An entry of {host.where('hpcpack_heads')}")
    try:
        base64.b64decode("".join(given(host, "hpcpack_certificate").split()), validate=True)
    except (binascii.Error, ValueError):
        raise MusterError(
            f"{host.where('hpcpack_certificate')} is not base64. Give the output of `base64 -w0 FILE.pfx`."
        ) from None
    if KEY_SETTING.lower() in map(str.lower, settings):
        raise MusterError(f"{host.where('hpcpack_settings')} has {KEY_SETTING}. Give it as hpcpack_authentication_key.")
    return HpcPackHost(
        host.name,
        heads=given(host, "hpcpack_heads"),
        installer=host["hpcpack_installer"],
        key_digest=digest(key.encode()),
        manage_hosts=host["hpcpack_manage_hosts"],
        settings=settings,
        drain_timeout=host.within("hpcpack_drain_timeout", 0, 10**7),
        template=host["hpcpack_template"],
        groups=host["hpcpack_groups"],
        address=reachable_name(host.variables),
    )

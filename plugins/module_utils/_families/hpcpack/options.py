"""The options that the HPC Pack modules share, as their documentation fragment describes them."""

from __future__ import annotations

from typing import Any

from ..._drivers.hpcpack.connection import Connection
from ..._drivers.hpcpack.node_manager import NodeManager
from ..._drivers.hpcpack.transport import Transport

CONNECTION_OPTIONS: dict[str, Any] = {
    "heads": {"type": "list", "elements": "str"},
    "authentication_key": {"no_log": True},
    "client_cert": {"type": "path"},
    "client_key": {"type": "path", "no_log": False},
    "ca_path": {"type": "path"},
    **{name: {"type": "bool"} for name in ("validate_certs", "validate_hostname", "use_tls")},
    "port": {"type": "int"},
    "timeout": {"type": "int", "default": 40},
}
NODE_OPTIONS: dict[str, Any] = {"node": {"required": True}, "address": {}}


def transport_of(module: Any) -> Transport:
    return Transport(Connection.resolve(module.params), module.log)


def manager_of(module: Any) -> NodeManager:
    return NodeManager(transport_of(module), module.params["node"], module.params["address"])

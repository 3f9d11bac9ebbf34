"""Whom to talk to, and with what. On a node, all of it is in the node manager's own configuration."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.records import dataclass

NODE_CONFIG = Path("/opt/hpcnodemanager/nodemanager.json")
KEY_SETTING = "ClusterAuthenticationKey"
_FROM_ENVIRONMENT = ("heads", "authentication_key", "client_cert", "client_key", "ca_path", "validate_hostname")


@dataclass(frozen=True)
class Connection:
    heads: tuple[str, ...] = ()
    authentication_key: str = field(default="", repr=False)
    client_cert: str | None = None
    client_key: str | None = None
    ca_path: str | None = None
    validate_certs: bool = True
    validate_hostname: bool = True
    use_tls: bool = True
    port: int | None = None
    timeout: float = 40
    retry_pause: float = 3

    @classmethod
    def resolve(cls, options: Mapping[str, Any]) -> Connection:
        """The connection that the options describe.

        An option wins over its HPCPACK_* variable, and that over this node's configuration.
        """
        given: dict[str, Any] = {
            name: text for name in _FROM_ENVIRONMENT if (text := os.environ.get(f"HPCPACK_{name.upper()}"))
        }
        given |= {name: options[name] for name in cls.__dataclass_fields__ if options.get(name) not in (None, "", [])}
        # Unasked, this node's key goes only to the cluster that its own file names.
        own = {} if "heads" in given else _from_node_config(read_node_config())
        if "ca_path" in given:
            own.pop("validate_hostname", None)
        merged = {**own, **given}
        heads = merged.get("heads", ())
        merged["heads"] = tuple(re.findall(r"[^,\s]+", heads if isinstance(heads, str) else ",".join(heads)))
        merged["validate_hostname"] = str(merged.get("validate_hostname")).lower() not in ("false", "no", "0")
        return cls(**merged)

    def __post_init__(self) -> None:
        if self.authentication_key:
            check_key(self.authentication_key, "authentication_key")
        for head in self.heads:
            check_host(head, "A head's name")
        paths = {"client_cert": self.client_cert, "client_key": self.client_key, "ca_path": self.ca_path}
        for name, path in paths.items():
            if path and not Path(path).exists():
                raise MusterError(f"{name} is {path}, which does not exist here. Give a PEM file on this host.")


def check_key(key: str, where: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._~+/=-]+", key):
        raise MusterError(f"{where} has a character other than letters, digits and -._~+/=. Give the head's key.")


def check_host(name: str, where: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,252}(:[0-9]{1,5})?", name, re.ASCII):
        raise MusterError(f"{where} is {name!r}. Give a host name or an IPv4 address.")


def read_node_config(path: Path = NODE_CONFIG) -> dict[str, Any]:
    """The node manager's configuration, which is empty if there is no file."""
    try:
        return dict(json.loads((read_text(path) or "{}").lstrip("\ufeff")))
    except (ValueError, TypeError, RecursionError) as error:
        raise MusterError(f"{path} is no JSON object ({error}). Correct it: it cannot have comments.") from None


def _from_node_config(own: Mapping[str, Any]) -> dict[str, Any]:
    if not own:
        return {}
    listening = urlsplit(own.get("ListeningUri", "https://"))
    return {
        "heads": [urlsplit(uri).netloc.removesuffix(":443") for uri in own.get("NamingServiceUri", [])],
        "authentication_key": own.get(KEY_SETTING, ""),
        "client_cert": own.get("CertificateChainFile"),
        "client_key": own.get("PrivateKeyFile"),
        "ca_path": own.get("TrustedCAFile"),
        # Every node has this one certificate, so its name fits at most one of them.
        "validate_hostname": False,
        "use_tls": listening.scheme == "https",
        "port": listening.port,
    }

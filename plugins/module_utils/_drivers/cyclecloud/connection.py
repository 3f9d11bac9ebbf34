"""Which CycleCloud cluster to talk to, and as whom."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..._core.errors import MusterError
from ..._core.records import dataclass
from .replies import MAX_NESTING, setting

NODE_CONFIG = Path("/opt/cycle/jetpack/config/node.json")
# Newer nodes keep the login here, beside node.json, under the names of our options.
_CONNECTION_FILE = "connection.json"
_IN_NODE_CONFIG = {
    "url": "cyclecloud.config.web_server",
    "username": "cyclecloud.config.username",
    "password": "cyclecloud.config.password",
    "cluster": "cyclecloud.cluster.name",
}
OPTION_NAMES = (*_IN_NODE_CONFIG, "ca_path", "validate_certs", "node_config", "timeout", "retries")
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Connection:
    url: str
    username: str
    password: str = field(repr=False)
    cluster: str
    ca_path: str | None = None
    validate_certs: bool = True
    timeout: float = 30
    retries: int = 4
    certificate: str = field(default="", repr=False)  # the server's own, as PEM

    @classmethod
    def resolve(cls, options: Mapping[str, Any], environment: Mapping[str, str]) -> Connection:
        """The connection that the options describe.

        An option wins over its CYCLECLOUD_* variable, and that over the node's own configuration.
        """
        given = {name: environment.get(f"CYCLECLOUD_{name.upper()}") or None for name in OPTION_NAMES[:-2]}
        given |= {name: options[name] for name in OPTION_NAMES if options.get(name) not in (None, "")}
        path = given.pop("node_config")
        own: dict[str, Any] = {}
        # Unasked, a node's password goes only to the server that its own file names.
        if path or (not given["url"] and any(each.exists() for each in login_files())):
            own = own_connection(Path(path or NODE_CONFIG))
            given |= {name: own[name] for name in _IN_NODE_CONFIG if not given[name]}
        elif given["url"]:
            # A stock autoscale.json has the login, and only the node's file has the certificate.
            with suppress(MusterError):
                own = own_connection(NODE_CONFIG)
        if own and not given["ca_path"] and _same_address(own["url"], given["url"]):
            given["certificate"] = own["certificate"]
        if missing := [name for name in _IN_NODE_CONFIG if not given[name]]:
            variables = ", ".join(f"CYCLECLOUD_{name.upper()}" for name in missing)
            raise MusterError(
                f"CycleCloud's {', '.join(missing)} is not given. Set the option, {variables}, or node_config."
            )
        verifies = _TRUTH.get(str(True if given["validate_certs"] is None else given["validate_certs"]).strip().lower())
        if verifies is None:
            raise MusterError(f"CYCLECLOUD_VALIDATE_CERTS is {given['validate_certs']!r}. Give true or false.")
        texts = {name: str(given[name]) for name in _IN_NODE_CONFIG}
        merged: dict[str, Any] = {**given, **texts, "url": texts["url"].strip().rstrip("/"), "validate_certs": verifies}
        return cls(**merged)

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise MusterError(
                "CycleCloud's url holds a login, which would show in messages. Use username and password."
            )
        if not _is_web_address(self.url):
            raise MusterError(f"CycleCloud's url is {self.url!r}. Give one such as https://cyclecloud.example.org.")
        if self.ca_path and not Path(self.ca_path).exists():
            raise MusterError(f"ca_path is {self.ca_path}, which does not exist here. Give a PEM file on this host.")
        if self.cluster in (".", ".."):
            raise MusterError(f"The cluster is {self.cluster!r}, which no address can name. Give the cluster's name.")
        if self.timeout <= 0 or self.retries < 0:
            raise MusterError(f"timeout is {self.timeout} and retries {self.retries}. Give at least 1 and 0.")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not parts.query
    except ValueError:
        return False


def _same_address(one: object, other: object) -> bool:
    return str(one).strip().rstrip("/").lower() == str(other).strip().rstrip("/").lower()


def login_files(node_config: Path | None = None) -> list[Path]:
    """jetpack's files that may hold the cluster's login. The later one wins."""
    path = node_config or NODE_CONFIG
    return list(dict.fromkeys([path, path.with_name(_CONNECTION_FILE)] if path.name == NODE_CONFIG.name else [path]))


def own_connection(node_config: Path) -> dict[str, Any]:
    """The url, username, password, cluster and certificate that a node's files give."""
    found: dict[str, Any] = {**dict.fromkeys(_IN_NODE_CONFIG), "certificate": ""}
    for path in [each for each in login_files(node_config) if os.path.lexists(each)] or [node_config]:
        own = read_node_config(path)
        if setting(own, "url"):
            stated = {name: setting(own, name) for name in _IN_NODE_CONFIG}
            stated["certificate"] = "\n".join(_certificates_in(own))
        else:
            stated = {name: setting(own, key) for name, key in _IN_NODE_CONFIG.items()}
        found |= {name: value for name, value in stated.items() if value}
    return found


def _certificates_in(value: Any, depth: int = 0) -> Iterator[str]:
    """connection.json is not documented, so the certificate is known by its looks and not by its key."""
    if isinstance(value, str) and "-----BEGIN CERTIFICATE-----" in value:
        yield value
    elif isinstance(value, (dict, list)) and depth < MAX_NESTING:
        for each in value.values() if isinstance(value, dict) else value:
            yield from _certificates_in(each, depth + 1)


def exposed_login_files() -> list[Path]:
    """Those that any user, and so any job, may read or write."""
    return [path for path in login_files() if path.exists() and path.stat().st_mode & 0o007]


def hide_login() -> None:
    for path in exposed_login_files():
        path.chmod(path.stat().st_mode & 0o770)


def read_node_config(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise MusterError(f"Cannot read {path}: {error.strerror}. Correct node_config, or use become: true.") from None
    except (ValueError, RecursionError):
        raise MusterError(
            f"{path} is not JSON. Give a node's node.json or connection.json, or the output of `jetpack config --json`."
        ) from None
